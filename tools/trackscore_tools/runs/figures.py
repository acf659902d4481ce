"""The field's figures for many rollouts: means of what came with their scores, and benchmarks' own."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trackscore._rows import Encoder, values
from trackscore_server.arrays import Floats
from trackscore_server.metrics.tallies import Benchmark, CannotMeasure, Tally
from trackscore_server.scoring.registry import row_class
from trackscore_server.verifiers.rows import metadata_of
from trackscore_tools.rows import valid_row
from trackscore_tools.runs.intervals import Estimate, Interval, VideoMean
from trackscore_tools.runs.rollouts import ScoredRecord, settled

# A pooled figure is no plain mean, and the jackknife has been tried on it with no fewer videos than this.
_LEAST_POOLED_VIDEOS = 5
_ROUNDING = 1e-12


class Measured(NamedTuple):
    """What the rollouts of one line add to the figures."""

    means: Sequence[Mapping[str, float]] = ()
    """For each rollout that has any."""
    benchmark: Benchmark | None = None
    tallies: Sequence[Tally] = ()
    fault: str | None = None
    """Why the line adds nothing to its benchmark, whose figures would then be too high or too low."""


def measure(item: ScoredRecord, encoder: Encoder, server: Mapping[str, Any] | None = None) -> Measured:
    """`item` was scored with `encoder`'s options by a server with these defaults, or is settled already."""
    kind = row_class(item.verifier)
    means = [
        {**(kind.figures(s.figures) if s.figures else {}), **{f"parts/{n}": v for n, v in s.parts.items()}}
        for s in item.scores
        if s.figures or s.parts
    ]
    if not (benchmark := kind.benchmark_of(item.record.fields)):
        return Measured(means)
    for score in item.scores:
        if score.error or score.reason == "too_large":
            return Measured(
                means, benchmark, fault=f"a row was not scored: {score.error or score.reason_detail}"
            )
    row = valid_row((settled(item, encoder, server) if server else item).record.fields)
    try:
        return Measured(means, benchmark, [tally for text in item.completions if (tally := row.tally(text))])
    except CannotMeasure as why:
        return Measured(means, benchmark, fault=str(why))


def averaged(lines: Sequence[Measured]) -> Measured:
    """The lines of one row as a single rollout, so that the row counts once."""
    numbers: defaultdict[str, list[float]] = defaultdict(list)
    for name, number in (pair for line in lines for means in line.means for pair in means.items()):
        numbers[name].append(number)
    sums = [tally.sums for line in lines for tally in line.tallies]
    is_missing = any(tally.is_missing for line in lines for tally in line.tallies)
    return Measured(
        [{name: sum(some) / len(some) for name, some in numbers.items()}],
        lines[0].benchmark,
        [Tally(np.mean(sums, axis=0), is_missing)] if sums else [],
        next((line.fault for line in lines if line.fault), None),
    )


def original_video(fields: values.Fields) -> str | None:
    """For a row of a copy of a video, as MOT17 has three of each. Copies are not independent."""
    video = metadata_of(fields).get("original_video")
    return video if isinstance(video, str) else None


class Figures:
    """Of the rollouts of one task."""

    def __init__(self) -> None:
        self._means: defaultdict[str, VideoMean] = defaultdict(VideoMean)
        self._sums: dict[Benchmark, dict[Hashable, Floats]] = {}
        """By video."""
        self._faults: dict[Benchmark | None, str] = {}
        """The first of each benchmark. Under None, one that may be of any."""
        self.missing = 0
        """The lines of a benchmark that lack an answer."""

    @property
    def of_benchmarks(self) -> set[str]:
        """The names of the figures that its rows' benchmarks define."""
        return {name for benchmark in self._sums for name in benchmark.figures}

    def add(self, line: Measured, video: Hashable) -> None:
        for means in line.means:
            for name, number in means.items():
                self._means[name].add(video, number)
        if line.benchmark:
            sums = self._sums.setdefault(line.benchmark, {})
            for tally in line.tallies:
                sums[video] = sums.get(video, 0) + tally.sums
            self.missing += any(tally.is_missing for tally in line.tallies)
        if line.fault:
            self._faults.setdefault(line.benchmark, line.fault)

    def estimates(self) -> dict[str, Estimate]:
        """A benchmark's come first. Each mean is over the rollouts that have it."""
        pooled, left_out = self._pooled(), self.left_out()
        means = {name: mean.estimate() for name, mean in self._means.items() if name not in pooled}
        return {name: estimate for name, estimate in (pooled | means).items() if name not in left_out}

    def left_out(self) -> dict[str, str]:
        """The figures that cannot be given as their field defines them, each with the reason."""
        reasons = {
            name: "the rows have nothing to count"
            for name, estimate in self._pooled().items()
            if not math.isfinite(estimate.value)
        }
        shared = Counter(name for benchmark in self._sums for name in benchmark.figures)
        for benchmark in self._sums:
            for name in benchmark.figures:
                if fault := self._faults.get(benchmark) or self._faults.get(None):
                    reasons[name] = fault
                elif shared[name] > 1:
                    reasons[name] = (
                        "the rows are of several benchmarks, which --by benchmark_rules keeps apart"
                    )
        return reasons

    def _pooled(self) -> dict[str, Estimate]:
        estimates = {}
        for benchmark, by_video in self._sums.items():
            if not (benchmark.from_sums and by_video):
                continue
            sums = np.array(list(by_video.values()))
            total = sums.sum(axis=0)
            others = total - sums if len(sums) >= _LEAST_POOLED_VIDEOS else sums[:0]
            with np.errstate(divide="ignore", invalid="ignore"):
                figures, without_each = benchmark.from_sums(total), benchmark.from_sums(others)
            for name, value in figures.items():
                within = (-math.inf if name in benchmark.may_be_negative else 0, 1)
                estimates[name] = Estimate(float(value), without_each[name], sums[:, 0], within)
        return estimates


def sound_interval(estimate: Estimate) -> Interval | None:
    """None too where all videos agree, as five hits out of five do: that shows no certainty."""
    interval = estimate.interval()
    return interval if interval and interval[1] - interval[0] > _ROUNDING else None
