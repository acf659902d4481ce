"""DAVIS's J and F on bitmaps, plainly from their definition: the yardstick for speed and values."""

import math
from typing import Any

import cv2
import numpy as np

from trackscore_server.arrays import Bools


def j_and_f(true: Bools, predicted: Bools) -> tuple[float, float]:
    either = np.count_nonzero(true | predicted)
    j = np.count_nonzero(true & predicted) / either if either else 1.0

    radius = math.ceil(0.008 * math.hypot(*true.shape))
    offsets = np.arange(-radius, radius + 1)
    disk = (offsets[:, None] ** 2 + offsets**2 <= radius**2).astype(np.uint8)
    edges = _boundary(true), _boundary(predicted)
    if not (edges[0].any() and edges[1].any()):
        return j, float(edges[0].any() == edges[1].any())
    recall, precision = (
        np.count_nonzero(own & cv2.dilate(other.view(np.uint8), disk).view(bool)) / np.count_nonzero(own)
        for own, other in (edges, edges[::-1])
    )
    return j, 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _boundary(mask: Bools) -> Any:
    edge = np.zeros(mask.shape, bool)
    edge[:, :-1] |= mask[:, :-1] != mask[:, 1:]
    edge[:-1] |= mask[:-1] != mask[1:]
    edge[:-1, :-1] |= mask[:-1, :-1] != mask[1:, 1:]
    return edge
