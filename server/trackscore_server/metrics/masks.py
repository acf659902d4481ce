"""DAVIS's measures of masks, J and F, worked out on their runs with no bitmap.

J is the masks' IoU. F is the harmonic mean of the shares of each one's boundary that lie near the other's.
See Perazzi et al., "A Benchmark Dataset and Evaluation Methodology for Video Object Segmentation" (2016).
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trackscore_server.arrays import Floats, Ints, stretches

_TOLERANCE = 0.008
"""How near two boundaries must be, as a share of the picture's diagonal."""
# A mask of stripes is all boundary, so only so many pixels' worth of masks are worked on at once.
_PIXELS_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class Runs:
    """The foreground of some masks, as stretches of pixels that are counted down each mask's columns.

    Masks are asked for by their index, and `NONE` is an empty one.
    """

    starts: Ints
    stops: Ints
    """Each is past its start. Within a mask, the stretches are in order and do not overlap."""
    counts: Ints
    """How many stretches each mask has, and a spare 0."""

    @cached_property
    def firsts(self) -> Ints:
        firsts: Ints = self.counts.cumsum() - self.counts
        return firsts

    @cached_property
    def areas(self) -> Ints:
        """In pixels."""
        totals = np.concatenate([[0], (self.stops - self.starts).cumsum()])
        areas: Ints = totals[self.firsts + self.counts] - totals[self.firsts]
        return areas

    def of(self, masks: Ints) -> tuple[Ints, Ints, Ints]:
        """For each stretch of these masks: its mask's place among them, its start and its stop."""
        chosen = stretches(self.firsts[masks], self.counts[masks])
        return np.arange(len(masks)).repeat(self.counts[masks]), self.starts[chosen], self.stops[chosen]

    def bounds(self, heights: Ints) -> Ints:
        """Columns of left, top, right and bottom in pixels, the last two just outside. 0 for an empty one."""
        bounds, filled = np.zeros((4, len(heights)), np.int64), self.counts.nonzero()[0]
        if len(filled):
            firsts, height = self.firsts[filled], heights.repeat(self.counts[:-1])
            columns, tops = np.divmod(self.starts, height)
            bottoms = np.maximum.reduceat(tops + (self.stops - self.starts), firsts)
            # A stretch that goes on in the next column touches both the bottom and the top.
            wraps = bottoms > heights[filled]
            bounds[0, filled] = columns[firsts]
            bounds[1, filled] = np.minimum.reduceat(tops, firsts) * ~wraps
            bounds[2, filled] = (self.stops[firsts + self.counts[filled] - 1] - 1) // heights[filled] + 1
            bounds[3, filled] = np.minimum(bottoms, heights[filled])
        return bounds


