"""95% intervals for figures whose rows come from videos, and so are not independent."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from trackscore_server.arrays import Floats

Interval = tuple[float, float]
ANY_NUMBER = (-math.inf, math.inf)


class Estimate(NamedTuple):
    """A figure, and what its interval is made from."""

    value: float
    without_each: Floats
    """The figure again, without each video in turn."""
    weights: Floats
    """How much each video counts."""
    within: Interval = ANY_NUMBER
    """The range that the figure can take."""

    def minus(self, other: "Estimate") -> "Estimate":
        """Both must be of the same videos, in the same order."""
        within = self.within[0] - other.within[1], self.within[1] - other.within[0]
        return Estimate(
            self.value - other.value, self.without_each - other.without_each, self.weights, within
        )

    def interval(self) -> Interval | None:
        """None with fewer than two videos, or if the figure cannot do without one of them.

        This resamples by the jackknife: the spread of `without_each` gives the standard error for Student's
        t. A percentile bootstrap is too narrow for the ten or twenty videos of a small validation set
        (tests/tools/runs/test_intervals.py).
        """
        videos = len(self.without_each)
        if videos < 2 or not np.isfinite(self.without_each).all() or not self.weights.any():
            return None
        # Imported late, since it takes longer to load than a small file takes to score.
        from scipy.special import stdtrit

        error = np.sqrt((videos - 1) * np.mean((self.without_each - self.value) ** 2))
        # Large videos decide most of that error, so unequal videos count as fewer (Satterthwaite's rule).
        effective_videos = (self.weights**2).sum() ** 2 / (self.weights**4).sum()
        margin = stdtrit(max(effective_videos - 1, 1), 0.975) * error
        return float(max(self.value - margin, self.within[0])), float(
            min(self.value + margin, self.within[1])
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

    def estimate(self) -> Estimate:
        """It is taken for a share if every video's mean is one. There must be a number."""
        totals, counts = np.array(list(self._sums.values())).T
        without_each = (totals.sum() - totals) / np.maximum(counts.sum() - counts, 1)
        is_share = ((totals >= 0) & (totals <= counts)).all()
        return Estimate(
            float(totals.sum() / counts.sum()), without_each, counts, (0, 1) if is_share else ANY_NUMBER
        )

    def interval(self, *, within: Interval) -> Interval | None:
        """Cut to `within`, the range that the numbers can take. None with fewer than two videos."""
        return self.estimate()._replace(within=within).interval() if self._sums else None


def format_interval(interval: Interval | None, style: str = ".4f") -> str:
    return "" if interval is None else f"{interval[0]:{style}} to {interval[1]:{style}}"
