"""Masks as SVG paths on the grid."""

import math

import numpy as np

from trackscore_server.verifiers.tracks.arrays import GRID, Bools, Ints
from trackscore_tools.rows.shapes import Shapes

# Grid units to a cell. A mask of noise has a huge outline, and is traced again with larger cells.
_CELLS = (2, 8, 25)
_MOST_CORNERS = 1500


def outline(shapes: Shapes, index: int) -> str:
    """To be filled by the even-odd rule. It shows where the scorer finds the mask; "" if it is empty."""
    if (bounds := shapes.bounds(index)) is None:
        return ""
    height, width = shapes.sizes[index]
    for cell in _CELLS:
        edges = [
            edge / extent * GRID / cell for edge, extent in zip(bounds, (width, height) * 2, strict=True)
        ]
        left, top, right, bottom = *map(math.floor, edges[:2]), *map(math.ceil, edges[2:])
        inside = shapes.sample(
            index, (np.arange(left, right) + 0.5) * cell, (np.arange(top, bottom) + 0.5) * cell
        )
        # A mask that slips between the cells' centres is shown by its bounds.
        corners = _corners(inside if inside.any() else ~inside)
        if len(corners) <= _MOST_CORNERS:
            break
    return _path((corners + np.array([left, top])) * cell)


def _corners(inside: Bools) -> Ints:
    """Each (x, y) where the outline turns, which an odd number of filled cells touch; sorted by y, then x."""
    padded = np.pad(inside, 1)
    return np.argwhere(padded[1:, 1:] ^ padded[1:, :-1] ^ padded[:-1, 1:] ^ padded[:-1, :-1])[:, ::-1]


def _path(corners: Ints) -> str:
    # Along any row or column, the first corner joins the second, the third the fourth, and so on.
    by_column = np.lexsort((corners[:, 1], corners[:, 0]))
    vertical = np.empty_like(by_column)
    vertical[by_column] = by_column[np.arange(len(corners)) ^ 1]
    points, above_or_below = corners.tolist(), vertical.tolist()
    parts, done = [], [False] * len(points)
    for start, (x, y) in enumerate(points):
        if done[start]:
            continue
        parts.append(f"M{x} {y}")
        here = start
        while not done[here]:
            beside = here ^ 1
            done[here] = done[beside] = True
            onward = above_or_below[beside]
            parts.append(f"h{points[beside][0] - points[here][0]}v{points[onward][1] - points[beside][1]}")
            here = onward
        parts.append("z")
    return "".join(parts)
