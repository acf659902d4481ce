"""The reply that sets some steps of a task against the steps before, with rollouts of each."""

from collections import Counter
from sqlite3 import Row

from trackscore_server.verifiers.rows import Json
from trackscore_tools.view import queries
from trackscore_tools.view.causes import Chosen
from trackscore_tools.view.course import Stretch, what_got_worse
from trackscore_tools.view.request import Request

_EXAMPLES, _CANDIDATES = 4, 64


def changes(request: Request) -> Json:
    chosen = Chosen.of(request)
    these, before = chosen.stretch, chosen.course.before(chosen.stretch)
    now, then = chosen.reasons(these), chosen.reasons(before) if before else Counter[str]()
    scored, scored_before = these.totals.scored or 1, (before and before.totals.scored) or 1
    reasons = sorted(now | then, key=lambda reason: then[reason] / scored_before - now[reason] / scored)
    failed = _failures(chosen, reasons[0] if reasons else None)
    examples = {"these": failed, "before": _counterparts(chosen, failed, before) if before else []}
    return {
        "these": these.to_dict(),
        "before": before and before.to_dict(),
        "worse": what_got_worse(these.totals, before.totals if before else None),
        "reasons": [{"reason": reason, "these": now[reason], "before": then[reason]} for reason in reasons],
        "examples": {
            name: [{"row": chosen.run.row(line), "rollout": chosen.run.card(line)} for line in lines]
            for name, lines in examples.items()
        },
    }


def _failures(chosen: Chosen, reason: str | None) -> list[Row]:
    """Of a few groups, the worst rollout. First come those with no reward, or the fault that grew most."""

    def rank(line: Row) -> tuple[bool, bool, float]:
        own = "cut_off" if line["cut_off"] else line["reason"]
        return line["reward"] is not None, own != reason, line["reward"] or 0

    groups = queries.sample_of_groups(chosen.run.db, chosen.groups(chosen.stretch), _CANDIDATES)
    return sorted((min(queries.members(chosen.run.db, group), key=rank) for group in groups), key=rank)[
        :_EXAMPLES
    ]


def _counterparts(chosen: Chosen, lines: list[Row], before: Stretch) -> list[Row]:
    """For each, the middle rollout of a group: one of the same prompt, if that was asked then."""
    db, found = chosen.run.db, []
    others = queries.sample_of_groups(db, chosen.groups(before), _EXAMPLES)
    for line in lines:
        same = queries.sample_of_groups(db, chosen.groups(before).add("prompt = ?", line["prompt"]), 1)
        if same or others:
            members = queries.members(db, same[0] if same else others.pop())
            found.append(members[len(members) // 2])
    return list({line["id"]: line for line in found}.values())
