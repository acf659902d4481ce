"""Pairs the rows of two sets of rollouts, and measures how much better the second set is where it ends."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeVar

from trackscore._rows import Encoder
from trackscore_server.metrics.tallies import Benchmark
from trackscore_server.scoring.registry import row_class
from trackscore_tools.rows import UNKNOWN, video_id
from trackscore_tools.runs.figures import Figures, Measured, averaged, measure, original_video, sound_interval
from trackscore_tools.runs.identity import row_key, stands_alone
from trackscore_tools.runs.intervals import Interval, VideoMean
from trackscore_tools.runs.moments import Moment, Moments, UnreadableStep
from trackscore_tools.runs.rollouts import ScoredRecord, options_in_force

_ROWS_SHOWN, _FEW_VIDEOS = 5, 30
# These say how a model writes, and two models may each have their own way.
_OF_THE_MODEL = ("answer_format", "answer_size")
# Means of equal rewards can differ by this much, when one has more of them.
_ROUNDING = 1e-12
_ONLY_THE_END = ". Only the last steps of a run count, so compare what `eval` gets from the two checkpoints"
_Number = TypeVar("_Number", int, float)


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
    measured: list[Measured] = field(default_factory=list)
    """For each rollout, the mean of its line, if that has any figure."""


class Side:
    """One file's rewards, by row: only the latest, if the file is of a run with many steps.

    `end_from` is where the run's end begins, for a caller that adds only the end.
    """

    def __init__(self, name: str, encoder: Encoder, end_from: Moment | None = None) -> None:
        self.name, self._end_from = name, end_from
        self.faults: dict[tuple[str, Benchmark | None], Measured] = {}
        """By task and benchmark, a line that was not scored. Under `UNKNOWN`, one that is no row at all."""
        self.invalid_lines = self.rollouts = 0
        self._rows: dict[Hashable, _Row] = {}
        self._moments = Moments(encoder)
        self._encoder = encoder
        self._seen: Counter[tuple[bytes, int | None]] = Counter()

    def add(self, item: ScoredRecord) -> None:
        """`item` has been through `settled`. Raises `NotComparable`."""
        measured = measure(item, self._encoder)
        if any(score.error for score in item.scores):
            self.invalid_lines += 1
            fault = f"line {item.record.line} of {self.name} was not scored"
            if measured.benchmark or item.verifier == UNKNOWN:
                self.faults.setdefault((item.kind, measured.benchmark), measured._replace(fault=fault))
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
        video = (measured.benchmark and original_video(record.fields)) or video
        rules = {name: value for name, value in options_in_force(item).items() if name not in _OF_THE_MODEL}
        new = _Row(record.line, name, item.kind, video, rules, moment)
        row = self._rows.setdefault(key, new)
        if moment.order > row.moment.order:
            row = self._rows[key] = new
        if moment == row.moment:
            _require_same_rules((self.name, row), (self.name, new))
            row.rewards += (score.reward for score in item.scores if score.reward is not None)
            row.measured += (
                [averaged([measured])] * len(item.scores) if measured.means or measured.benchmark else ()
            )

    def rows_at_the_end(self) -> dict[Hashable, _Row]:
        start = (self._end_from or self._moments.start_of_the_end()).order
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
class FigureDifference:
    difference: float
    interval: Interval | None
    a: float
    b: float


@dataclass(frozen=True)
class Comparison:
    overall: Difference
    tasks: dict[str, Difference]
    figures: dict[str, dict[str, FigureDifference]]
    """By task and name."""
    left_out: dict[str, dict[str, str]]
    """By task and name, why a benchmark's figure cannot be compared."""
    missing: dict[str, int]
    """The paired rows of benchmarks that lack an answer, and count as 0."""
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
    figures = _paired_figures(rows["a"], rows["b"], faults=a.faults | b.faults)
    return Comparison(
        overall=_difference(pairs),
        figures={task: found for task, both in figures.items() if (found := _figure_differences(*both))},
        left_out={
            task: why for task, (old, new) in figures.items() if (why := new.left_out() | old.left_out())
        },
        missing={side: sum(both[i].missing for both in figures.values()) for i, side in enumerate(rows)},
        tasks={task: _difference(some) for task, some in sorted(by_task.items())},
        gained=[change for change in ranked[::-1][:_ROWS_SHOWN] if change.difference > 0],
        lost=[change for change in ranked[:_ROWS_SHOWN] if change.difference < 0],
        unpaired={side: len(rows[side]) - len(pairs) for side in rows},
        invalid_lines={"a": a.invalid_lines, "b": b.invalid_lines},
        steps={side: _range([moment.step for moment in moments[side]]) for side in rows},
        times={side: _range([moment.time for moment in moments[side]]) for side in rows},
        earlier_rollouts=earlier,
    )


def verdict(overall: Difference) -> str:
    if overall.interval is None:
        return "There is no interval: it takes rows from two videos or more."
    low, high = overall.interval
    if low > 0 or high < 0:
        words = f"B is {'better' if low > 0 else 'worse'} than A: the interval leaves out 0."
    else:
        words = "No difference is shown: the interval includes 0."
    return words + f" With only {overall.videos} videos, the interval is rough." * (
        overall.videos < _FEW_VIDEOS
    )


def _paired_figures(
    a: dict[Hashable, _Row], b: dict[Hashable, _Row], *, faults: dict[tuple[str, Benchmark | None], Measured]
) -> dict[str, tuple[Figures, Figures]]:
    """By task, over the rows that both have. A benchmark of which one side lacks a row has no figures."""
    figures: defaultdict[str, tuple[Figures, Figures]] = defaultdict(lambda: (Figures(), Figures()))
    for key, row in (b | a).items():
        pair = [averaged(side[key].measured) for side in (a, b) if key in side and side[key].measured]
        if len(pair) == 2 and pair[0].benchmark == pair[1].benchmark:
            shared = pair[0].means[0].keys() & pair[1].means[0].keys()
            for side, line in zip(figures[row.kind], pair, strict=True):
                means = {name: number for name, number in line.means[0].items() if name in shared}
                side.add(line._replace(means=[means]), row.video)
            continue
        for benchmark in filter(None, (line.benchmark for line in pair)):
            fault = Measured(benchmark=benchmark, fault="some of its rows are in only one of the files")
            faults.setdefault((row.kind, benchmark), fault)
    for (kind, _), fault in faults.items():
        for task in list(figures) if kind == UNKNOWN else [kind]:
            figures[task][0].add(fault, None)
    return dict(sorted(figures.items()))


def _figure_differences(a: Figures, b: Figures) -> dict[str, FigureDifference]:
    before, after = a.estimates(), b.estimates()
    gains = {name: after[name].minus(old) for name, old in before.items() if name in after}
    return {
        name: FigureDifference(gain.value, sound_interval(gain), before[name].value, after[name].value)
        for name, gain in gains.items()
    }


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
