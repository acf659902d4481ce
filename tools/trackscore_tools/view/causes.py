"""The replies that say what is wrong with some steps of a task, and what to do about it."""

import threading
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from trackscore_server.verifiers.rows import Json, shorten
from trackscore_tools.diagnose import CUT_OFF, MANY, MORE_TOKENS, Diagnosis, Examination
from trackscore_tools.rows import unlimited_scorer
from trackscore_tools.runs.rollouts import ScoredRecord
from trackscore_tools.view import filters, queries
from trackscore_tools.view.blindness import Signs, shares_of, signs_in
from trackscore_tools.view.course import Axis, Course, Stretch, courses
from trackscore_tools.view.filters import BadQuery, Where
from trackscore_tools.view.index import Index
from trackscore_tools.view.request import Request, Run

_DIAGNOSED_GROUPS, _WATCHED_GROUPS, _ROLLOUTS_A_GROUP = 64, 32, 8
_DIAGNOSED_CHARACTERS, _MOST_READINGS = 20_000_000, 2
# A blind habit is named if it has the first share, or has the second and has grown by the third.
_BLIND, _DRIFTING, _DRIFT = 0.6, 0.3, 0.2
_MOSTLY_TIED = 0.5
_FAULTS_OF_FORM = ("no_answer", "invalid_json", "no_tracks", "invalid_entry", "mended")
# A diagnosis takes much memory, so browsers' requests take turns at it.
_DIAGNOSING = threading.Lock()


class Chosen(NamedTuple):
    """The steps that an address names: those of one task, by default its latest."""

    run: Run
    task: str
    course: Course
    stretch: Stretch

    @classmethod
    def of(cls, request: Request) -> "Chosen":
        run, task = request.run, request.query.get("task", "")
        axis = Axis.of(run.db)
        if not (course := courses(run.db, axis, {"task": task}).get(task)):
            raise BadQuery(f"the run has no task {task!r}")
        ends = filters.range_in(request.query, axis.name)
        if not (stretch := course.between(*ends) if ends else course.latest()):
            raise BadQuery(f"{task} has no rollouts at {axis.name} {request.query[axis.name]}")
        return cls(run, task, course, stretch)

    def groups(self, stretch: Stretch) -> Where:
        return filters.of_groups({"task": self.task, **stretch.query})

    def sample(self, stretch: Stretch, size: int) -> tuple[int, ...]:
        """The entries of some of its groups."""
        groups = queries.sample_of_groups(self.run.db, self.groups(stretch).add("scored"), size)
        return tuple(
            id_ for group in groups for id_ in queries.entries_of(self.run.db, group, _ROLLOUTS_A_GROUP)
        )

    def reasons(self, stretch: Stretch) -> Counter[str]:
        """Of its format failures. Whatever a cut-off answer's reason is, it counts as `cut_off`."""
        where = filters.of_rollouts(self.run.db, {"task": self.task, "outcome": "failed", **stretch.query})
        reason = "CASE WHEN cut_off THEN 'cut_off' ELSE reason END"
        sql = f"SELECT {reason}, count(*) FROM rollouts r WHERE {where} GROUP BY 1"
        return Counter(dict(self.run.db.execute(sql, where.parameters).fetchall()))


def drift(request: Request) -> Json:
    return {"warning": _blind_habit(Chosen.of(request))}


def findings(request: Request) -> Json:
    """Each has `what` is wrong and a `remedy`. The one that concerns the most rollouts comes first."""
    chosen = Chosen.of(request)
    totals, shares = chosen.stretch.totals, chosen.stretch.totals.shares()
    with _DIAGNOSING:
        diagnosis = _diagnose(chosen.run.index, chosen.sample(chosen.stretch, _DIAGNOSED_GROUPS))
    readings = _readings(diagnosis) if diagnosis else []
    found = [
        *readings,
        _invalid_rows(chosen),
        _blind_habit(chosen),
        None if readings else _faults_of_form(chosen),
    ]
    if (share := shares.get("cutOff", 0)) >= MANY:
        found.append(_finding(share, f"{share:.0%} of the answers were cut off", MORE_TOKENS))
    if not any(found) and (share := shares.get("tied", 0)) >= _MOSTLY_TIED:
        remedy = "sample at a higher temperature, or leave out such rows with `trackscore audit --drop-tied`"
        found.append(_finding(share, f"{share:.0%} of the groups are tied, and teach GRPO nothing", remedy))
    return {
        "findings": sorted(filter(None, found), key=lambda finding: -finding["share"]),
        "examined": diagnosis.rollouts if diagnosis else 0,
        "of": int(totals.scored),
    }


