"""Objects from PNGs in which each pixel's value is an object's id."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation, binary_erosion

from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import CorruptFile

_WHITE = 255
_RIM_PIXELS = 4


def read_objects(pngs: Sequence[Path], size: read.Size) -> dict[int, dict[int, Any]]:
    """For each id, its RLE by the place of the frame. Raises `CorruptFile`."""
    rles: defaultdict[int, dict[int, Any]] = defaultdict(dict)
    real: set[int] = set()
    for index, png in enumerate(pngs):
        labels, is_palette = read.read_labels(png, size)
        ids = np.unique(labels[labels > 0]).astype(int).tolist()
        if not is_palette and _WHITE in ids and len(ids) > 1:
            raise CorruptFile(
                png, "the mask has white and other greys, so its ids are lost; use a palette PNG"
            )
        if not real.issuperset(ids):
            real.update(ids if is_palette else set(ids) - _rims(labels, ids))
        for id_ in ids:
            rles[1 if id_ == _WHITE and not is_palette else id_][index] = read.encode(labels == id_)

    if _WHITE in rles:
        # In a palette it marks the void between objects. With no other index, it is a black-and-white mask.
        white = rles.pop(_WHITE)
        return dict(rles) or {1: white}
    if smoothed := sorted(rles.keys() - real - ({1} if _WHITE in real else set())):
        greys = ", ".join(map(str, smoothed[:8]))
        raise CorruptFile(
            pngs[0].parent,
            f"the greys {greys} only ever rim another object: its edges were smoothed, and must not be",
        )
    return dict(rles)


def _rims(labels: NDArray[Any], ids: list[int]) -> set[int]:
    """The values that are nowhere three pixels thick, and lie only round the objects that are."""
    thin = {id_ for id_ in ids if not binary_erosion(labels == id_).any()} if len(ids) > 1 else set()
    if not thin:
        return thin
    near = binary_dilation(np.isin(labels, list(set(ids) - thin)), np.ones((3, 3), bool), _RIM_PIXELS)
    return {id_ for id_ in thin if near[labels == id_].all()}
