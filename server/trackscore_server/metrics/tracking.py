"""IDF1 and HOTA, the tracking field's own measures. They know nothing of rows or rewards.

IDF1: Ristani et al., "Performance Measures and a Data Set for Multi-Target, Multi-Camera Tracking" (2016).
HOTA: Luiten et al., "HOTA: A Higher Order Metric for Evaluating Multi-Object Tracking" (2021).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from trackscore_server.metrics.arrays import Floats, Ints

_IDF1_THRESHOLD = 0.5
_HOTA_THRESHOLDS = np.arange(1, 20) / 20
# A similarity that equals a threshold but for rounding still passes it.
_ROUNDING = 1e-12


class Frame(NamedTuple):
    """One frame's detections. Objects and tracks are numbered from 0; none repeats where there are both."""

    objects: Ints
    tracks: Ints
    similarity: Floats
    """0 to 1, with shape (objects, tracks)."""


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


def measure(frames: Sequence[Frame]) -> Counts:
    none = np.zeros(0, np.int64)
    object_lengths = np.bincount(np.concatenate([none, *(frame.objects for frame in frames)]))
    track_lengths = np.bincount(np.concatenate([none, *(frame.tracks for frame in frames)]))
    counts = Counts(detections=int(object_lengths.sum() + track_lengths.sum()))
    frames = [frame for frame in frames if frame.similarity.any()]
    if not frames:
        return counts

    lengths = object_lengths[:, None] + track_lengths
    agreements, overlap = np.zeros(lengths.shape), np.zeros(lengths.shape)
    for objects, tracks, similarity in frames:
        pairs = objects[:, None], tracks
        agreements[pairs] += similarity >= _IDF1_THRESHOLD
        rivals = similarity.sum(axis=0) + similarity.sum(axis=1, keepdims=True) - similarity
        overlap[pairs] += similarity / np.maximum(rivals, _ROUNDING)
    counts.identified = int(agreements[linear_sum_assignment(agreements, maximize=True)].sum())

    # In each frame, HOTA prefers the pairs that go together over the whole sequence.
    alignment = overlap / np.maximum(lengths - overlap, _ROUNDING)
    matched, closeness = [], []
    for objects, tracks, similarity in frames:
        rows, columns = linear_sum_assignment(-alignment[objects[:, None], tracks] * similarity)
        matched.append(objects[rows] * lengths.shape[1] + tracks[columns])
        closeness.append(similarity[rows, columns])
    distinct, which = np.unique(np.concatenate(matched), return_inverse=True)
    together = np.zeros((len(distinct), len(_HOTA_THRESHOLDS)))
    np.add.at(together, which, np.concatenate(closeness)[:, None] >= _HOTA_THRESHOLDS - _ROUNDING)
    counts.matches = together.sum(axis=0)
    counts.association = (together**2 / (lengths.ravel()[distinct, None] - together)).sum(axis=0)
    return counts
