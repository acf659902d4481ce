"""Pairs the rows of two sets of rollouts, and measures how much better the second set is where it ends."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from trackscore._rows import Encoder
from trackscore_server.scoring.registry import row_class
from trackscore_tools.files.records import Record
from trackscore_tools.rows import video_id
from trackscore_tools.runs.identity import Grouper, row_key, stands_alone, step_of
from trackscore_tools.runs.rollouts import ScoredRecord, options_in_force
from trackscore_tools.runs.summary import Interval, VideoMean

# One step has only a few of the rows, which two runs seldom share. So the end is this share of a run.
_LAST_SHARE = 0.1
# A recording without steps that is as short as this is one pass over its rows, as far as anyone can tell.
_LEAST_SECONDS = 300

_ROWS_SHOWN = 5
# These say how a model writes, and two models may each have their own way.
_OF_THE_MODEL = ("answer_format", "answer_size")
# Means of equal rewards can differ by this much, when one has more of them.
_ROUNDING = 1e-12
_ONLY_THE_END = ". Only the last steps of a run count, so compare what `eval` gets from the two checkpoints"
_Number = TypeVar("_Number", int, float)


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
        """The last tenth of the steps begins here, or else of the time. A file with neither is all end."""
        if steps := sorted(moment.step for moment in self._moments if moment.step is not None):
            return Moment(steps[-math.ceil(len(steps) * _LAST_SHARE)])
        if times := [moment.time for moment in self._moments if moment.time is not None]:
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


class NotComparable(Exception):
    """The message says why."""


@dataclass
class _Row:
    line: int
    """The first that has it at that moment."""
    name: str | int | None
    kind: str
    video: Hashable
    rules: dict[str, Any]
    """The options that decide what it pays. Rewards under different ones cannot be compared."""
    moment: Moment
    rewards: list[float] = field(default_factory=list)


class Side:
    """One file's rewards, by row: only the latest, if the file is of a run with many steps."""

    def __init__(self, name: str, encoder: Encoder) -> None:
        self.name = name
        self.invalid_lines = self.rollouts = 0
        self._rows: dict[Hashable, _Row] = {}
        self._moments = Moments(encoder)
        self._encoder = encoder
        self._seen: Counter[tuple[bytes, int | None]] = Counter()

    def add(self, item: ScoredRecord) -> None:
        """`item` has been through `settled`. Raises `NotComparable`."""
        if any(score.error for score in item.scores):
            self.invalid_lines += 1
            return
        record, group = item.record, self._encoder.group(item.record.fields)
        try:
            content, moment = row_key(item, group), self._moments.add(item)
        except UnreadableStep as error:
            raise NotComparable(f"{self.name}, {error}") from None
        self.rollouts += len(item.scores)
        # Rows that nothing tells apart pair up in their order within a step. Where only the time is known,
        # the same tracks or other unique truth is the same row in a later epoch.
        if stands_alone(item) and not (moment.time is not None and row_class(item.verifier).TRUTH_IS_UNIQUE):
            self._seen[content, moment.step] += 1
        key = content, self._seen[content, moment.step]
        name, video = next(iter(record.labels.values()), None), video_id(record.fields) or key
        rules = {name: value for name, value in options_in_force(item).items() if name not in _OF_THE_MODEL}
        new = _Row(record.line, name, item.kind, video, rules, moment)
        row = self._rows.setdefault(key, new)
        if moment.order > row.moment.order:
            row = self._rows[key] = new
        if moment == row.moment:
            _require_same_rules((self.name, row), (self.name, new))
            row.rewards += (score.reward for score in item.scores if score.reward is not None)

    def rows_at_the_end(self) -> dict[Hashable, _Row]:
        start = self._moments.start_of_the_end().order
        return {key: row for key, row in self._rows.items() if row.moment.order >= start}


@dataclass(frozen=True)
class RowChange:
    """One paired row. Its rewards are the means of its rollouts."""

    name: str | int | None
    task: str
    line_a: int
    line_b: int
    a: float
    b: float
    difference: float


