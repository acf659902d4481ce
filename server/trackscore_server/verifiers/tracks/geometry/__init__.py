"""What an answer gives for an object in a frame: a point or a box."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from trackscore.v1.tracks_pb2 import TrackFrame
from trackscore_server.verifiers.base import InvalidRow
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.arrays import Bools, Floats, Ints

Location = tuple[float, ...]
"""(x, y), or (x1, y1, x2, y2)."""
Credit = Callable[[Ints, Floats], Floats | Bools]
"""Given n indices of true shapes and n locations as columns, what each location earns on its shape."""


class BadShape(Exception):
    """The true mask or box at `index` has the fault `error`."""

    def __init__(self, index: int, error: InvalidRow | str) -> None:
        super().__init__(error)
        self.index = index
        self.error = InvalidRow(error) if isinstance(error, str) else error


class Geometry(ABC):
    noun: str
    key: str
    """What rows call such a location."""
    width: int
    """The numbers in one location."""
    centre: Location
    """The guess of a policy that does not look."""
    needs_masks: bool
    """Whether the truth is a mask, which a location hits or misses. If not, a location earns its IoU."""

    @abstractmethod
    def read_truth(self, targets: Sequence[TrackFrame], limits: Limits) -> Credit:
        """Checks the visible targets' shapes. Raises `BadShape`."""

    @abstractmethod
    def location_in(self, frame: TrackFrame) -> Location | None:
        """What a structured prediction gives."""

    def put_in_order(self, locations: Floats) -> tuple[Floats, Bools]:
        """The locations with their parts the right way round, and the columns that were not."""
        return locations, np.zeros(locations.shape[1], bool)

    def faults(self, locations: Floats) -> dict[str, Bools]:
        """What can be wrong with a location on the grid, in words, with the columns that have the fault."""
        return {}


def require(targets: Sequence[TrackFrame], field: str, *, called: str) -> None:
    for index, target in enumerate(targets):
        if not target.HasField(field):
            raise BadShape(index, f"a visible target needs a {called}") from None
