"""The figures of single-object tracking, by the rules of LaSOT's and GOT-10k's own kits.

Boxes are columns of (x, y, width, height) in pixels, one for each frame. NaN stands for no box.

LaSOT: Fan et al., "LaSOT: A High-quality Benchmark for Large-scale Single Object Tracking" (2019).
GOT-10k: Huang et al., "GOT-10k: A Large High-Diversity Benchmark for Generic Object Tracking" (2019).
"""

import numpy as np

from trackscore_server.arrays import Floats
from trackscore_server.metrics.overlaps import iou

_SUCCESS_THRESHOLDS = np.arange(21) / 20
_NEAR_PIXELS, _NEAR_SHARE = 20, 0.2


def lasot_sums(*, truth: Floats, predicted: Floats | None) -> Floats:
    """Of one sequence, whose first frame is the one that the tracker was given. None earns nothing.

    >>> truth = np.array([[10, 10, 40, 40], [30, 10, 40, 40], [np.nan] * 4]).T
    >>> lasot_figures(lasot_sums(truth=truth, predicted=truth * np.nan))["precision"].round(3).item()
    0.667
    """
    if predicted is None:
        return np.array([1.0, 0, 0, 0])
    # The first box is the true one, and a frame without a proper box keeps the one before.
    predicted = np.hstack([truth[:, :1], predicted[:, 1:]])
    frames = truth.shape[1]
    is_proper = np.isfinite(predicted).all(axis=0) & (predicted[2:] > 0).all(axis=0)
    predicted = predicted.take(np.maximum.accumulate(np.arange(frames) * is_proper), axis=1)

    # An absent frame earns nothing, and still counts among the frames. A true box with any number that is
    # not above 0 counts as a miss for success, and as a hit for precision.
    is_sound = (truth > 0).all(axis=0)
    unsound = (np.isfinite(truth).all(axis=0) & ~is_sound).sum()
    true, said = truth[:, is_sound], predicted[:, is_sound]
    errors = _centres(said) - _centres(true)
    success = (iou(_corners(true), _corners(said))[:, None] > _SUCCESS_THRESHOLDS).sum(axis=0).mean()
    near = (np.sqrt((errors**2).sum(axis=0)) <= _NEAR_PIXELS).sum()
    scaled = _centres(said) / true[2:] - _centres(true) / true[2:]
    near_for_its_size = (np.sqrt((scaled**2).sum(axis=0)) <= _NEAR_SHARE).sum()
    sums: Floats = np.array([frames, success, near + unsound, near_for_its_size + unsound]) / frames
    return sums


def lasot_figures(sums: Floats) -> dict[str, Floats]:
    """Each sequence counts alike. The kit drops one that earns nothing, and we do not."""
    names = ("success_auc", "precision", "norm_precision")
    return {name: sums[..., place] / sums[..., 0] for place, name in enumerate(names, 1)}


def got10k_sums(*, truth: Floats, predicted: Floats, picture: tuple[int, int]) -> Floats:
    """Of one run, without its first frame. `picture` is the width and the height."""
    counted = np.isfinite(truth).all(axis=0)
    true, said = (_clipped(np.nan_to_num(boxes[:, counted]), picture) for boxes in (truth, predicted))
    overlaps = iou(_corners(true), _corners(said))
    return np.array([len(overlaps), overlaps.sum(), (overlaps > 0.5).sum(), (overlaps > 0.75).sum()])


def got10k_figures(sums: Floats) -> dict[str, Floats]:
    """Each frame counts alike."""
    return {
        name: sums[..., place] / sums[..., 0] for place, name in enumerate(("ao", "sr@0.5", "sr@0.75"), 1)
    }


def _centres(boxes: Floats) -> Floats:
    return boxes[:2] + (boxes[2:] - 1) / 2


def _corners(boxes: Floats) -> Floats:
    return np.vstack([boxes[:2], boxes[:2] + boxes[2:]])


def _clipped(boxes: Floats, picture: tuple[int, int]) -> Floats:
    """As the kit does it: a box that starts outside the picture is moved in, and not cut."""
    sides = np.array(picture)[:, None]
    starts = boxes[:2].clip(0, sides)
    return np.vstack([starts, boxes[2:].clip(0, sides - starts)])
