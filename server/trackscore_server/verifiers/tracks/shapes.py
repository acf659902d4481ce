"""Where a mask lies: its bounds, a grid point inside it, and its outline."""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.arrays import GRID, Bools, Floats, Ints, pixel
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.rle import Masks

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""
Point = tuple[int, int]

_GRID_LINES = np.arange(GRID + 1)
# Points along each side of a mask's bounds in the first search for a point inside it.
_COARSE = 32
# Grid units to a cell. A mask of noise has a huge outline, and is traced again with larger cells.
_CELLS = (2, 8, 25)
_MOST_CORNERS = 1500


class Shapes(Masks):
    """Validated masks, asked by their index. Raises `BadShape`.

    >>> shapes = Shapes([Mask(height=10, width=10, runs=[0, 50, 50])], Limits())
    >>> shapes.bounds(0), shapes.holds(0, shapes.inner_point(0))
    ((0, 0, 5, 10), True)
    """

    def __init__(self, masks: Sequence[Mask], limits: Limits) -> None:
        super().__init__(masks, limits)
        self.sizes = [(mask.height, mask.width) for mask in masks]

    def bounds(self, index: int) -> tuple[int, int, int, int] | None:
        """The tightest box in pixels, whose right and bottom lie just outside; None for an empty mask."""
        left, top, right, bottom = self.pixel_boxes[:, index].tolist()
        return (left, top, right, bottom) if right else None

    def holds(self, index: int, point: Sequence[float]) -> bool:
        """`point` must be on the grid."""
        return bool(self.sample(index, np.array([point[0]], float), np.array([point[1]], float))[0, 0])

    def sample(self, index: int, xs: Floats, ys: Floats) -> Bools:
        """Whether the mask holds each crossing of these grid lines: shape (len(ys), len(xs))."""
        inside = self.contain(np.full(len(xs) * len(ys), index), xs.repeat(len(ys)), np.tile(ys, len(xs)))
        return inside.reshape(len(xs), len(ys)).T

    def inner_point(self, index: int, *, avoiding: Sequence[int] = ()) -> Point | None:
        """An integer grid point deep inside the mask and outside those to avoid; None if there is none.

        Neither the centroid nor the centre of the bounds would do: both often lie outside the mask.
        """
        if (bounds := self.bounds(index)) is None:
            return None
        height, width = self.sizes[index]
        all_xs = _GRID_LINES[slice(*pixel(_GRID_LINES, width).searchsorted(bounds[0::2]))]
        all_ys = _GRID_LINES[slice(*pixel(_GRID_LINES, height).searchsorted(bounds[1::2]))]
        coarse = (math.ceil(len(all_xs) / _COARSE) or 1, math.ceil(len(all_ys) / _COARSE) or 1)
        for x_step, y_step in dict.fromkeys([coarse, (1, 1)]):
            xs, ys = all_xs[x_step // 2 :: x_step], all_ys[y_step // 2 :: y_step]
            inside = self.sample(index, xs, ys)
            for other in avoiding:
                inside &= ~self.sample(other, xs, ys)
            if inside.any():
                spacing = y_step * height, x_step * width
                depth = scipy.ndimage.distance_transform_edt(np.pad(inside, 1), sampling=spacing)
                deepest = np.argwhere(depth[1:-1, 1:-1] == depth.max())
                row, column = deepest[len(deepest) // 2]
                return int(xs[column]), int(ys[row])
        return None

    def outline(self, index: int) -> str:
        """An SVG path on the grid, to be filled by the even-odd rule. It is "" for an empty mask."""
        if (bounds := self.bounds(index)) is None:
            return ""
        height, width = self.sizes[index]
        for cell in _CELLS:
            edges = [
                edge / extent * GRID / cell for edge, extent in zip(bounds, (width, height) * 2, strict=True)
            ]
            left, top, right, bottom = *map(math.floor, edges[:2]), *map(math.ceil, edges[2:])
            inside = self.sample(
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
