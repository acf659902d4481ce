"""The ground truth of some rows, validated and laid out as arrays."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from trackscore.v1 import tracks_pb2 as pb
from trackscore_server.answers.json_values import INT64_MIN
from trackscore_server.arrays import NONE, Bools, Floats, Ints, integers, position
from trackscore_server.verifiers.base import InvalidRow, check_limit
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.rle import BadShape


class BrokenRow(Exception):
    """The row at `index` has the fault `error`."""

    def __init__(self, index: int, error: InvalidRow) -> None:
        super().__init__(error)
        self.index, self.error = index, error


class Truth:
    """Raises `BrokenRow`.

    Targets are numbered through all rows in order; objects are numbered within their row, up to `width`.
    `table`, `visible` and `hidden` end with a spare place, so that they can be asked about `NONE`.
    """

    def __init__(self, rows: Sequence[pb.TracksRow], options: Options, limits: Limits) -> None:
        targets: list[pb.TrackFrame] = []
        ids: list[list[int]] = []
        sizes: list[list[int]] = []
        for index, row in enumerate(rows):
            try:
                row_ids, row_sizes, row_targets = _read_objects(row, limits)
            except InvalidRow as error:
                raise BrokenRow(index, error) from None
            ids.append(row_ids)
            sizes.append(row_sizes)
            targets += row_targets

        self.ids, self._messages = ids, rows
        self.width = max(map(len, ids))
        self.object_counts: Ints = integers([len(row) for row in ids])
        self.sizes: Ints = np.array([row + [0] * (self.width - len(row)) for row in sizes], np.int64)
        """sizes[row, object] is its number of targets."""
        self.target_counts: Ints = self.sizes.sum(axis=1)
        self.first_targets: Ints = self.target_counts.cumsum() - self.target_counts
        # For each target: the number of its row, and of its object within that row.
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

        self.shape_index: Ints = np.where(self.visible, self.visible.cumsum() - 1, NONE)
        """For each target, its place among the `shapes`."""
        self._geometry = options.task.geometry
        shown = [target for target, is_hidden in zip(targets, hidden, strict=True) if not is_hidden]
        try:
            self.shapes = self._geometry.read_truth(shown, limits, unclipped=options.unclipped)
        except BadShape as bad:
            raise self._fault(self.visible.nonzero()[0][bad.index], bad.error) from None

    def count_by_object(self, targets: Bools) -> Ints:
        places = (self.rows * self.width + self.owners)[targets]
        return np.bincount(places, minlength=self.sizes.size).reshape(self.sizes.shape)

    @cached_property
    def reference_frames(self) -> Ints:
        """The frame in which each row's prompt marks its objects."""
        stretches = zip(self.first_targets.tolist(), self.target_counts.tolist(), strict=True)
        frames = self.frames.tolist()
        firsts = [min(frames[start : start + count], default=1) for start, count in stretches]
        return integers([_reference_frame(*pair) for pair in zip(self._messages, firsts, strict=True)])

    def table_lines(self, rows: Ints, frames: Ints) -> Ints:
        """The line of `table` for each frame of a row."""
        return rows * (len(self._frame_numbers) + 1) + position(self._frame_numbers, frames)

    def objects_with(self, rows: Ints, ids: Ints) -> Ints:
        """The object that has each id in its row, or `NONE`."""
        numbers = [{id_: number for number, id_ in enumerate(row)} for row in self.ids]
        return integers(
            [numbers[row].get(id_, NONE) for row, id_ in zip(rows.tolist(), ids.tolist(), strict=True)]
        )

    def credit(self, targets: Ints, locations: Floats) -> Floats | Bools:
        """What each location, a column of (x, y) or (x1, y1, x2, y2), earns on its visible target."""
        return self._geometry.credit(self.shapes, self.shape_index[targets], locations)

    def _index_targets(self, frame_numbers: Ints) -> None:
        self._frame_numbers = frame_numbers
        # table[line, object] is a target. A spare line after each row's frames answers for `NONE`.
        self.table: Ints = np.full((len(self.ids) * (len(frame_numbers) + 1), self.width + 1), NONE)
        places, numbers = (self.table_lines(self.rows, self.frames), self.owners), np.arange(len(self.frames))
        self.table[places] = numbers
        if (overwritten := self.table[places] != numbers).any():
            raise self._fault(int(overwritten.argmax()), InvalidRow("the frame repeats"))

    def _fault(self, target: int, error: InvalidRow) -> BrokenRow:
        row = int(self.rows[target])
        where = f"object {self.ids[row][self.owners[target]]}, frame {self.frames[target]}"
        return BrokenRow(row, type(error)(f"{where}: {error}"))


def count_targets(row: pb.TracksRow, limits: Limits) -> int:
    check_limit(len(row.objects), "objects", limit=limits.max_objects, key="max_objects")
    count = sum(len(track.frames) for track in row.objects[:])
    check_limit(count, "targets", limit=limits.max_targets, key="max_targets")
    return count


def _reference_frame(row: pb.TracksRow, first_target: int) -> int:
    if row.HasField("reference_frame"):
        return row.reference_frame
    earlier = [time.frame for time in row.frame_times[:] if time.frame < first_target]
    return max(earlier, default=max(first_target - 1, INT64_MIN))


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
