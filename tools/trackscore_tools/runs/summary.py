"""Totals of scores, by kind of row."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from trackscore import Score
from trackscore_tools.runs.field_figures import field_figures
from trackscore_tools.runs.intervals import Interval, VideoMean, format_interval
from trackscore_tools.terminal import format_table, printable

_HEADINGS = (
    "verifier",
    "rows",
    "invalid rows",
    "rollouts",
    "mean reward",
    "format ok",
    "reward's 95% interval",
)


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

    def add(self, scores: Sequence[Score]) -> None:
        self.rows += 1
        self.invalid_rows += any(score.error for score in scores)
        for score in scores:
            if score.reward is not None:
                self.rollouts += 1
                self.reward += score.reward
                self.format_ok += score.format_ok
            if score.reason:
                self.reasons[score.reason] += 1
            for name, number in score.figures.items():
                self.figures[name].add(number)

    def figure_means(self) -> dict[str, float]:
        """Each over the rollouts that have it."""
        return {name: mean.total / mean.count for name, mean in self.figures.items()}

    def interval(self) -> Interval | None:
        """For the mean reward."""
        return self.by_video.interval(within=(0, 1))


class Summary:
    def __init__(self) -> None:
        self.by_kind: defaultdict[str, Totals] = defaultdict(Totals)
        self.all = Totals()

    def add(self, kind: str, scores: Sequence[Score], video: Hashable = None) -> None:
        """`video` is from `identity.video_of`. Without it, the scores count as a row of their own."""
        scores = [replace(score, figures=dict(field_figures(kind, score.figures))) for score in scores]
        video = object() if video is None else video
        for totals in (self.by_kind[kind], self.all):
            totals.add(scores)
            for score in scores:
                if score.reward is not None:
                    totals.by_video.add(video, score.reward)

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
