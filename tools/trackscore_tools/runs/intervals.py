"""A 95% interval for a mean, when the numbers of one video are not independent of each other."""

from collections.abc import Hashable

import numpy as np

Interval = tuple[float, float]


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
