"""The replies for the list of rollouts, and for one rollout, one group and one prompt."""

from sqlite3 import Row
from typing import TypeVar

from trackscore_server.verifiers.rows import Json
from trackscore_tools.rows import ids_of
from trackscore_tools.runs.identity import MOST_SHOWN
from trackscore_tools.runs.rollouts import ScoredRecord
from trackscore_tools.view import excerpts, queries
from trackscore_tools.view.batch import wording_of
from trackscore_tools.view.excerpts import Excerpt
from trackscore_tools.view.listing import page_of
from trackscore_tools.view.queries import NotFound
from trackscore_tools.view.request import Request, Run, address_of

T = TypeVar("T")
_CARDS_AT_EACH_END, _MOST_STEPS, _STEPS_DRAWN = 32, 500, 4


def rollouts(request: Request) -> Json:
    run, query = request.run, request.query
    page, lines = page_of(run.db, query), []
    for line in page.rollouts:
        item = run.load(line["entry"])
        text = item.error or item.completions[line["place"]]
        lines.append(
            {
                **{name: line[name] for name in ("step", "kind", "label", "reward", "reason")},
                "address": address_of(line),
                "glimpse": excerpts.of_completion(text, query.get("text", "")),
                "found": _found_by_id(item, query.get("id", "").strip()),
            }
        )
    return {
        "rollouts": lines,
        "count": page.count,
        "isCapped": page.is_capped,
        "hasEarlier": page.has_earlier,
        "hasMore": page.has_more,
        "wasResumed": bool(run.index.resumes),
        "choices": queries.choices(run.db),
    }


def rollout(request: Request, address: str, place: str) -> Json:
    run = request.run
    line = queries.rollout(run.db, queries.rollout_id(run.db, address, place))
    group = queries.group_of(run.db, line)
    return {
        "row": run.row(line, whole=True),
        "rollout": {**run.card(line, whole=True), **_spread(group, queries.members(run.db, group))},
        "prompt": line["prompt"],
        "isAbandoned": bool(line["history"]),
    }


def group(request: Request, address: str) -> Json:
    """Of a large one, the best and the worst."""
    run = request.run
    group = queries.group_of(run.db, queries.entry(run.db, address))
    members = shown = queries.members(run.db, group)
    if len(members) > 2 * _CARDS_AT_EACH_END:
        shown = members[:_CARDS_AT_EACH_END] + members[-_CARDS_AT_EACH_END:]
    of_prompt = queries.groups_of_prompt(run.db, group["prompt"])
    steps = [other["address"] for other in of_prompt if other["history"] == group["history"]]
    neighbours = dict(enumerate(steps, -steps.index(group["address"])))
    return {
        **_figures(group, members),
        "row": run.row(members[0]),
        "rollouts": [run.card(line) for line in shown],
        "prompt": group["prompt"],
        "earlier": neighbours.get(-1),
        "later": neighbours.get(1),
    }


def prompt(request: Request, address: str) -> Json:
    """Its groups in each run. `also` is its address in another, if only their order pairs the two."""
    runs = [_prompt_in(run, address, request.query.get("also", address)) for run in request.runs]
    if not any(run["count"] for run in runs):
        raise NotFound
    return {"runs": runs}


def _prompt_in(run: Run, *addresses: str) -> Json:
    """With the best and the worst rollout of a few groups. Each has a row of its own, which may differ."""
    every = queries.groups_of_prompt(run.db, *addresses)
    live = [group for group in every if not group["history"]] or every
    # Some that are spread over the run, and the one with the worst answer of all.
    drawn = {*_spaced(live, _STEPS_DRAWN), *sorted(live, key=lambda group: group["lowest"])[:1]}
    listed, groups = drawn.union(_spaced(every, _MOST_STEPS)), []
    for group in filter(listed.__contains__, every):
        members = queries.members(run.db, group)
        groups.append(_figures(group, members))
        if group in drawn:
            worst = run.card(members[-1]) if len(members) > 1 else None
            groups[-1] |= {"row": run.row(members[0]), "best": run.card(members[0]), "worst": worst}
    return {"groups": groups, "count": len(every)}


def _figures(group: Row, members: list[Row]) -> Json:
    return {
        **{name: group[name] for name in ("address", "entry", "step", "time", "line", "failures")},
        **_spread(group, members),
        "mean": group["total"] / group["scored"] if group["scored"] else None,
        "size": len(members),
        "isAbandoned": bool(group["history"]),
    }


def _spread(group: Row, members: list[Row]) -> Json:
    rewards = [line["reward"] for line in members if line["reward"] is not None]
    return {"group": _spaced(rewards, MOST_SHOWN), "flat": bool(group["tied"])}


def _spaced(items: list[T], most: int) -> list[T]:
    """Evenly, with the first and the last."""
    if len(items) <= most:
        return items
    return [items[place * (len(items) - 1) // (most - 1)] for place in range(most)]


def _found_by_id(item: ScoredRecord, searched: str) -> Excerpt | None:
    """The shortest id that holds what was searched for, or else those words of the prompt."""
    if not searched:
        return None
    for name, id_ in sorted(ids_of(item.record.fields).items(), key=lambda named: len(named[1])):
        if (start := id_.lower().find(searched.lower())) >= 0:
            found = excerpts.around(id_, start, start + len(searched))
            return found._replace(before=f"{name}: {found.before}")
    return excerpts.around_words(wording_of(item).strip(), searched)