def _finding(share: float, what: str, remedy: str) -> Json:
    return {"share": share, "what": what, "remedy": remedy}


def _readings(diagnosis: Diagnosis) -> list[Json]:
    """Each counts for the share of the reward that it would win back."""
    causes = [cause for cause in diagnosis.findings if cause.cause != CUT_OFF][:_MOST_READINGS]
    return [
        _finding(1 - diagnosis.mean_reward / cause.mean_reward, diagnosis.in_words(cause), cause.remedy)
        for cause in causes
    ]


def _invalid_rows(chosen: Chosen) -> Json | None:
    run, where = chosen.run, chosen.groups(chosen.stretch).add("invalid")
    if not (groups := queries.sample_of_groups(run.db, where, _WATCHED_GROUPS)):
        return None
    errors = Counter(run.load(queries.members(run.db, group)[-1]["entry"]).error or "" for group in groups)
    share, error = chosen.stretch.totals.shares()["invalid"], shorten(errors.most_common(1)[0][0])
    what = f"{share:.0%} of the rollouts got no reward, most often because {error}"
    return _finding(share, what, "mend what the error names; `trackscore audit` finds every broken row")


def _faults_of_form(chosen: Chosen) -> Json | None:
    reasons = chosen.reasons(chosen.stretch)
    del reasons["cut_off"]
    if not reasons or (share := reasons.total() / chosen.stretch.totals.scored) < MANY:
        return None
    ((reason, _),) = reasons.most_common(1)
    remedy = (
        "show the answer's format in the prompt, or pay for the form with format_weight"
        if reason in _FAULTS_OF_FORM
        else "open one of them, whose card gives the particulars"
    )
    return _finding(
        share, f"{share:.0%} of the answers ended and yet failed, most often with {reason}", remedy
    )


def _blind_habit(chosen: Chosen) -> Json | None:
    """The commonest, if it is common or has grown since the task's first steps or its best."""

    def shares(stretch: Stretch) -> dict[str, float]:
        return shares_of(_signs(chosen.run.index, entry) for entry in chosen.sample(stretch, _WATCHED_GROUPS))

    now = shares(chosen.stretch)
    habit = max(now, key=now.__getitem__, default="")
    if (share := now.get(habit, 0)) < _DRIFTING:
        return None
    what = f"{share:.0%} of the answers {habit}"
    best = chosen.course.best_before(chosen.stretch)
    least = min(shares(then).get(habit, 0) for then in (best, chosen.course.first())) if best else share
    if share - least >= _DRIFT:
        what = f"The policy is drifting towards a blind answer: {what}, up from {least:.0%}"
    elif share >= _BLIND:
        what = f"The policy gives a blind answer: {what}"
    else:
        return None
    remedy = "leave out the rows that pay for blind answers, with `trackscore audit --drop-easy`"
    return _finding(share, what, remedy)


def _first_few(index: Index, entry: int) -> ScoredRecord:
    item = index.load(entry)
    return replace(
        item, completions=item.completions[:_ROLLOUTS_A_GROUP], scores=item.scores[:_ROLLOUTS_A_GROUP]
    )


@lru_cache(4096)
def _signs(index: Index, entry: int) -> Signs:
    # A row's file may have been lost since it was indexed.
    return Signs("", 0) if (item := _first_few(index, entry)).error else signs_in(item)


@lru_cache(256)
def _diagnose(index: Index, entries: tuple[int, ...]) -> Diagnosis | None:
    examination, room = Examination(unlimited_scorer()), _DIAGNOSED_CHARACTERS
    for entry in entries:
        if room > 0 and not (item := _first_few(index, entry)).error:
            examination.add(item)
            room -= sum(map(len, item.completions))
    return examination.conclude() if examination.rows else None
