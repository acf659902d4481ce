"""What a format has to know about a row, in order to read, write or ask for its answer."""

from collections.abc import Sequence
from functools import cached_property

from trackscore.v1.tracks_pb2 import TracksRow
from trackscore_server.verifiers.tracks.options import Options


class Layout:
    def __init__(self, row: TracksRow, options: Options) -> None:
        self._row, self.options, self.task = row, options, options.task

    @cached_property
    def ids(self) -> list[int]:
        """Of the true objects."""
        return [track.id for track in self._row.objects[:]]

    def written(self, location: Sequence[float]) -> list[float]:
        """A location on the grid as an answer gives it, with whole numbers as integers."""
        return [int(value) if value % 1 == 0 else value for value in location]
