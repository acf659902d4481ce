"""One client's part in a recording: it takes note of each group, and leaves the work to the writer."""

import errno
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from trackscore._errors import InvalidRowError
from trackscore._protocol import recording
from trackscore._protocol.security import FilePath
from trackscore._recording.writer import WRITER
from trackscore._rows import Row, values
from trackscore._rows.stored import stored_json, without_rollouts
from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1.recording_pb2 import RecordedGroup


class Recorder:
    """Holds no file and no thread, so it may be pickled."""

    def __init__(self, folder: FilePath, *, share: float, options: Mapping[str, Any]) -> None:
        """Raises `OSError` for a place that can never hold a recording."""
        self.folder, self.share = os.path.abspath(folder), share
        self.options = stored_json({name: value for name, value in options.items() if value is not None})
        self.partial = False
        """Set by the adapters whose trainers split a group among calls."""
        self.writer, self._last_step = _new_writer(), 0
        try:
            os.makedirs(os.path.join(self.folder, recording.GROUPS_FOLDER), exist_ok=True)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise OSError(error.errno, f"cannot record there: {error.strerror}", self.folder) from None

    def reach(self, step: int) -> None:
        """For a trainer whose steps only rise. If they fall, it was resumed with the same reward object."""
        if step < self._last_step:
            self.writer = _new_writer()
        self._last_step = step

    def begin(self, row: Row, requests: Sequence[bytes], step: int | None) -> "PendingRecord | None":
        """`requests` are the `ScoreStreamRequest`s in which the group travels."""
        try:
            return PendingRecord(self, _row_bytes(row), requests, step, self.writer)
        except Exception as error:
            WRITER.warn(self.folder, 1, error)
            return None


@dataclass
class PendingRecord:
    """A group as it was submitted, since the caller may change its row before that is stored."""

    recorder: Recorder
    row: bytes
    requests: Sequence[bytes]
    step: int | None
    writer: int
    scores: Sequence[pb.Score] = field(default_factory=list)
    error: str | None = None
    server_defaults: str = ""
    scored_at: float = 0.0

    def finish(self, scores: Sequence[pb.Score], error: str | None, server_defaults: str) -> None:
        self.scores, self.error, self.server_defaults = scores, error, server_defaults
        self.scored_at = time.time()
        size_bytes = len(self.row) + sum(map(len, self.requests))
        WRITER.add(self.recorder.folder, self._prepare, size_bytes)

    def _prepare(self, working_folder: str) -> bytes | None:
        """Stores the row, and gives the group's message; None if the row is not in the sample."""
        recorder, row_id = self.recorder, recording.row_id(self.row)
        # By the row, so that every process makes the same choice, and a prompt is seen at all of its steps.
        if int(row_id, 16) >= recorder.share * 16 ** len(row_id):
            return None
        # The row goes first, so that no group ever names a row that is not there.
        _store_row(recording.row_path(recorder.folder, row_id), self.row)
        message = RecordedGroup(
            time=self.scored_at,
            step=self.step,
            row=row_id,
            scores=self.scores,
            error=self.error and values.sendable(self.error),
            partial=recorder.partial,
            client_options=recorder.options,
            server_defaults=self.server_defaults,
            working_folder=working_folder,
            writer=self.writer,
        )
        parts = []
        for request in self.requests:
            (group,) = pb.ScoreStreamRequest.FromString(request).groups
            if group.details and group.HasField("tracks"):
                _drop_details(message)
            # `predictions` has the same field number in `Group` and `RecordedGroup`, so the bytes of a
            # group with nothing else in it can be appended to the record's, which saves a copy.
            for name in ("id", "details", "packed_details", "format_weight", "row_doubt", "namesake", "row"):
                group.ClearField(name)  # type: ignore[arg-type, unused-ignore]
            parts.append(group.SerializeToString())
        return b"".join([message.SerializeToString(), *parts])


def _new_writer() -> int:
    """Not from `random`, which a resumed trainer seeds as it did before."""
    return int.from_bytes(os.urandom(4), "little")


def _store_row(path: str, row: bytes) -> None:
    """Every process writes the same bytes to this file and none truncates it, so they need no lock.

    A file that a kill or a full disk has left short is completed by the next writer.
    """
    with suppress(FileNotFoundError):
        if os.path.getsize(path) == len(row):
            return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags & ~os.O_TRUNC, 0o666)) as file:
        file.write(row)


def _drop_details(message: RecordedGroup) -> None:
    """They are many times the size of a score, and can be worked out again."""
    for score in message.scores:
        score.tracks.packed_objects = score.tracks.packed_frames = b""
        score.ClearField("extracted_answer")


def _row_bytes(row: Row) -> bytes:
    try:
        sample = without_rollouts(values.as_row(row))
        if all(value is None or type(value) is str for value in sample.values()):
            return _text_columns_bytes(tuple(sample.items()))
        return stored_json(sample).encode()
    except InvalidRowError:
        # An unreadable row is kept as it came, to be looked at.
        return row if isinstance(row, bytes) else str(row).encode(errors="replace")


@lru_cache(16)
def _text_columns_bytes(columns: tuple[tuple[str, str | None], ...]) -> bytes:
    """OpenRLHF hands over the same texts again for each rollout of a group."""
    return stored_json(dict(columns)).encode()
