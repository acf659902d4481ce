"""When each row of a run was answered, and where the run's end begins."""

import math
import re
from collections.abc import Collection, Hashable
from typing import NamedTuple

from trackscore._rows import Encoder
from trackscore_tools.files.records import Record
from trackscore_tools.runs.identity import Grouper, step_of
from trackscore_tools.runs.rollouts import ScoredRecord

# One step has only a few of the rows, which two runs seldom share. So the end is this share of a run.
_LAST_SHARE = 0.1
# A recording without steps that is as short as this is one pass over its rows, as far as anyone can tell.
_LEAST_SECONDS = 300


class UnreadableStep(Exception):
    """To pass over it would mix the run's end with its start."""


class Moment(NamedTuple):
    """When a row was answered. Lines with equal moments hold rollouts of the same policy."""

    step: int | None
    time: float | None = None
    """Only in a recording without steps: when the group began."""

    @property
    def order(self) -> tuple[bool, float]:
        return self.step is not None, (self.time or 0) if self.step is None else self.step


class Moments:
    """Finds where a run ended, from its lines in their order. A mean over all steps would hide a collapse."""

    def __init__(self, encoder: Encoder) -> None:
        self._grouper = Grouper(encoder)
        self._began: dict[Hashable, float] = {}
        self._moments: set[Moment] = set()

    def add(self, item: ScoredRecord) -> Moment:
        """Raises `UnreadableStep`."""
        record = item.record
        moment = Moment(_step(record))
        if moment.step is None and record.origin:
            group, time = self._grouper.key(item), record.origin.time
            moment = Moment(None, time if group is None else self._began.setdefault(group, time))
        self._moments.add(moment)
        return moment

    def start_of_the_end(self) -> Moment:
        return start_of_the_end(self._moments)


def start_of_the_end(moments: Collection[Moment]) -> Moment:
    """The last tenth of the steps begins here, or else of the time. A file with neither is all end."""
    if steps := sorted({moment.step for moment in moments if moment.step is not None}):
        return Moment(steps[-math.ceil(len(steps) * _LAST_SHARE)])
    if times := [moment.time for moment in moments if moment.time is not None]:
        return Moment(None, max(times) - max((max(times) - min(times)) * _LAST_SHARE, _LEAST_SECONDS))
    return Moment(None)


def _step(record: Record) -> int | None:
    # In a file of `eval`, a step came with the input row, and says nothing of the model that was asked.
    if "eval" in record.fields and not record.origin:
        return None
    step, written = step_of(record), record.fields.get("step")
    # Without a digit it is a column of another meaning, such as a step of a recipe.
    if step is None and not record.origin and re.search(r"\d", str(written)):
        raise UnreadableStep(f"line {record.line}: step must be a whole number, not {written!r:.40}")
    return step
