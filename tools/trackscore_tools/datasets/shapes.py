"""Boxes and masks as users make them: each becomes a `Detection`, or an error that says what is wrong."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco

from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import Detection, Size

TOO_SMALL = "the mask is so small that no point of the 0 to 1000 grid falls on it"
# Tools and detectors overshoot an edge a little. A box that goes further is in other units, or other pixels.
_OVERSHOOT_PIXELS, _OVERSHOOT_SHARE = 1, 0.02


def corner_box(corners: Sequence[float], size: Size) -> Detection:
    """From `x1, y1, x2, y2` in pixels. Raises `ValueError`."""
    left, top, right, bottom = corners
    _check_units(corners)
    if right <= left or bottom <= top:
        could_be_sides = min(right, bottom) > 0 and _fits((left, top, left + right, top + bottom), size)
        raise ValueError(
            f"the box {_written(corners)} is not x1, y1, x2, y2 with x1 < x2 and y1 < y2"
            + "; it may be left, top, width and height" * could_be_sides
        )
    return _inside(corners, size, _written(corners), "")


def sided_box(numbers: Sequence[float], size: Size) -> Detection | None:
    """From left, top, width and height in pixels. None if it has no area. Raises `ValueError`."""
    left, top, width, height = numbers
    if min(width, height) < 0:
        raise ValueError(f"the box {_written(numbers)} is not left, top, width and height")
    if not (width and height):
        return None
    _check_units(numbers)
    could_be_corners = left < width and top < height and _fits(numbers, size)
    hint = "; it may be x1, y1, x2, y2, where left, top, width and height are due" * could_be_corners
    return _inside((left, top, left + width, top + height), size, _written(numbers), hint)


def array_mask(array: Any, size: Size) -> Detection | None:
    """From a two-dimensional numpy array. None if it is empty. Raises `ValueError`."""
    if array.shape != size:
        raise ValueError(
            f"the mask is {array.shape[1]} x {array.shape[0]}, and the picture {size[1]} x {size[0]}"
            + "; a mask's shape is (height, width), and a size (width, height)" * (array.shape == size[::-1])
        )
    inside = array != 0
    # Probabilities, logits and maps of several objects' ids all have more than one value.
    if array.dtype != bool and inside.any() and not 0 < array[inside].min() == array[inside].max():
        raise ValueError(
            f"the mask has values from {array.min():g} to {array.max():g}, and not just 0 and one other: "
            "give it as `mask > threshold`, or as `labels == id`"
        )
    return one_mask(coco.encode(np.asfortranarray(inside, np.uint8)), size)


def one_mask(mask: Any, size: Size) -> Detection | None:
    """From COCO's RLE or polygons. None if it is empty. Raises `ValueError`."""
    return read.mask_detections({0: mask}, size, owner=None).get(0)


def _check_units(numbers: Sequence[float]) -> None:
    if not all(map(math.isfinite, numbers)):
        raise ValueError(f"the box {_written(numbers)} is not four finite numbers")
    is_within_1 = min(numbers) >= -_OVERSHOOT_SHARE and max(numbers) <= 1 + _OVERSHOOT_SHARE
    if is_within_1 and any(number % 1 for number in numbers):
        raise ValueError(f"the box {_written(numbers)} is in fractions of the picture, and not in pixels")


def _fits(corners: Sequence[float], size: Size) -> bool:
    return all(
        -(slack := max(_OVERSHOOT_PIXELS, _OVERSHOOT_SHARE * side)) <= edge <= side + slack
        for edge, side in zip(corners, size[::-1] * 2, strict=True)
    )


def _inside(corners: Sequence[float], size: Size, written: str, hint: str) -> Detection:
    left, top, right, bottom = corners
    if _fits(corners, size) and (seen := read.box_detection(left, top, right - left, bottom - top, size)):
        return seen
    raise ValueError(f"the box {written} reaches outside its picture of {size[1]} x {size[0]}{hint}")


def _written(numbers: Sequence[float]) -> str:
    return f"[{', '.join(f'{number:g}' for number in numbers)}]"
