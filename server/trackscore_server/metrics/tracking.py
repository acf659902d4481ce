"""IDF1 and HOTA, the tracking field's own measures. They know nothing of rows or rewards.

IDF1: Ristani et al., "Performance Measures and a Data Set for Multi-Target, Multi-Camera Tracking" (2016).
HOTA: Luiten et al., "HOTA: A Higher Order Metric for Evaluating Multi-Object Tracking" (2021).
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy

from trackscore_server.arrays import Floats, Ints

_IDF1_THRESHOLD = 0.5
_HOTA_THRESHOLDS = np.arange(1, 20) / 20
# A similarity that equals a threshold but for rounding still passes it.
_ROUNDING = 1e-12
_PAIRS = 1 << 19


class Frame(NamedTuple):
    """One frame's detections. Objects and tracks are numbered from 0; none repeats where there are both."""

    objects: Ints
    tracks: Ints
    similarity: Floats | Callable[[Ints], Floats]
    """0 to 1, with shape (objects, tracks); or a function that gives the columns at some places."""


def _by_threshold() -> Floats:
    return np.zeros(len(_HOTA_THRESHOLDS))


@dataclass
class Counts:
    """Sums that add up over sequences, so that a total weighs each detection alike."""

    detections: int = 0
    """True and predicted ones together."""
    identified: int = 0
    matches: Floats = field(default_factory=_by_threshold)
    association: Floats = field(default_factory=_by_threshold)
    """The sum over matches of how well the two tracks agree."""

    def add(self, other: "Counts") -> None:
        self.detections += other.detections
        self.identified += other.identified
        self.matches += other.matches
        self.association += other.association

    @property
    def idf1(self) -> float | None:
        """None when there was nothing to find and nothing was claimed."""
        return 2 * self.identified / self.detections if self.detections else None

    @property
    def hota(self) -> float | None:
        if not self.detections:
            return None
        # Detection accuracy times association accuracy: the number of matches cancels out.
        return float(np.sqrt(self.association / (self.detections - self.matches)).mean())

    def figures(self) -> dict[str, float | None]:
        return {"IDF1": self.idf1, "HOTA": self.hota}


class _Part(NamedTuple):
    """The detections that one block of tracks has in one frame."""

    frame: int
    objects: Ints
    tracks: Ints
    similarity: Floats


class _Matching:
    """The best one-to-one matching of rows to columns, where the columns arrive some at a time.

    A column that the best matching leaves out is never needed later, so only the matched ones are kept.
    """

    def __init__(self) -> None:
        self.rows: Ints = np.zeros(0, np.int64)
        self.kept: list[Any] = []
        """The matched columns of each table that was offered. Column `i` goes with `rows[i]`."""

    def offer(self, gains: Floats, *others: Floats | Ints) -> None:
        """`others` have the same columns as `gains`, and come along with them."""
        tables = [gains, *others]
        if self.kept:
            tables = [np.hstack(pair) for pair in zip(self.kept, tables, strict=True)]
        self.rows, columns = scipy.optimize.linear_sum_assignment(tables[0], maximize=True)
        self.kept = [table[..., columns] for table in tables]

    def matched(self, table: int) -> Floats:
        return np.asarray(self.kept[table][self.rows, np.arange(len(self.rows))])


def measure(frames: Sequence[Frame]) -> Counts:
    """The counts of one sequence. Tracks are taken a block at a time, since a loop can write a million."""
    none = np.zeros(0, np.int64)
    object_lengths = np.bincount(np.concatenate([none, *(frame.objects for frame in frames)]))
    track_lengths = np.bincount(np.concatenate([none, *(frame.tracks for frame in frames)]))
    counts = Counts(detections=int(object_lengths.sum() + track_lengths.sum()))
    frames = [frame for frame in frames if len(frame.objects) and len(frame.tracks)]
    if not frames:
        return counts
    blocks = _blocks(track_lengths, len(object_lengths))
    only_parts = _parts(frames, blocks[0]) if len(blocks) == 1 else None

    # First, how much each object overlaps with all the tracks of each frame.
    totals = [np.zeros((len(frame.objects), 1)) for frame in frames]
    for block in blocks:
        for part in only_parts or _parts(frames, block):
            totals[part.frame] += part.similarity.sum(axis=1, keepdims=True)

    identities, matchings = _Matching(), defaultdict[int, _Matching](_Matching)
    for block in blocks:
        parts = only_parts or _parts(frames, block)
        lengths = object_lengths[:, None] + track_lengths[block]
        agreements, overlap = np.zeros(lengths.shape), np.zeros(lengths.shape)
        for frame, objects, tracks, similarity in parts:
            pairs = objects[:, None], tracks - block.start
            agreements[pairs] += similarity >= _IDF1_THRESHOLD
            rivals = similarity.sum(axis=0) + totals[frame] - similarity
            overlap[pairs] += similarity / np.maximum(rivals, _ROUNDING)
        identities.offer(agreements)
        # In each frame, HOTA prefers the pairs that go together over the whole sequence.
        alignment = overlap / np.maximum(lengths - overlap, _ROUNDING)
        for frame, objects, tracks, similarity in parts:
            gains = alignment[objects[:, None], tracks - block.start] * similarity
            matchings[frame].offer(gains, similarity, tracks)
    counts.identified = int(identities.matched(0).sum())
    if not matchings:
        return counts

    matched = [frames[f].objects[m.rows] * len(track_lengths) + m.kept[2] for f, m in matchings.items()]
    closeness = np.concatenate([matching.matched(1) for matching in matchings.values()])
    distinct, which = np.unique(np.concatenate(matched), return_inverse=True)
    together = np.zeros((len(distinct), len(_HOTA_THRESHOLDS)))
    np.add.at(together, which, closeness[:, None] >= _HOTA_THRESHOLDS - _ROUNDING)
    pair_lengths = (
        object_lengths[distinct // len(track_lengths)] + track_lengths[distinct % len(track_lengths)]
    )
    counts.matches = together.sum(axis=0)
    counts.association = (together**2 / (pair_lengths[:, None] - together)).sum(axis=0)
    return counts


def _blocks(track_lengths: Ints, object_count: int) -> list[slice]:
    """Runs of tracks, each with about `_PAIRS` pairs of a detection and an object."""
    numbers = np.maximum(track_lengths, 1).cumsum() * object_count // _PAIRS
    starts = np.unique(numbers, return_index=True)[1].tolist()
    return [slice(start, stop) for start, stop in pairwise([*starts, len(track_lengths)])]


def _parts(frames: Sequence[Frame], block: slice) -> list[_Part]:
    """Those in which something overlaps."""
    parts = []
    for index, (objects, tracks, similarity) in enumerate(frames):
        columns = ((tracks >= block.start) & (tracks < block.stop)).nonzero()[0]
        if len(columns):
            values = similarity(columns) if callable(similarity) else similarity[:, columns]
            if values.any():
                parts.append(_Part(index, objects, tracks[columns], values))
    return parts
