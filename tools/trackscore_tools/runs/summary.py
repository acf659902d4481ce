"""Totals of scores by kind of row, with their intervals, and the rules that they were scored under."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from trackscore import Score
from trackscore._rows import Encoder, values
from trackscore_server.scoring.registry import row_class
from trackscore_server.verifiers.defaults import rewards_in_words
from trackscore_server.verifiers.rows import Pool
from trackscore_tools.rows import is_imported, valid_row
from trackscore_tools.runs.identity import video_of
from trackscore_tools.runs.rollouts import ScoredRecord
from trackscore_tools.terminal import format_table, printable

Interval = tuple[float, float]

_HEADINGS = (
    "verifier",
    "rows",
    "invalid rows",
    "rollouts",
    "mean reward",
    "format ok",
    "reward's 95% interval",
)


class VideoMean:
    """A mean of numbers, each of which comes from a video. Memory grows by two numbers a video.

    >>> mean = VideoMean()
    >>> for video, number in [("a", 0.4), ("a", 0.4), ("b", 0.5), ("b", 0.5), ("c", 0.6), ("c", 0.6)]:
    ...     mean.add(video, number)
    >>> [round(end, 3) for end in mean.interval(within=(0, 1))]
    [0.252, 0.748]
    """

    def __init__(self) -> None:
        self._sums: dict[Hashable, tuple[float, int]] = {}

    def add(self, video: Hashable, number: float) -> None:
        total, count = self._sums.get(video, (0.0, 0))
        self._sums[video] = total + number, count + 1

    @property
    def videos(self) -> int:
        return len(self._sums)

    def interval(self, *, within: Interval) -> Interval | None:
        """Cut to `within`, the range that the numbers can take. None with fewer than two videos.

        This resamples by the jackknife: the mean is taken again without each video in turn, and the spread
        of those means gives the standard error for Student's t. A percentile bootstrap is too narrow for
        the ten or twenty videos of a small validation set (tests/tools/runs/test_intervals.py).
        """
        if self.videos < 2:
            return None
        # Imported late, since it takes longer to load than a small file takes to score.
        from scipy.special import stdtrit

        totals, counts = np.array(list(self._sums.values())).T
        mean = totals.sum() / counts.sum()
        without_each = (totals.sum() - totals) / (counts.sum() - counts)
        error = np.sqrt((self.videos - 1) * np.mean((without_each - mean) ** 2))
        # Large videos decide most of that error, so unequal videos count as fewer (Satterthwaite's rule).
        effective_videos = (counts**2).sum() ** 2 / (counts**4).sum()
        margin = stdtrit(max(effective_videos - 1, 1), 0.975) * error
        return float(max(mean - margin, within[0])), float(min(mean + margin, within[1]))


def format_interval(interval: Interval | None, style: str = ".4f") -> str:
    return "" if interval is None else f"{interval[0]:{style}} to {interval[1]:{style}}"


@dataclass
class Mean:
    total: float = 0.0
    count: int = 0

    def add(self, number: float) -> None:
        self.total += number
        self.count += 1


@dataclass
class Totals:
    rows: int = 0
    invalid_rows: int = 0
    rollouts: int = 0
    reward: float = 0.0
    format_ok: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    figures: defaultdict[str, Mean] = field(default_factory=lambda: defaultdict(Mean))
    by_video: VideoMean = field(default_factory=VideoMean)
    pools: dict[type, Pool] = field(default_factory=dict)

    def add(self, scores: Sequence[Score], video: Hashable) -> None:
        self.rows += 1
        self.invalid_rows += any(score.error for score in scores)
        for score in scores:
            if score.reward is not None:
                self.rollouts += 1
                self.reward += score.reward
                self.format_ok += score.format_ok
                self.by_video.add(video, score.reward)
            if score.reason:
                self.reasons[score.reason] += 1
            for name, number in score.figures.items():
                self.figures[name].add(number)
            for name, number in score.parts.items():
                self.figures[f"parts/{name}"].add(number)

    def figure_means(self) -> dict[str, float]:
        """Each over the rollouts that have it."""
        return {name: mean.total / mean.count for name, mean in self.figures.items()}

    def add_pool(self, pool: Pool) -> None:
        if type(pool) in self.pools:
            self.pools[type(pool)].add(pool)
        else:
            self.pools[type(pool)] = deepcopy(pool)

    def pooled_figures(self) -> dict[str, float | None]:
        return {name: value for pool in self.pools.values() for name, value in pool.figures().items()}

    def interval(self) -> Interval | None:
        """For the mean reward."""
        return self.by_video.interval(within=(0, 1))


class Summary:
    """Every figure that a command or a page gives for many rollouts comes from here.

    Pooled figures such as HOTA take far longer than scoring, and need settled records, so they are optional.
    """

    def __init__(self, encoder: Encoder, *, pooled: bool = False) -> None:
        self._encoder, self._pooled = encoder, pooled
        self.by_kind: defaultdict[str, Totals] = defaultdict(Totals)
        self.all = Totals()
        self.has_imported = False
        """Whether `import` wrote some answers. They lack the other tracks and frames that HOTA counts."""

    def add(self, item: ScoredRecord) -> None:
        kind, video = row_class(item.verifier), video_of(item, self._encoder)
        scores = [replace(s, figures=dict(kind.figures(s.figures))) if s.figures else s for s in item.scores]
        pools = []
        if self._pooled and kind.POOLED_FIGURES and not item.error:
            self.has_imported |= is_imported(item.record.fields)
            pools = [] if self.has_imported else [*map(valid_row(item.record.fields).pool, item.scored_texts)]
        for totals in (self.by_kind[item.kind], self.all):
            totals.add(scores, video)
            for pool in filter(None, pools):
                totals.add_pool(pool)

    def __str__(self) -> str:
        lines = [list(_HEADINGS)]
        for kind, totals in (*sorted(self.by_kind.items()), ("all", self.all)):
            count = totals.rollouts
            rates = (
                [f"{totals.reward / count:.4f}", f"{totals.format_ok / count:.1%}"] if count else ["-", "-"]
            )
            counts = (f"{number:,}" for number in (totals.rows, totals.invalid_rows, count))
            lines.append([printable(kind), *counts, *rates, format_interval(totals.interval())])
        notes = [f"{kind}: {figures}" for kind, figures in self.figures().items()]
        if failures := ", ".join(f"{reason} {count:,}" for reason, count in self.all.reasons.most_common()):
            notes.append(f"format failures: {failures}")
        return "\n".join([format_table(lines), *map(printable, notes)])

    def figures(self) -> dict[str, str]:
        """The mean of each figure, in words, for each kind that has any."""
        means = {kind: totals.figure_means() for kind, totals in sorted(self.by_kind.items())}
        return {
            kind: ", ".join(f"{name} {mean:.4f}" for name, mean in named.items())
            for kind, named in means.items()
            if named
        }


class RulesInForce:
    """For a summary: which rewards the rows got, and how many of them set aside a flag."""

    def __init__(self, encoder: Encoder) -> None:
        self._flags = encoder.defaults
        self._rows: Counter[bool] = Counter()
        """By whether they got the original rewards."""
        self._overriding: Counter[str] = Counter()

    def add(self, item: ScoredRecord, server: Mapping[str, Any] | None) -> None:
        """`server` is as `Client.server_defaults` gives it."""
        if item.error or server is None:
            return
        own = values.get(item.record.fields, "original_rewards")
        self._rows[bool(server["original"] if own is None else own)] += 1
        for name, flag in self._flags.items():
            value = values.plain(values.get(item.record.fields, name))
            if value is not None and (tuple(value) if isinstance(value, list) else value) != flag:
                self._overriding[name] += 1

    def lines(self) -> list[str]:
        kinds = [
            rewards_in_words(is_original) + (f" on {_rows(count)}" if len(self._rows) > 1 else "")
            for is_original, count in self._rows.most_common()
        ]
        overrides = [
            f"--{name.replace('_', '-')} was overridden on {_rows(count)}, by the row's own {name}"
            for name, count in self._overriding.items()
        ]
        return [f"scored with {', and '.join(kinds)}", *overrides] if kinds else []


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
