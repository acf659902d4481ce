"""A box earns its intersection over union (IoU) with the true one."""

from collections.abc import Sequence

import numpy as np

from trackscore.v1.tracks_pb2 import TrackFrame
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.arrays import Bools, Floats, floats, on_grid
from trackscore_server.verifiers.tracks.geometry import BadShape, Credit, Geometry, Location, require


class Boxes(Geometry):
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
