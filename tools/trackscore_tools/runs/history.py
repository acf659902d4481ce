"""Finds where a recorded run was resumed from a checkpoint, and so which of its groups were abandoned.

A *writer* is one client in one process. A new writer has resumed the run if all of this is true:

- It starts below the run's highest step, and the writer that first reached that step has stopped. So the
  processes of one trainer, and steps that come out of order, resume nothing.
- It goes on from one step to the next, without passing over a step that the run has. A validation of some
  checkpoints does not.
- It does not score one set of rows at both those steps, unless the run did so before. A validation of every
  checkpoint does.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf
from typing import NamedTuple

from trackscore_tools.files.recording import Stored


class Resume(NamedTuple):
    """It abandons all that was recorded before its `time`, at its `step` or later."""

    step: int
    time: float
    last_step: int
    """Of the history that it abandons."""


class _Visit(NamedTuple):
    """What one writer recorded at one step."""

    time: float
    """Of its first group."""
    row: str
    """The least id, which stands for the set of rows."""


@dataclass
class _Writer:
    began: float = inf
    ended: float = -inf
    visits: dict[int, _Visit] = field(default_factory=dict)
    """By step."""


def recorded_step(stored: Stored) -> int | None:
    return stored.group.step if stored.group.HasField("step") else None


def abandoning(resumes: Sequence[Resume], time: float, step: int | None) -> Resume | None:
    """The first of them that abandons a group of this time and step."""
    return next((r for r in resumes if step is not None and step >= r.step and time < r.time), None)


class History:
    """Takes a recording's groups in any order."""

    def __init__(self) -> None:
        self._writers: dict[tuple[str, int], _Writer] = {}

    def add(self, stored: Stored) -> None:
        if (step := recorded_step(stored)) is None:
            return
        time, row = stored.group.time, stored.group.row
        writer = self._writers.setdefault((stored.file, stored.group.writer), _Writer())
        writer.began, writer.ended = min(writer.began, time), max(writer.ended, time)
        known = writer.visits.get(step, _Visit(time, row))
        writer.visits[step] = _Visit(min(known.time, time), min(known.row, row))

    def resumes(self) -> list[Resume]:
        """In order of time."""
        found: list[Resume] = []
        writers = sorted(self._writers.values(), key=lambda writer: writer.began)
        highest = [(writer.ended, max(writer.visits)) for writer in writers]
        for writer in (writer for writer in writers if len(writer.visits) > 1):
            first = min(writer.visits, key=lambda step: writer.visits[step].time)
            # Nearly every writer is cleared by this, with no look at the single steps.
            goes_back = any(
                ended < writer.began and step > first and not abandoning(found, ended, first + 1)
                for ended, step in highest
            )
            if goes_back and (resume := _resume_by(writer, first, writers, found)):
                found.append(resume)
        return found


def _resume_by(writer: _Writer, first: int, writers: list[_Writer], earlier: list[Resume]) -> Resume | None:
    before = [
        (step, visit, other.ended)
        for other in writers
        for step, visit in other.visits.items()
        if visit.time < writer.began and not abandoning(earlier, visit.time, step)
    ]
    if not before:
        return None
    last, _, leader_ended = max(before, key=lambda seen: (seen[0], -seen[1].time))
    if last <= first or leader_ended >= writer.began:
        return None
    steps, rows = sorted({step for step, _, _ in before}), {visit.row for _, visit, _ in before}
    for (step, visit), (following, next_visit) in pairwise(sorted(writer.visits.items())):
        goes_on = first <= step < last and following <= steps[bisect_right(steps, step)]
        if goes_on and (visit.row != next_visit.row or visit.row in rows):
            return Resume(first, writer.began, last)
    return None
