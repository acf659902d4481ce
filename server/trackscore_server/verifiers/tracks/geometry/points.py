"""A point earns 1 inside its object's mask, and 0 outside."""

from collections.abc import Sequence

from trackscore.v1.tracks_pb2 import TrackFrame
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.geometry import BadShape, Credit, Geometry, Location, require
from trackscore_server.verifiers.tracks.geometry.rle import Masks


class Points(Geometry):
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
