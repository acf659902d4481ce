"""What an answer gives for an object in a frame: a point, a box, a segmenter's prompt or a mask."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from trackscore.v1.tracks_pb2 import TrackFrame
from trackscore_server.arrays import Bools, Floats, Ints, floats, on_grid
from trackscore_server.metrics.overlaps import iou
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.rle import BadShape, Masks

Location = tuple[float, ...]
"""(x, y), or (x1, y1, x2, y2)."""
FARTHEST = 1_000_000_000
"""From the grid's origin, for the boxes that a benchmark does not clip."""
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
    """Whether the truth is a mask, and not a box."""

    @abstractmethod
    def read_truth(self, targets: Sequence[TrackFrame], limits: Limits, *, unclipped: bool) -> Any:
        """The visible targets' shapes, checked. Raises `BadShape`."""

    @abstractmethod
    def credit(self, shapes: Any, index: Ints, locations: Floats) -> Floats | Bools:
        """What each location, a column, earns on the shape at its `index`."""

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


def in_bounds(locations: Floats, *, unclipped: bool) -> Bools:
    """For each column. NaN never is."""
    return np.asarray((np.abs(locations) <= FARTHEST).all(axis=0)) if unclipped else on_grid(locations)


def require(targets: Sequence[TrackFrame], field: str, *, called: str) -> None:
    for index, target in enumerate(targets):
        if not target.HasField(field):
            raise BadShape(index, f"a visible target needs a {called}") from None


class Boxes(Geometry):
    """A box earns its intersection over union (IoU) with the true one."""

    noun, key, width, centre, needs_masks = "box", "bbox", 4, (250, 250, 750, 750), False

    def read_truth(self, targets: Sequence[TrackFrame], limits: Limits, *, unclipped: bool) -> Any:
        require(targets, "box", called="bbox")
        corners: list[float] = []
        for target in targets:
            box = target.box
            corners += box.x1, box.y1, box.x2, box.y2
        boxes = floats(corners, width=4)
        bounds = f"{FARTHEST:,} of the origin" if unclipped else "the grid, 0 to 1000"
        for wrong, fault in (
            (~in_bounds(boxes, unclipped=unclipped), f"is not within {bounds}"),
            ((boxes[:2] > boxes[2:]).any(axis=0), "is inverted; it must be [x1, y1, x2, y2]"),
        ):
            if wrong.any():
                index = int(wrong.argmax())
                raise BadShape(index, f"bbox {boxes[:, index].tolist()} {fault}")
        return boxes

    def credit(self, shapes: Any, index: Ints, locations: Floats) -> Floats | Bools:
        return iou(shapes.take(index, axis=1), locations)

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


class Points(Geometry):
    """A point earns 1 inside its object's mask, and 0 outside."""

    noun, key, width, centre, needs_masks = "point", "xy", 2, (500, 500), True

    def read_truth(self, targets: Sequence[TrackFrame], limits: Limits, *, unclipped: bool) -> Masks:
        return _read_masks(targets, limits)

    def credit(self, shapes: Masks, index: Ints, locations: Floats) -> Bools:
        return shapes.contain(index, locations[0], locations[1])

    def location_in(self, frame: TrackFrame) -> Location | None:
        return (frame.point.x, frame.point.y) if frame.HasField("point") else None


class BoxesRoundMasks(Boxes):
    """The truth is a mask, and a box earns its IoU with the tightest box round that."""

    needs_masks = True

    def __init__(self, noun: str, key: str) -> None:
        self.noun, self.key = noun, key

    def read_truth(self, targets: Sequence[TrackFrame], limits: Limits, *, unclipped: bool) -> Masks:
        return _read_masks(targets, limits)

    def credit(self, shapes: Masks, index: Ints, locations: Floats) -> Floats:
        return iou(shapes.boxes.take(index, axis=1), locations)


BOXES, POINTS = Boxes(), Points()
PROMPTS = BoxesRoundMasks("segmenter's prompt", "bbox")
"""The box is the location, and the entry carries the points: see prompts.py."""
MASKS = BoxesRoundMasks("mask", "mask")
"""The entry carries the mask, whose IoU `Entries.credit` pays. Its location is the box round it."""


def _read_masks(targets: Sequence[TrackFrame], limits: Limits) -> Masks:
    try:
        return Masks([target.mask for target in targets], limits)
    except BadShape:
        # A missing mask reads as an empty one, and deserves plainer words.
        require(targets, "mask", called="mask")
        raise
