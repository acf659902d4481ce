"""The ground truth of some rows, validated and laid out as arrays."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from trackscore.v1 import tracks_pb2 as pb
from trackscore_server.verifiers.base import InvalidRow, check_limit
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.arrays import Bools, Floats, Ints, floats, integers, on_grid, position
from trackscore_server.verifiers.tracks.geometry.rle import BadMask, Masks


class Truth:
    """Raises `InvalidRow`.

    Targets are numbered through all rows in order; objects are numbered within their row, up to `width`.
    The number -1 means "none": tables, `visible` and `hidden` end with a place that answers for it.
    """

    def __init__(self, rows: Sequence[pb.TracksRow], *, boxes: bool, limits: Limits) -> None:
        targets: list[pb.TrackFrame] = []
        ids: list[list[int]] = []
        sizes: list[list[int]] = []
        for row in rows:
            row_ids, row_sizes, row_targets = _read_objects(row, limits)
            ids.append(row_ids)
            sizes.append(row_sizes)
            targets += row_targets

        self.ids = ids
        self.width = max(map(len, ids))
        self.object_counts: Ints = integers([len(row) for row in ids])
        self.sizes: Ints = np.array([row + [0] * (self.width - len(row)) for row in sizes], np.int64)
        """sizes[row, object] is its number of targets."""
        self.target_counts: Ints = self.sizes.sum(axis=1)
        self.first_targets: Ints = self.target_counts.cumsum() - self.target_counts
        self.rows, self.owners = np.divmod(
            np.arange(self.sizes.size).repeat(self.sizes.ravel()), self.width or 1
        )
        frames, hidden = [target.frame for target in targets], [target.hidden for target in targets]
        self.frames = integers(frames)
        self.hidden: Bools = np.array([*hidden, False])
        self.visible: Bools = ~np.array([*hidden, True])
        self.hidden_counts = self.count_by_object(self.hidden[:-1])
        self.visible_counts: Ints = self.target_counts - self.hidden_counts.sum(axis=1)
        self._index_targets(integers(sorted(set(frames))))

        self._shape_index: Ints = self.visible.cumsum() - 1
        shown = [target for target, is_hidden in zip(targets, hidden, strict=True) if not is_hidden]
        self._shapes = self._read_boxes(shown) if boxes else self._read_masks(shown, limits)

    def count_by_object(self, targets: Bools) -> Ints:
        places = (self.rows * self.width + self.owners)[targets]
        return np.bincount(places, minlength=self.sizes.size).reshape(self.sizes.shape)

    def table_lines(self, rows: Ints, frames: Ints) -> Ints:
        """The line of `table` for each frame of a row."""
        return rows * (len(self._frame_numbers) + 1) + position(self._frame_numbers, frames)

    def objects_with(self, rows: Ints, ids: Ints) -> Ints:
        """The object that has each id in its row, or -1."""
        numbers = [{id_: number for number, id_ in enumerate(row)} for row in self.ids]
        return integers(
            [numbers[row].get(id_, -1) for row, id_ in zip(rows.tolist(), ids.tolist(), strict=True)]
        )

    def credit(self, targets: Ints, locations: Floats) -> Floats | Bools:
        """What each location, a column of (x, y) or (x1, y1, x2, y2), earns on its visible target."""
        index = self._shape_index[targets]
        if isinstance(self._shapes, Masks):
            return self._shapes.contain(index, locations[0], locations[1])
        return _iou(self._shapes.take(index, axis=1), locations)

    def _index_targets(self, frame_numbers: Ints) -> None:
        self._frame_numbers = frame_numbers
        # table[line, object] is a target. A spare line after each row's frames answers for -1.
        self.table: Ints = np.full((len(self.ids) * (len(frame_numbers) + 1), self.width + 1), -1)
        places, numbers = (self.table_lines(self.rows, self.frames), self.owners), np.arange(len(self.frames))
        self.table[places] = numbers
        if (overwritten := self.table[places] != numbers).any():
            raise InvalidRow(f"{self._name(int(overwritten.argmax()))}: the frame repeats")

    def _read_boxes(self, shown: Sequence[pb.TrackFrame]) -> Floats:
        self._require(shown, "box", called="bbox")
        corners: list[float] = []
        for target in shown:
            box = target.box
            corners += box.x1, box.y1, box.x2, box.y2
        boxes = floats(corners, width=4)
        for wrong, fault in (
            (~on_grid(boxes), "is not within the grid, 0 to 1000"),
            ((boxes[:2] > boxes[2:]).any(axis=0), "is inverted; it must be [x1, y1, x2, y2]"),
        ):
            if wrong.any():
                index = int(wrong.argmax())
                raise InvalidRow(f"{self._name_shown(index)}: bbox {boxes[:, index].tolist()} {fault}")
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
        return self._name(self.visible.nonzero()[0][index])

    def _name(self, target: int) -> str:
        return f"object {self.ids[self.rows[target]][self.owners[target]]}, frame {self.frames[target]}"


def count_targets(row: pb.TracksRow, limits: Limits) -> int:
    check_limit(len(row.objects), "objects", limit=limits.max_objects, key="max_objects")
    count = sum(len(track.frames) for track in row.objects[:])
    check_limit(count, "targets", limit=limits.max_targets, key="max_targets")
    return count


def _read_objects(row: pb.TracksRow, limits: Limits) -> tuple[list[int], list[int], list[pb.TrackFrame]]:
    ids, sizes = [], []
    targets: list[pb.TrackFrame] = []
    # A slice reads a repeated field several times faster than iteration does.
    for track in row.objects[:]:
        frames = track.frames[:]
        if not frames:
            raise InvalidRow(f"object {track.id}: targets is empty")
        ids.append(track.id)
        sizes.append(len(frames))
        targets += frames
    if len(set(ids)) < len(ids):
        raise InvalidRow(f"object {Counter(ids).most_common(1)[0][0]}: the id repeats")
    if len(targets) > limits.max_frames:
        check_limit(
            len({target.frame for target in targets}), "frames", limit=limits.max_frames, key="max_frames"
        )
    return ids, sizes, targets


def _iou(a: Floats, b: Floats) -> Floats:
    overlap = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    intersection = overlap[0] * overlap[1]
    union = _area(a) + _area(b) - intersection
    # The union is 0 when a true box has no area and a tiny predicted one underflows.
    iou: Floats = intersection / np.where(union > 0, union, 1)
    return np.minimum(iou, 1)


def _area(boxes: Floats) -> Floats:
    area: Floats = (boxes[2] - boxes[0]) * (boxes[3] - boxes[1])
    return area
