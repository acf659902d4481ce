"""Which frame an answer means by a time."""

import math
from bisect import bisect_left
from collections.abc import Container, Mapping
from itertools import count, pairwise

from trackscore_server.answers.json_values import INT64_MIN

# Times are decimals, which floats hold only nearly: 0.15 must count as halfway between 0.1 and 0.2.
_ROUNDING_SECONDS = 1e-9


class Timeline(dict[float, int]):
    """`timeline[seconds]` is a frame. Rollouts repeat the same few times, so each is worked out once.

    >>> timeline = Timeline({1: 0.0, 2: 0.5}, target_frames={1, 2})
    >>> timeline[0.25], timeline[0.3], timeline[0.8] in (1, 2)
    (1, 2, False)
    """

    def __init__(self, seconds_by_frame: Mapping[int, float], *, target_frames: Container[int]) -> None:
        self._frames = sorted(seconds_by_frame, key=seconds_by_frame.__getitem__)
        self._times = [seconds_by_frame[frame] for frame in self._frames]
        self._reach = min((later - earlier for earlier, later in pairwise(self._times)), default=1.0) / 2
        self._unused_frames = (frame for frame in count(INT64_MIN) if frame not in target_frames)

    def __missing__(self, time: float) -> int:
        frame = self._nearest(time) if self._times else _rounded(time)
        self[time] = frame = next(self._unused_frames) if frame is None else frame
        return frame

    def _nearest(self, time: float) -> int | None:
        # Reaches never overlap but at their ends, so the first time within reach is the nearest, or the
        # earlier of two that tie.
        reach = self._reach + min(_ROUNDING_SECONDS, self._reach / 2)
        index = bisect_left(self._times, time - reach)
        return (
            self._frames[index] if index < len(self._times) and self._times[index] <= time + reach else None
        )


def _rounded(time: float) -> int | None:
    return math.floor(time + 0.5) if abs(time) < -INT64_MIN else None
