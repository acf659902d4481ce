"""Which predicted detections overlap which true ones, and the best pairing of them in each frame.

A *detection* is one object in one frame. Few pairs overlap at all, so only those are kept, for all the frames
of a sequence in one set of arrays.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from trackscore_server.arrays import Bools, Floats, Ints, stretches
from trackscore_server.metrics.tallies import CannotMeasure

_PAIRS_AT_ONCE = 1 << 16
# A policy that loops can put a hundred thousand boxes on one spot. These two bound the memory for that.
_MOST_PAIRS, _PAIRS_FOR_EACH_TRUTH = 1 << 22, 64
_MOST_CELLS = 1 << 24
_TOO_MANY = "an answer has too many overlapping detections to pair them"


def iou(a: Floats, b: Floats) -> Floats:
    """The intersection over union of each pair of columns, which are (x1, y1, x2, y2)."""
    overlap = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    intersection = overlap[0] * overlap[1]
    union = _area(a) + _area(b) - intersection
    # The union is 0 when a true box has no area and a tiny predicted one underflows.
    ratio: Floats = intersection / np.where(union > 0, union, 1)
    return np.minimum(ratio, 1)


def _area(boxes: Floats) -> Floats:
    area: Floats = (boxes[2] - boxes[0]) * (boxes[3] - boxes[1])
    return area


class Detections(NamedTuple):
    """In order of their frames. Ids count from 0, and none repeats within a frame."""

    frames: Ints
    ids: Ints


class FramePairs(NamedTuple):
    """The pairs of one frame, as places in its table of true by predicted detections."""

    pairs: slice
    rows: Ints
    columns: Ints
    shape: tuple[int, int]

    def best(self, gains: Floats) -> Bools:
        return best_pairs(self.rows, self.columns, gains, self.shape)


def best_pairs(rows: Ints, columns: Ints, gains: Floats, shape: tuple[int, int]) -> Bools:
    """Which pairs the one-to-one pairing with the greatest gain has. Raises `CannotMeasure`."""
    if shape[0] * shape[1] > _MOST_CELLS:
        raise CannotMeasure(_TOO_MANY)
    table, partners = np.zeros(shape), np.full(shape[0], -1)
    table[rows, columns] = gains
    chosen_rows, chosen_columns = scipy.optimize.linear_sum_assignment(table, maximize=True)
    partners[chosen_rows] = chosen_columns
    chosen: Bools = partners[rows] == columns
    return chosen


@dataclass(frozen=True)
class Overlaps:
    """The pairs of a true and a predicted detection that share a frame, and have a similarity above 0."""

    truth: Detections
    predicted: Detections
    true_index: Ints
    """For each pair, its place in `truth`. They are in this order."""
    predicted_index: Ints
    similarity: Floats

    def only(self, pairs: Bools) -> "Overlaps":
        return replace(
            self,
            true_index=self.true_index[pairs],
            predicted_index=self.predicted_index[pairs],
            similarity=self.similarity[pairs],
        )

    def among(self, *, truth: Bools, predicted: Bools) -> "Overlaps":
        """As if only these detections had been there."""
        kept = self.only(truth[self.true_index] & predicted[self.predicted_index])
        return Overlaps(
            Detections(*(column[truth] for column in self.truth)),
            Detections(*(column[predicted] for column in self.predicted)),
            (truth.cumsum() - 1)[kept.true_index],
            (predicted.cumsum() - 1)[kept.predicted_index],
            kept.similarity,
        )

    def in_frames(self, frames: Ints) -> Iterator[FramePairs]:
        pair_frames = self.truth.frames[self.true_index]
        rows = self.true_index - self.truth.frames.searchsorted(pair_frames)
        columns = self.predicted_index - self.predicted.frames.searchsorted(pair_frames)
        starts, stops, *shapes = (
            numbers.tolist()
            for numbers in (
                pair_frames.searchsorted(frames),
                pair_frames.searchsorted(frames, "right"),
                *(_count(side.frames, frames) for side in (self.truth, self.predicted)),
            )
        )
        for start, stop, height, width in zip(starts, stops, *shapes, strict=True):
            yield FramePairs(slice(start, stop), rows[start:stop], columns[start:stop], (height, width))

    def contested_frames(self) -> Ints:
        """Those in which some detection overlaps several. In the others there is nothing to choose."""
        has_rivals = np.bincount(self.true_index)[self.true_index] > 1
        has_rivals |= np.bincount(self.predicted_index)[self.predicted_index] > 1
        return np.unique(self.truth.frames[self.true_index[has_rivals]])

    def paired(self, gains: Floats) -> "Overlaps":
        """One to one in each frame, for the greatest sum of `gains`. Raises `CannotMeasure`."""
        chosen = np.ones(len(gains), bool)
        for frame in self.in_frames(self.contested_frames()):
            chosen[frame.pairs] = frame.best(gains[frame.pairs])
        return self.only(chosen)


def find_overlaps(
    *, truth: Detections, predicted: Detections, similarity: Callable[[Ints, Ints], Floats | Bools]
) -> Overlaps:
    """`similarity` takes places in `truth` and in `predicted`, and gives 0 to 1. Raises `CannotMeasure`."""
    firsts, counts = predicted.frames.searchsorted(truth.frames), _count(predicted.frames, truth.frames)
    cuts = np.unique(counts.cumsum() // _PAIRS_AT_ONCE, return_index=True)[1].tolist()
    parts = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    room = _MOST_PAIRS + _PAIRS_FOR_EACH_TRUTH * len(counts)
    for start, stop in pairwise([*cuts, len(counts)]):
        rows = np.arange(start, stop).repeat(counts[start:stop])
        columns = stretches(firsts[start:stop], counts[start:stop])
        values = similarity(rows, columns)
        kept = values.nonzero()[0]
        parts.append((rows[kept], columns[kept], values[kept].astype(np.float64)))
        if (room := room - len(kept)) < 0:
            raise CannotMeasure(_TOO_MANY)
    return Overlaps(truth, predicted, *map(np.concatenate, zip(*parts, strict=True)))


def _count(sorted_values: Ints, values: Ints) -> Ints:
    return sorted_values.searchsorted(values, "right") - sorted_values.searchsorted(values)
