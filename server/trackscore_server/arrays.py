"""Array types, quick ways into arrays, and the grid that all coordinates lie on."""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

GRID = 1000.0
GRID_SIZE = (GRID, GRID)
NONE = -1
"""The index of nothing. As an index it picks an array's last item, so tables end with a spare one for it."""


def integers(values: Sequence[int]) -> Ints:
    """Read-only. `struct` converts a list several times faster than numpy does."""
    return np.frombuffer(struct.pack(f"{len(values)}q", *values), np.int64)


def floats(values: Sequence[float], *, width: int) -> Floats:
    """Points or boxes given one after another, as columns: shape (width, count)."""
    return np.frombuffer(struct.pack(f"{len(values)}d", *values)).reshape(-1, width).T.copy()


def on_grid(coordinates: Floats) -> Bools:
    """For each column, whether all its numbers lie within the grid. NaN does not."""
    return np.asarray(((coordinates >= 0) & (coordinates <= GRID)).all(axis=0))


def pixel(coordinate: Floats, extent: Ints | int) -> Ints:
    """The pixel column or row under a grid coordinate. The order of operations is part of the rule."""
    scaled = coordinate / GRID
    scaled *= extent
    pixels = scaled.astype(np.int64)
    return np.minimum(pixels, extent - 1, out=pixels)


def position(sorted_values: Ints, values: Ints) -> Ints:
    """Where each value stands in `sorted_values`, or `NONE`."""
    if not len(sorted_values):
        return np.full(len(values), NONE)
    index = sorted_values.searchsorted(values)
    return np.where(sorted_values.take(index, mode="clip") == values, index, NONE)


def stretches(starts: Ints, lengths: Ints) -> Ints:
    """Ranges of integers, end to end.

    >>> stretches(np.array([5, 0]), np.array([2, 3])).tolist()
    [5, 6, 0, 1, 2]
    """
    numbers: Ints = (starts - (lengths.cumsum() - lengths)).repeat(lengths)
    numbers += np.arange(len(numbers))
    return numbers
