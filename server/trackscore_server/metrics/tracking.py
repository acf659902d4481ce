"""HOTA, MOTA and IDF1, the measures of multi-object tracking, as TrackEval computes and pools them.

HOTA: Luiten et al., "HOTA: A Higher Order Metric for Evaluating Multi-Object Tracking" (2021).
MOTA: Bernardin and Stiefelhagen, "Evaluating Multiple Object Tracking Performance" (2008).
IDF1: Ristani et al., "Performance Measures and a Data Set for Multi-Target, Multi-Camera Tracking" (2016).

Each sequence gives sums, which add up over sequences, so that a total weighs every detection alike.
"""

from dataclasses import dataclass, field

import numpy as np

from trackscore_server.arrays import NONE, Bools, Floats, Ints
from trackscore_server.metrics.overlaps import Overlaps, best_pairs

# A similarity that equals a threshold but for rounding still passes it.
_ROUNDING = 1e-12
_MATCH = 0.5 - _ROUNDING
_HOTA_THRESHOLDS = np.arange(1, 20) / 20 - _ROUNDING
# More than all the similarities of a frame, so that MOTA keeps last frame's pairs wherever it can.
_FOR_STAYING = 1000

# Where each count stands among the sums. The last two have a place for each of HOTA's thresholds.
_TRUE, _PREDICTED, _IDENTIFIED, _ERRORS = range(4)
_MATCHES, _ASSOCIATION = slice(4, 23), slice(23, 42)
_SUMS = 42


def tracking_sums(overlaps: Overlaps, *, with_mota: bool = True) -> Floats:
    """Of one sequence. MOTA goes frame by frame, and so takes the longest. Raises `CannotMeasure`."""
    sums = np.empty(_SUMS)
    sums[_TRUE], sums[_PREDICTED] = len(overlaps.truth.ids), len(overlaps.predicted.ids)
    close = overlaps.only(overlaps.similarity >= _MATCH)
    sums[_IDENTIFIED], sums[_ERRORS] = _identified(close), _errors(close) if with_mota else np.nan
    sums[_MATCHES], sums[_ASSOCIATION] = hota_sums(overlaps)
    return sums


def tracking_figures(sums: Floats) -> dict[str, Floats]:
    """`sums` lie along the last axis. A figure is not finite where there was nothing to count."""
    detections, matches = sums[..., _TRUE] + sums[..., _PREDICTED], sums[..., _MATCHES]
    with np.errstate(divide="ignore", invalid="ignore"):
        detection = matches / (detections[..., None] - matches)
        association = sums[..., _ASSOCIATION] / np.maximum(matches, 1)
        return {
            "hota": np.sqrt(detection * association).mean(axis=-1),
            "deta": detection.mean(axis=-1),
            "assa": association.mean(axis=-1),
            "mota": 1 - sums[..., _ERRORS] / sums[..., _TRUE],
            "idf1": 2 * sums[..., _IDENTIFIED] / detections,
        }


def without_ignored(overlaps: Overlaps, *, counted: Bools, distractors: Bools) -> Overlaps:
    """MOTChallenge's preprocessing. Both masks are over the true detections. Raises `CannotMeasure`.

    A prediction on a distractor, such as a reflection, is neither right nor wrong. One on any other box that
    does not count, such as a car, is a false one.
    """
    kept = np.ones(len(overlaps.predicted.ids), bool)
    if distractors.any():
        close = overlaps.only(overlaps.similarity >= _MATCH)
        pairs = close.paired(close.similarity)
        kept[pairs.predicted_index[distractors[pairs.true_index]]] = False
    return overlaps.among(truth=counted, predicted=kept)


