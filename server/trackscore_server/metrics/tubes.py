"""vIoU and tIoU, the measures of spatio-temporal grounding. A *tube* is one object's boxes through time.

Zhang et al., "Where Does It Exist: Spatio-Temporal Video Grounding for Multi-Form Sentences" (2020).
"""

from typing import NamedTuple

import numpy as np

from trackscore_server.metrics.arrays import Bools, Floats, Ints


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