@dataclass(frozen=True)
class Difference:
    """Means over paired rows, each of which counts once however many rollouts it has."""

    difference: float
    """B minus A."""
    interval: Interval | None
    a: float
    b: float
    rows: int
    videos: int


@dataclass(frozen=True)
class Comparison:
    overall: Difference
    tasks: dict[str, Difference]
    gained: list[RowChange]
    lost: list[RowChange]
    unpaired: dict[str, int]
    """Rows that only "a" has, and only "b"."""
    invalid_lines: dict[str, int]
    steps: dict[str, tuple[int, int] | None]
    """The first and the last that the paired rows are from."""
    times: dict[str, tuple[float, float] | None]
    """The same for a recording without steps."""
    earlier_rollouts: dict[str, int]
    """Those from before the end, which are left out."""


def compare(*, a: Side, b: Side) -> Comparison:
    """Raises `NotComparable`."""
    pairs: list[tuple[Hashable, RowChange]] = []
    by_task: defaultdict[str, list[tuple[Hashable, RowChange]]] = defaultdict(list)
    rows = {"a": a.rows_at_the_end(), "b": b.rows_at_the_end()}
    for key, old in rows["a"].items():
        if new := rows["b"].get(key):
            _require_same_rules((a.name, old), (b.name, new))
            before, after = fmean(old.rewards), fmean(new.rewards)
            gain = after - before if abs(after - before) > _ROUNDING else 0.0
            pairs.append((old.video, RowChange(old.name, old.kind, old.line, new.line, before, after, gain)))
            by_task[old.kind].append(pairs[-1])
    earlier = {
        side: run.rollouts - sum(len(row.rewards) for row in rows[side].values())
        for side, run in (("a", a), ("b", b))
    }
    if not pairs:
        raise NotComparable(
            f"no row is in both {a.name} ({len(rows['a']):,} valid rows) and {b.name} ({len(rows['b']):,}). "
            "Rows pair up when they have the same truth and the same name, source_id and uuid, or else prompt"
            + _ONLY_THE_END
            * any(earlier.values())
        )
    moments = {side: [rows[side][key].moment for key in rows["a"].keys() & rows["b"]] for side in rows}
    ranked = sorted((change for _, change in pairs), key=lambda change: change.difference)
    return Comparison(
        overall=_difference(pairs),
        tasks={task: _difference(some) for task, some in sorted(by_task.items())},
        gained=[change for change in ranked[::-1][:_ROWS_SHOWN] if change.difference > 0],
        lost=[change for change in ranked[:_ROWS_SHOWN] if change.difference < 0],
        unpaired={side: len(rows[side]) - len(pairs) for side in rows},
        invalid_lines={"a": a.invalid_lines, "b": b.invalid_lines},
        steps={side: _range([moment.step for moment in moments[side]]) for side in rows},
        times={side: _range([moment.time for moment in moments[side]]) for side in rows},
        earlier_rollouts=earlier,
    )


def _range(numbers: Sequence[_Number | None]) -> tuple[_Number, _Number] | None:
    known = [number for number in numbers if number is not None]
    return (min(known), max(known)) if known else None


def _difference(pairs: Sequence[tuple[Hashable, RowChange]]) -> Difference:
    gains = VideoMean()
    for video, change in pairs:
        gains.add(video, change.difference)
    return Difference(
        difference=fmean(change.difference for _, change in pairs),
        interval=gains.interval(within=(-1, 1)),
        a=fmean(change.a for _, change in pairs),
        b=fmean(change.b for _, change in pairs),
        rows=len(pairs),
        videos=gains.videos,
    )


def _in_words(option: object) -> object:
    return "left to the default" if option is None else option


def _require_same_rules(one: tuple[str, _Row], other: tuple[str, _Row]) -> None:
    # In this order `absence_score` and `penalize_extra_predictions` come before the rule that they choose.
    for option in sorted(one[1].rules):
        if one[1].rules[option] != other[1].rules[option]:
            places = (
                f"{_in_words(row.rules[option])} in {file}, line {row.line}" for file, row in (one, other)
            )
            raise NotComparable(
                f"rewards under different rules cannot be compared: one row's {option} is "
                f"{' but '.join(places)}. Give it the same {option} in both places"
            )
