"""What a format has to know about a row, in order to read, write or ask for its answer."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import cycle

from trackscore.v1.tracks_pb2 import TracksRow
from trackscore_server.verifiers.base import InvalidRow
from trackscore_server.verifiers.tracks.arrays import GRID, GRID_SIZE
from trackscore_server.verifiers.tracks.identities import ObjectIds
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.timeline import Timeline

# Enough that scaling there and back moves no box by a billionth of its size.
_DIGITS = 14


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
            location = [min(float(f"{v:.{_DIGITS}g}"), side) for v, side in zip(scaled, cycle(size))]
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
