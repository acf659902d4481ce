"""One <track> of a CVAT export: its boxes, polygons or masks, and the frames on which it is absent."""

import math
from xml.etree.ElementTree import Element

import numpy as np

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets import shapes
from trackscore_tools.datasets.annotations import Detection, ObjectTrack, Size
from trackscore_tools.datasets.context import ReadContext


def whole_number(text: object, name: str) -> int:
    return values.as_integer(read.as_finite(text, name), name)


def read_track(element: Element, frames: range, size: Size, where: str, context: ReadContext) -> ObjectTrack:
    """`frames` are numbered as in the file. A shape that is corrupt is named, and its frame left unknown."""
    track = ObjectTrack(element.get("id", ""))
    is_there: dict[int, bool] = {}
    for shape in element:
        if shape.tag == "attribute":
            continue
        with context.skipping(
            f"{where}, track {track.name} ({element.get('label')}), frame {shape.get('frame')}"
        ):
            frame = whole_number(shape.get("frame"), "frame")
            # A shape that is outside still has corners. One that is only occluded can be seen in part.
            is_outside = whole_number(shape.get("outside", 0), "outside") != 0
            if frame not in frames:
                # CVAT closes a track with an outside shape, which may come after the last frame.
                if is_outside:
                    continue
                raise ValueError(f"the frames are {frames[0]} to {frames[-1]}, in steps of {frames.step}")
            index = frames.index(frame)
            is_there[index] = is_there.get(index, False) or not is_outside
            if not is_outside and (seen := _detection(shape, size, context)):
                track.detections[index] = seen

    # An export has a shape on every frame until the track goes outside. So a gap, such as a deleted frame
    # leaves, says nothing of where the object is.
    starts = sorted(is_there)
    for start, end in zip(starts, [*starts[1:], len(frames)], strict=False):
        if is_there[start]:
            track.unknown.update(index for index in range(start, end) if index not in track.detections)
    if len(frames) > 1 and len(track.detections) == 1 and not track.unknown:
        # The same object may be another lone shape on the next frame, so it has no identity to find.
        context.leave_out("shapes that were drawn on one frame, and not as a track")
        track.unknown, track.detections = set(track.detections), {}
    return track


def _detection(shape: Element, size: Size, context: ReadContext) -> Detection | None:
    def numbers(*names: str) -> list[float]:
        return [read.as_finite(shape.get(name), name) for name in names]

    turn = math.radians(read.as_finite(shape.get("rotation", 0), "rotation"))
    if shape.tag == "box":
        left, top, right, bottom = corners = numbers("xtl", "ytl", "xbr", "ybr")
        if left == right or top == bottom:
            context.leave_out("boxes with no area")
            return None
        if not turn:
            return shapes.corner_box(corners, size)
        # The tightest upright box round the turned one, whose corners may leave the picture.
        cos, sin, width, height = abs(math.cos(turn)), abs(math.sin(turn)), right - left, bottom - top
        width, height = width * cos + height * sin, width * sin + height * cos
        return read.box_detection(
            (left + right - width) / 2, (top + bottom - height) / 2, width, height, size
        )
    if shape.tag == "polygon":
        points = shape.get("points", "").replace(";", ",").split(",")
        return shapes.one_mask([read.as_finite(number, "points") for number in points], size)
    if shape.tag == "ellipse":
        (x, y, across, down), angles = numbers("cx", "cy", "rx", "ry"), np.linspace(0, math.tau, 128)
        rim = complex(x, y) + (across * np.cos(angles) + 1j * down * np.sin(angles)) * np.exp(1j * turn)
        return shapes.one_mask(np.column_stack([rim.real, rim.imag]).ravel().tolist(), size)
    if shape.tag == "mask":
        return _mask(shape, size)
    context.leave_out(f"shapes of the kind {shape.tag}, which is no box, ellipse, polygon or mask")
    return None


def _mask(shape: Element, size: Size) -> Detection | None:
    """Its runs go by rows, within its own box, and the first is background."""
    left, top, width, height = (whole_number(shape.get(k), k) for k in ("left", "top", "width", "height"))
    if not (0 <= left < left + width <= size[1] and 0 <= top < top + height <= size[0]):
        raise ValueError(
            f"the mask of {width} x {height} at ({left}, {top}) reaches outside its picture "
            f"of {size[1]} x {size[0]}"
        )
    runs = [whole_number(run, "rle") for run in shape.get("rle", "").split(",")]
    if min(runs) < 0 or sum(runs) != width * height:
        raise ValueError(f"the mask's rle covers {sum(runs)} pixels, and not its {width} x {height}")
    bitmap = np.zeros(size, bool)
    bitmap[top : top + height, left : left + width] = np.repeat(np.arange(len(runs)) % 2, runs).reshape(
        height, width
    )
    return shapes.array_mask(bitmap, size)
