"""A row's ground truth, validated and laid out as arrays."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from trackscore.v1 import tracks_pb2 as pb
from trackscore_server.verifiers.base import InvalidRow, check_limit
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.arrays import Bools, Floats, Ints, on_grid, position
from trackscore_server.verifiers.tracks.rle import BadMask, Masks


class Truth:
    """The targets of a row, numbered in the row's order. Raises `InvalidRow`.

    The target number -1 means "no target": `visible` and `hidden` end with a False for it.
    """

    def __init__(self, objects: Sequence[pb.Track], *, boxes: bool, limits: Limits) -> None:
        check_limit(len(objects), "objects", limit=limits.max_objects, key="max_objects")
        sizes = [len(track.frames) for track in objects]
        check_limit(sum(sizes), "targets", limit=limits.max_targets, key="max_targets")
        ids = [track.id for track in objects]
        if 0 in sizes:
            raise InvalidRow(f"object {ids[sizes.index(0)]}: targets is empty")
        if len(set(ids)) < len(ids):
            raise InvalidRow(f"object {Counter(ids).most_common(1)[0][0]}: the id repeats")
        targets = [target for track in objects for target in track.frames]

        self.object_count, self.target_count = len(ids), len(targets)
        self.ids: Ints = np.array(ids, np.int64)
        self.sizes: Ints = np.array(sizes, np.int64)
        self.starts: Ints = self.sizes.cumsum() - self.sizes
        self.owners: Ints = np.arange(len(ids)).repeat(self.sizes)
        self.frames: Ints = np.array([target.frame for target in targets], np.int64)
        hidden = [target.hidden for target in targets]
        self.hidden: Bools = np.array([*hidden, False])
        self.visible: Bools = ~np.array([*hidden, True])
        self._index_targets(limits)

        self._visible_targets = self.visible.nonzero()[0]
        self._shape_index: Ints = self.visible.cumsum() - 1
        shown = [target for target, is_hidden in zip(targets, hidden, strict=True) if not is_hidden]
        self._shapes = self._read_boxes(shown) if boxes else self._read_masks(shown, limits)

    def frame_rows(self, frames: Ints) -> Ints:
        """The row of `table` for each frame number."""
        return position(self._frame_numbers, frames)

    def objects_with(self, ids: Ints) -> Ints:
        """The object that has each id, or -1."""
        order = self.ids.argsort()
        return np.append(order, -1)[position(self.ids[order], ids)]

    def credit(self, targets: Ints, locations: Floats) -> Floats | Bools:
        """What each location, a row of (x, y) or (x1, y1, x2, y2), earns on its visible target."""
        index = self._shape_index[targets]
        if isinstance(self._shapes, Masks):
            return self._shapes.contain(index, locations[:, 0], locations[:, 1])
        return _iou(self._shapes[index], locations)

    def _index_targets(self, limits: Limits) -> None:
        self._frame_numbers = np.array(sorted(set(self.frames.tolist())), np.int64)
        check_limit(len(self._frame_numbers), "frames", limit=limits.max_frames, key="max_frames")
        # table[frame row, object] is a target. The last row and column answer for -1.
        self.table: Ints = np.full((len(self._frame_numbers) + 1, self.object_count + 1), -1)
        places, numbers = (
            (self._frame_numbers.searchsorted(self.frames), self.owners),
            np.arange(self.target_count),
        )
        self.table[places] = numbers
        if (overwritten := self.table[places] != numbers).any():
            raise InvalidRow(f"{self._name(int(overwritten.argmax()))}: the frame repeats")

    def _read_boxes(self, shown: Sequence[pb.TrackFrame]) -> Floats:
        self._require(shown, "box", called="bbox")
        corners = [(box.x1, box.y1, box.x2, box.y2) for box in [target.box for target in shown]]
        boxes = np.array(corners, np.float64).reshape(-1, 4)
        for wrong, fault in (
            (~on_grid(boxes), "is not within the grid, 0 to 1000"),
            ((boxes[:, :2] > boxes[:, 2:]).any(axis=1), "is inverted; it must be [x1, y1, x2, y2]"),
        ):
            if wrong.any():
                index = int(wrong.argmax())
                raise InvalidRow(f"{self._name_shown(index)}: bbox {list(corners[index])} {fault}")
        return boxes

    def _read_masks(self, shown: Sequence[pb.TrackFrame], limits: Limits) -> Masks:
        try:
            return Masks([target.mask for target in shown], limits)
        except BadMask as bad:
            self._require(shown, "mask", called="mask")
            raise type(bad.error)(f"{self._name_shown(bad.index)}: {bad.error}") from None

    def _require(self, shown: Sequence[pb.TrackFrame], field: str, *, called: str) -> None:
        for index, target in enumerate(shown):
            if not target.HasField(field):
                raise InvalidRow(f"{self._name_shown(index)}: a visible target needs a {called}") from None

    def _name_shown(self, index: int) -> str:
        return self._name(self._visible_targets[index])

    def _name(self, target: int) -> str:
        return f"object {self.ids[self.owners[target]]}, frame {self.frames[target]}"


def _iou(a: Floats, b: Floats) -> Floats:
    overlap = np.maximum(np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2]), 0)
    intersection = overlap[:, 0] * overlap[:, 1]
    union = _area(a) + _area(b) - intersection
    # The union is 0 when a true box has no area and a tiny predicted one underflows.
    iou: Floats = intersection / np.where(union > 0, union, 1)
    return np.minimum(iou, 1)


def _area(boxes: Floats) -> Floats:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
