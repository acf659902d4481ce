"""The masks that an answer gives in the `mask` task. Like the true ones, they stay as runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trackscore._rows import InvalidRowError, values
from trackscore._rows.video import fill_mask
from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.arrays import NONE, Floats, Ints
from trackscore_server.metrics.masks import MaskPairs
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.answers import Answer, Entry, MaskEntry
from trackscore_server.verifiers.tracks.layout import Layout
from trackscore_server.verifiers.tracks.rle import BadShape, Masks
from trackscore_server.verifiers.tracks.truth import Truth

# The limit on a completion bounds a predicted mask's length, and the row's own masks its size.
_ANY_SIZE = Limits(max_mask_bytes=1 << 40, max_mask_pixels=1 << 32)


def mask_entry(id_: int, frame: int, written: Any, *, visible: bool) -> MaskEntry | str:
    """From an answer's JSON; or its fault, in words."""
    if written is None:
        return MaskEntry(id_, frame, None, visible)
    try:
        fill_mask(mask := Mask(), values.as_mapping(written, "mask (COCO RLE)"))
    except InvalidRowError as error:
        return str(error)
    return MaskEntry(id_, frame, None, visible, mask)


def mask_as_json(mask: Mask) -> dict[str, Any]:
    return {"size": [mask.height, mask.width], "counts": mask.counts or mask.runs[:]}


def place_masks(answer: Answer, layout: Layout) -> None:
    """Gives each entry the box round its mask. An empty one says "not visible", and a bad one goes."""
    given = {
        index: entry.mask
        for index, entry in enumerate(answer.entries)
        if isinstance(entry, MaskEntry) and entry.visible and entry.mask is not None
    }
    sizes = {index: (mask.height, mask.width) for index, mask in given.items()}
    height, width = size = next(iter(layout.mask_sizes or sizes.values()), (0, 0))
    faults = {
        index: f"the mask is {own[1]} x {own[0]}, and must be {width} x {height}"
        for index, own in sizes.items()
        if own != size
    }
    try:
        checked = Masks([mask for index, mask in given.items() if index not in faults], _ANY_SIZE)
    except BadShape:
        faults = {index: fault for index, mask in given.items() if (fault := _fault(mask))} | faults
        checked = Masks([mask for index, mask in given.items() if index not in faults], _ANY_SIZE)

    for index, box in zip((i for i in given if i not in faults), checked.boxes.T.tolist(), strict=True):
        entry = answer.entries[index]
        entry.location, entry.visible = (tuple(box), True) if box[2] else (None, False)
    for index, fault in faults.items():
        answer.reject(index, fault)
    answer.entries = [entry for index, entry in enumerate(answer.entries) if index not in faults]
    answer.is_on_grid = True


def _fault(mask: Mask) -> str | None:
    try:
        Masks([mask], _ANY_SIZE)
    except BadShape as bad:
        return str(bad.error)
    return None


class PredictedMasks:
    """Those of some entries that `place_masks` has seen, for one row."""

    def __init__(self, entries: Sequence[Entry], truth: Truth) -> None:
        masks = [entry.mask if isinstance(entry, MaskEntry) and entry.location else None for entry in entries]
        self.messages = [mask for mask in masks if mask is not None]
        has_mask = np.array([mask is not None for mask in masks] + [False])
        self.index: Ints = np.where(has_mask, has_mask.cumsum() - 1, NONE)
        """For each entry, its place among the `messages`. It ends with a spare place for `NONE`."""
        self._truth, self._masks = truth, Masks(self.messages, _ANY_SIZE)

    def pairs(self, targets: Ints, entries: Ints) -> MaskPairs:
        """A hidden target, and `NONE` for an entry, stand for an empty mask."""
        true: Masks = self._truth.shapes
        size = true.first_size or self._masks.first_size or (1, 1)
        return MaskPairs(
            true.runs, self._truth.shape_index[targets], self._masks.runs, self.index[entries], size
        )

    def ious(self, targets: Ints, entries: Ints) -> Floats:
        return self.pairs(targets, entries).j()
