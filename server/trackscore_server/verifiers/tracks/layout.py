"""What a format has to know about a row, in order to read, write or ask for its answer."""

import math
import re
from bisect import bisect_left
from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from itertools import count, cycle, pairwise

from trackscore.v1.tracks_pb2 import TracksRow
from trackscore_server.answers.json_values import INT64_MIN
from trackscore_server.arrays import GRID, GRID_SIZE
from trackscore_server.verifiers.base import InvalidRow
from trackscore_server.verifiers.tracks.options import Options

# Times are decimals, which floats hold only nearly: 0.15 must count as halfway between 0.1 and 0.2.
_ROUNDING_SECONDS = 1e-9

Identity = int | str

# 18 digits always fit 64 bits.
_PLAIN_NUMBER = re.compile("0|[1-9][0-9]{0,17}")
# The dash in `object-2` is no sign.
_INTEGER = re.compile(r"(?:(?<!\w)-)?[0-9]+")
_LONGEST_ID = 20

# Enough that scaling there and back moves no box by a billionth of its size.
_DIGITS = 14


class Timeline(dict[float, int]):
    """`timeline[seconds]` is the frame that an answer means. Rollouts repeat times, so each is kept.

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


class ObjectIds(dict[Identity, int]):
    """For a row whose prompt gave the ids: an identity's last integer names the object.

    >>> ids = ObjectIds([1, 2])
    >>> ids["object 2"], ids[1], ids["duck"] in (1, 2), ObjectIds([7])["duck"]
    (2, 1, False, 7)
    """

    def __init__(self, ids: Sequence[int]) -> None:
        self._ids = set(ids)
        # A row's only object gets every entry.
        self._otherwise = ids[0] if len(ids) == 1 else next(n for n in count(-1, -1) if n not in self._ids)

    def __missing__(self, identity: Identity) -> int:
        integers = _INTEGER.findall(str(identity))
        named = int(integers[-1]) if integers and len(integers[-1]) <= _LONGEST_ID else None
        self[identity] = result = named if named is not None and named in self._ids else self._otherwise
        return result


class TrackIds(dict[Identity | tuple[str, int], int]):
    """For one answer that chooses its own ids. A number stands for itself, and other texts for -1, -2...

    A label's second use within a frame is asked for as `(label, 2)`.

    >>> ids = TrackIds()
    >>> ids["duck"], ids["duck", 2], ids["duck"], ids[5], ids["5"]
    (-1, -2, -1, 5, 5)
    """

    def __init__(self) -> None:
        self._unused = count(-1, -1)

    def __missing__(self, identity: Identity | tuple[str, int]) -> int:
        if isinstance(identity, int):
            result = self[str(identity)]
        elif isinstance(identity, str) and _PLAIN_NUMBER.fullmatch(identity):
            result = int(identity)
        else:
            result = next(self._unused)
        self[identity] = result
        return result


class Layout:
    """Raises `InvalidRow` for broken `frame_times`."""

    def __init__(self, row: TracksRow, options: Options) -> None:
        self._row, self.options, self.task = row, options, options.task
        self.frame_times = self._read_times() if row.frame_times else {}
        """Seconds by frame. Empty: frame k is at k seconds."""

    @cached_property
    def ids(self) -> list[int]:
        """Of the true objects."""
        return [track.id for track in self._row.objects[:]]

    @cached_property
    def target_frames(self) -> set[int]:
        return {target.frame for track in self._row.objects[:] for target in track.frames[:]}

    @property
    def asks_for_one(self) -> bool:
        """Whether a description is known to fit just one object, as its prompt should then say."""
        return self.options.reward_rule == "viou"

    @cached_property
    def only_frame(self) -> int | None:
        """The frame that an answer means if it names none. None if the row has several."""
        return next(iter(self.target_frames), 1) if len(self.target_frames) <= 1 else None

    @cached_property
    def mask_sizes(self) -> set[tuple[int, int]]:
        """The height and width of the true masks."""
        shown = (target for track in self._row.objects[:] for target in track.frames[:] if not target.hidden)
        return {(target.mask.height, target.mask.width) for target in shown if target.HasField("mask")}

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.frame_times, target_frames=self.target_frames)

    @cached_property
    def object_ids(self) -> ObjectIds:
        return ObjectIds(self.ids)

    def seconds(self, frame: int) -> float:
        """With `frame_times`, the frame must be among them."""
        return self.frame_times[frame] if self.frame_times else float(frame)

    def written(self, location: Sequence[float]) -> list[float]:
        """A location on the grid as an answer gives it: at `answer_size`, with whole numbers as integers."""
        if (size := self.options.answer_size) != GRID_SIZE:
            scaled = (value * side / GRID for value, side in zip(location, cycle(size)))
            edges = (math.inf,) if self.options.unclipped else size
            location = [min(float(f"{v:.{_DIGITS}g}"), edge) for v, edge in zip(scaled, cycle(edges))]
        return [int(value) if value % 1 == 0 else value for value in location]

    def on_grid(self, written: Sequence[float]) -> list[float]:
        """The reverse of `written`."""
        return [value * GRID / side for value, side in zip(written, cycle(self.options.answer_size))]

    def _read_times(self) -> dict[int, float]:
        times: dict[int, float] = {}
        taken: set[float] = set()
        for item in self._row.frame_times[:]:
            frame, seconds = item.frame, item.seconds
            if frame in times or seconds in taken:
                repeated = "the frame" if frame in times else f"the time {seconds:g}"
                raise InvalidRow(f"frame_times, frame {frame}: {repeated} repeats")
            if not math.isfinite(seconds):
                raise InvalidRow(f"frame_times, frame {frame}: seconds {seconds} is not finite")
            times[frame] = seconds
            taken.add(seconds)
        if missing := self.target_frames - times.keys():
            raise InvalidRow(f"frame_times has no time for frame {min(missing)}, which has a target")
        return times
