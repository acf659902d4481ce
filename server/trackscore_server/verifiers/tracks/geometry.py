"""What an answer gives for an object in a frame: a point or a box."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from trackscore.v1.tracks_pb2 import TrackFrame
from trackscore_server.arrays import Bools, Floats, Ints, floats, on_grid
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.rle import BadShape, Masks

Location = tuple[float, ...]
"""(x, y), or (x1, y1, x2, y2)."""
Credit = Callable[[Ints, Floats], Floats | Bools]
"""Given n indices of true shapes and n locations as columns, what each location earns on its shape."""
_Value = TypeVar("_Value")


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


def swapped(place: Sequence[_Value]) -> list[_Value]:
    """A point or a box with y before x, or the other way round."""
    return [place[index ^ 1] for index in range(len(place))]


def require(targets: Sequence[TrackFrame], field: str, *, called: str) -> None:
    for index, target in enumerate(targets):
        if not target.HasField(field):
            raise BadShape(index, f"a visible target needs a {called}") from None


class Boxes(Geometry):
    """A box earns its intersection over union (IoU) with the true one."""

    noun, key, width, centre, needs_masks = "box", "bbox", 4, (250, 250, 750, 750), False

    def read_truth(self, targets: Sequence[TrackFrame], limits: Limits) -> Credit:
        require(targets, "box", called="bbox")
        corners: list[float] = []
        for target in targets:
            box = target.box
            corners += box.x1, box.y1, box.x2, box.y2
        boxes = floats(corners, width=4)
        for wrong, fault in (
            (~on_grid(boxes), "is not within the grid, 0 to 1000"),
            ((boxes[:2] > boxes[2:]).any(axis=0), "is inverted; it must be [x1, y1, x2, y2]"),
        ):
            if wrong.any():
                index = int(wrong.argmax())
                raise BadShape(index, f"bbox {boxes[:, index].tolist()} {fault}")
        return lambda index, predicted: iou(boxes.take(index, axis=1), predicted)

    def location_in(self, frame: TrackFrame) -> Location | None:
        box = frame.box
        return (box.x1, box.y1, box.x2, box.y2) if frame.HasField("box") else None

    def put_in_order(self, locations: Floats) -> tuple[Floats, Bools]:
        first, second = locations[:2], locations[2:]
        inverted = np.asarray((first > second).any(axis=0))
        return np.vstack([np.minimum(first, second), np.maximum(first, second)]), inverted

    def faults(self, locations: Floats) -> dict[str, Bools]:
        return {
            "is not x1 < x2": locations[0] >= locations[2],
            "is not y1 < y2": locations[1] >= locations[3],
        }


BOXES = Boxes()


def iou(a: Floats, b: Floats) -> Floats:
    """Of each pair of columns."""
    overlap = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    intersection = overlap[0] * overlap[1]
    union = _area(a) + _area(b) - intersection
    # The union is 0 when a true box has no area and a tiny predicted one underflows.
    ratio: Floats = intersection / np.where(union > 0, union, 1)
    return np.minimum(ratio, 1)


def _area(boxes: Floats) -> Floats:
    area: Floats = (boxes[2] - boxes[0]) * (boxes[3] - boxes[1])
    return area


class Points(Geometry):
    """A point earns 1 inside its object's mask, and 0 outside."""

    noun, key, width, centre, needs_masks = "point", "xy", 2, (500, 500), True

    def read_truth(self, targets: Sequence[TrackFrame], limits: Limits) -> Credit:
        try:
            masks = Masks([target.mask for target in targets], limits)
        except BadShape:
            # A missing mask reads as an empty one, and deserves plainer words.
            require(targets, "mask", called="mask")
            raise
        return lambda index, points: masks.contain(index, points[0], points[1])

    def location_in(self, frame: TrackFrame) -> Location | None:
        return (frame.point.x, frame.point.y) if frame.HasField("point") else None


POINTS = Points()