def hota_sums(overlaps: Overlaps) -> tuple[Floats, Floats]:
    """At each threshold: the matches, and the sum over them of how well their two tracks agree."""
    true, predicted, similarity = overlaps.true_index, overlaps.predicted_index, overlaps.similarity
    objects, tracks, couples = _couples(overlaps)
    lengths = np.bincount(overlaps.truth.ids)[objects] + np.bincount(overlaps.predicted.ids)[tracks]

    # In each frame, HOTA prefers the pairs that go together over the whole sequence.
    rivals = np.bincount(true, similarity)[true] + np.bincount(predicted, similarity)[predicted] - similarity
    shared = np.bincount(couples, similarity / np.maximum(rivals, _ROUNDING), len(objects))
    pairs = overlaps.paired((shared / (lengths - shared))[couples] * similarity)

    # together[couple, threshold] is the number of frames in which the two were paired that closely.
    objects, tracks, couples = _couples(pairs)
    lengths = np.bincount(overlaps.truth.ids)[objects] + np.bincount(overlaps.predicted.ids)[tracks]
    levels, passed = len(_HOTA_THRESHOLDS) + 1, _HOTA_THRESHOLDS.searchsorted(pairs.similarity, "right")
    exactly = np.bincount(couples * levels + passed, minlength=len(objects) * levels).reshape(-1, levels)
    together = exactly[:, :0:-1].cumsum(axis=1, dtype=np.float64)[:, ::-1]
    return together.sum(axis=0), (together**2 / (lengths[:, None] - together)).sum(axis=0)


def _couples(overlaps: Overlaps) -> tuple[Ints, Ints, Ints]:
    """The object and the track of each couple that ever overlaps, and the couple of each pair."""
    track_count = int(overlaps.predicted.ids.max(initial=0)) + 1
    keys = overlaps.truth.ids[overlaps.true_index] * track_count
    distinct, couples = np.unique(
        keys + overlaps.predicted.ids[overlaps.predicted_index], return_inverse=True
    )
    return distinct // track_count, distinct % track_count, couples


def _identified(close: Overlaps) -> float:
    """The most frames that objects and tracks can share, if they are paired once for the whole sequence."""
    objects, tracks, couples = _couples(close)
    if not len(couples):
        return 0
    rows, columns = (np.unique(ids, return_inverse=True)[1] for ids in (objects, tracks))
    frames = np.bincount(couples).astype(np.float64)
    return float(frames[best_pairs(rows, columns, frames, (rows.max() + 1, columns.max() + 1))].sum())


def _errors(close: Overlaps) -> int:
    """Misses, false detections and switches of identity."""
    objects, tracks = close.truth.ids[close.true_index], close.predicted.ids[close.predicted_index]
    # A frame with one side empty is passed over: the pairs before it still count as the last frame's.
    frames, contested = np.intersect1d(close.truth.frames, close.predicted.frames), close.contested_frames()
    chosen, before = np.ones(len(objects), bool), slice(0)
    partners = np.full(close.truth.ids.max(initial=0) + 1, NONE)
    for frame, is_contested in zip(close.in_frames(frames), np.isin(frames, contested).tolist(), strict=True):
        if is_contested:
            partners[:] = NONE
            partners[objects[before][chosen[before]]] = tracks[before][chosen[before]]
            stays = partners[objects[frame.pairs]] == tracks[frame.pairs]
            chosen[frame.pairs] = frame.best(_FOR_STAYING * stays + close.similarity[frame.pairs])
        before = frame.pairs

    # A switch is a match to another track than the object's last one, however long ago that was.
    by_object = objects[chosen].argsort(kind="stable")
    objects, tracks = objects[chosen][by_object], tracks[chosen][by_object]
    switches = int(((objects[1:] == objects[:-1]) & (tracks[1:] != tracks[:-1])).sum())
    return len(close.truth.ids) + len(close.predicted.ids) - 2 * len(objects) + switches


@dataclass
class Counts:
    """The sums of any number of sequences, for the two figures that a page shows."""

    sums: Floats = field(default_factory=lambda: np.zeros(_SUMS))

    @classmethod
    def unknown(cls) -> "Counts":
        """For a sequence that cannot be measured. No total that it is a part of has any figure."""
        return cls(np.full(_SUMS, np.nan))

    def add(self, other: "Counts") -> None:
        self.sums = self.sums + other.sums

    def figures(self) -> dict[str, float | None]:
        """None when there was nothing to find and nothing was claimed."""
        found = tracking_figures(self.sums)
        values = {name.upper(): float(found[name]) for name in ("idf1", "hota")}
        return {name: value if np.isfinite(value) else None for name, value in values.items()}
