"""The measures of grounding: overlaps of time spans, and the vIoU and tIoU of tubes.

A *span* is (start, end) in seconds, and a *tube* is one object's boxes through time. For tubes, see Zhang et
al., "Where Does It Exist: Spatio-Temporal Video Grounding for Multi-Form Sentences" (2020).
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from trackscore_server.arrays import Bools, Floats, Ints

Span = tuple[float, float]
_AREA_THRESHOLDS = [step * 0.01 for step in range(101)]


def tiou(one: Span, other: Span) -> float:
    """Their overlap, over the distance from the earlier start to the later end.

    >>> tiou((0, 6), (4, 10))
    0.2
    """
    shared = min(one[1], other[1]) - max(one[0], other[0])
    return shared / (max(one[1], other[1]) - min(one[0], other[0])) if shared > 0 else 0.0


def merge(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap or touch joined."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def set_iou(*, truth: Sequence[Span], predicted: Sequence[Span]) -> float:
    """The time that both cover, over the time that either does; 1 if both are empty. Each must be merged.

    >>> set_iou(truth=[(0, 4), (6, 10)], predicted=[(2, 8)])
    0.4
    """
    if len(truth) == len(predicted) == 1:
        return tiou(truth[0], predicted[0])
    shared, first, second = 0.0, 0, 0
    while first < len(truth) and second < len(predicted):
        (true_start, true_end), (start, end) = truth[first], predicted[second]
        shared += max(min(true_end, end) - max(true_start, start), 0)
        # The one that ends first can meet no later span of the other.
        first, second = (first + 1, second) if true_end < end else (first, second + 1)
    either = sum(end - start for start, end in merge([*truth, *predicted]))
    return min(shared / either, 1.0) if either else 1.0


def area_under_iou(iou: float) -> float:
    """One answer's part in the area, by trapezoids, under "the IoU is above t" for t = 0, 0.01 ... 1."""
    passed = bisect_left(_AREA_THRESHOLDS, iou)
    return (passed - 0.5) / 100 if passed else 0.0


class TubeOverlaps(NamedTuple):
    """One item for each predicted tube."""

    credit: Floats
    """The sum of the IoUs over the frames that it shares with its true tube."""
    shared_frames: Floats
    frames_in_either: Floats

    def viou(self, spurious: Ints) -> Floats:
        """`spurious` further frames count as predicted and wrong. Two empty tubes agree fully."""
        return _share(self.credit, self.frames_in_either + spurious)

    def tiou(self, spurious: Ints) -> Floats:
        return _share(self.shared_frames, self.frames_in_either + spurious)


def compare_tubes(
    *, tubes: Ints, frames: Ints, on_truth: Bools, ious: Floats, true_frames: Ints
) -> TubeOverlaps:
    """Several boxes of one tube in one frame share their mean IoU.

    Args:
        tubes, frames: for each predicted box, its tube (from 0) and its frame.
        on_truth, ious: for each, whether the true tube has that frame, and the IoU there (else 0).
        true_frames: for each tube, the number of frames in its true tube.

    >>> boxes = {"tubes": [0, 0], "frames": [2, 3], "on_truth": [True, False], "ious": [0.6, 0]}
    >>> overlaps = compare_tubes(**{k: np.array(v) for k, v in boxes.items()}, true_frames=np.array([2]))
    >>> overlaps.viou(0).round(3).tolist(), overlaps.tiou(0).round(3).tolist()
    ([0.2], [0.333])
    """
    order = np.lexsort((frames, tubes))
    tubes, frames, count = tubes[order], frames[order], len(true_frames)
    is_first = np.ones(len(order), bool)
    is_first[1:] = (tubes[1:] != tubes[:-1]) | (frames[1:] != frames[:-1])
    cells = is_first.cumsum() - 1
    mean_ious = np.bincount(cells, ious[order]) / np.bincount(cells)

    def by_tube(values: Floats | Bools) -> Floats:
        return np.bincount(tubes[is_first], values, count).astype(np.float64)

    shared = on_truth[order][is_first]
    return TubeOverlaps(by_tube(mean_ious), by_tube(shared), true_frames + by_tube(~shared))


def _share(part: Floats, whole: Floats) -> Floats:
    return np.where(whole > 0, part / np.maximum(whole, 1), 1.0)
