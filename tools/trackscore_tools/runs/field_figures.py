"""The figures that papers report, under their names there. docs/published-scores.md has the conventions.

Each is the mean over rollouts of what `field_figures` gives.
"""

from bisect import bisect_left
from collections.abc import Mapping

_AREA_THRESHOLDS = [step * 0.01 for step in range(101)]


def field_figures(kind: str, figures: Mapping[str, float]) -> Mapping[str, float]:
    """One rollout's part in each. Other verifiers' figures, a plug-in's for one, are left as they are.

    >>> field_figures("tracks/ref_box", {"viou": 0.5, "tiou": 0.8})
    {'vIoU': 0.5, 'tIoU': 0.8, 'vIoU@0.3': 1.0, 'vIoU@0.5': 0.0}
    """
    if figures and kind == "temporal":
        first = figures["first_iou"]
        recalls = {f"R@{least}": float(first >= least) for least in (0.3, 0.5, 0.7)}
        return {"mIoU": first, **recalls, "IoU": figures["iou"], "IoU AUC": _area(figures["iou"])}
    if figures and kind.startswith("tracks/"):
        shares = {f"vIoU@{bar}": float(figures["viou"] > bar) for bar in (0.3, 0.5)}
        return {"vIoU": figures["viou"], "tIoU": figures["tiou"], **shares}
    return figures


def _area(iou: float) -> float:
    """By trapezoids, under "the IoU is above t" for t = 0, 0.01 ... 1."""
    passed = bisect_left(_AREA_THRESHOLDS, iou)
    return (passed - 0.5) / 100 if passed else 0.0