@dataclass(frozen=True)
class MaskPairs:
    """True and predicted masks of one size, of which each pair is to be compared."""

    truth: Runs
    true_masks: Ints
    predicted: Runs
    predicted_masks: Ints
    size: tuple[int, int]
    """Height and width."""

    def j(self) -> Floats:
        """1 where both are empty."""
        count, pixels = len(self.true_masks), math.prod(self.size)
        pairs, starts, stops = self.truth.of(self.true_masks)
        # With the pairs laid end to end, this is the true foreground before any pixel.
        starts, lengths = np.append(0, starts + pairs * pixels), np.append(0, stops - starts)
        before = lengths.cumsum() - lengths

        def foreground(places: Ints) -> Ints:
            run = starts.searchsorted(places, "right") - 1
            pixels: Ints = before[run] + np.minimum(places - starts[run], lengths[run])
            return pixels

        pairs, firsts, lasts = self.predicted.of(self.predicted_masks)
        shared = np.bincount(
            pairs, foreground(lasts + pairs * pixels) - foreground(firsts + pairs * pixels), count
        )
        either = self.truth.areas[self.true_masks] + self.predicted.areas[self.predicted_masks] - shared
        return np.where(either > 0, shared / np.maximum(either, 1), 1.0)

    def f(self) -> Floats:
        """1 where neither has a boundary, and 0 where only one has."""
        step = max(_PIXELS_AT_ONCE // math.prod(self.size), 1)
        parts = (self._f(slice(start, start + step)) for start in range(0, len(self.true_masks), step))
        return np.concatenate([np.zeros(0), *parts])

    def _f(self, pairs: slice) -> Floats:
        canvas, count = _Canvas(*self.size), len(self.true_masks[pairs])
        true = canvas.boundary(*self.truth.of(self.true_masks[pairs]))
        said = canvas.boundary(*self.predicted.of(self.predicted_masks[pairs]))
        true_lengths, said_lengths = canvas.by_mask(true, count), canvas.by_mask(said, count)
        recall = 1 - canvas.by_mask(canvas.far_from(said, true), count) / np.maximum(true_lengths, 1)
        precision = 1 - canvas.by_mask(canvas.far_from(true, said), count) / np.maximum(said_lengths, 1)
        total = precision + recall
        return 2 * precision * recall / np.where(total > 0, total, 1)


class _Canvas:
    """Numbers the pixels of several masks down their columns, with margins that no reach can cross."""

    def __init__(self, height: int, width: int) -> None:
        self._height, self._width = height, width
        self._reach = math.ceil(_TOLERANCE * math.hypot(height, width))
        self._column = height + self._reach + 2
        self._mask = (width + self._reach + 2) * self._column

    def boundary(self, masks: Ints, starts: Ints, stops: Ints) -> Ints:
        """In order, the pixels that differ from their right, lower or lower-right neighbour."""
        height, column = self._height, self._column
        # Cut the stretches at the ends of the columns.
        lefts = starts // height
        pieces = (stops - 1) // height - lefts + 1
        xs, whole = stretches(lefts, pieces), np.arange(len(starts)).repeat(pieces)
        tops = np.maximum(starts[whole] - xs * height, 0)
        bottoms = np.minimum(stops[whole] - xs * height, height)
        # The last row looks only right and the last column only down, as if each had a copy beyond it.
        origins = masks[whole] * self._mask + xs * column
        opens, closes = origins + tops, origins + bottoms + (bottoms == height)
        is_last = xs == self._width - 1
        opens, closes = (np.append(ends, ends[is_last] + column) for ends in (opens, closes))

        # Count the foreground among each pixel and its three neighbours. An odd event opens a stretch.
        shifts = 2 * np.array([[0], [1], [column], [column + 1]])
        events = np.sort(np.append(2 * opens + 1, 2 * closes) - shifts, axis=None)
        places, filled = events >> 1, (2 * (events & 1) - 1).cumsum()[:-1]
        lengths = np.diff(places)
        mixed = ((filled > 0) & (filled < 4) & (lengths > 0)).nonzero()[0]
        pixels = stretches(places[mixed], lengths[mixed])
        return pixels[(pixels % column < height) & (pixels % self._mask < self._width * column)]

    def far_from(self, others: Ints, pixels: Ints) -> Ints:
        """The `pixels` that have none of the `others` within reach. Most drop out at the first try."""
        others = np.append(others, np.iinfo(np.int64).max)
        for across in sorted(range(-self._reach, self._reach + 1), key=abs):
            down = math.isqrt(self._reach**2 - across**2)
            highest = pixels + (across * self._column - down)
            pixels = pixels[others[others.searchsorted(highest)] > highest + 2 * down]
        return pixels

    def by_mask(self, pixels: Ints, count: int) -> Ints:
        return np.diff(pixels.searchsorted(np.arange(count + 1) * self._mask))


def j_and_f_sums(pairs: MaskPairs, *, objects: Ints) -> Floats:
    """The number of objects, and the sums of their mean J and F. `objects` has each pair's, from 0."""
    frames = np.bincount(objects)
    means = (
        np.bincount(objects, values)[frames > 0] / frames[frames > 0] for values in (pairs.j(), pairs.f())
    )
    return np.array([np.count_nonzero(frames), *(mean.sum() for mean in means)])


def j_and_f_figures(sums: Floats) -> dict[str, Floats]:
    """Each object counts alike."""
    j, f = sums[..., 1] / sums[..., 0], sums[..., 2] / sums[..., 0]
    return {"j": j, "f": f, "j&f": (j + f) / 2}
