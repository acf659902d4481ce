"""Reads the files of a recording, which may still be growing. docs/reference/cli.md describes them."""

import errno
import heapq
import mmap
import os
import re
import struct
import zlib
from dataclasses import dataclass
from time import time_ns
from typing import BinaryIO, NamedTuple

from google.protobuf.message import DecodeError

from trackscore._protocol import recording
from trackscore._protocol.recording import HEADER, MARK
from trackscore._protocol.security import FilePath
from trackscore.v1.recording_pb2 import RecordedGroup
from trackscore_tools.files.records import Rewritten

_ROW_ID = re.compile("[0-9a-f]{32}")
_TAIL_BYTES = 256
_WRITE_NS = 2_000_000_000
# A message starts with its first field, the time: a byte that names the field, and the number.
_TIME, _TIME_TAG = struct.Struct("<Bd"), 0x09


class Damaged(Exception):
    """The message says what and where."""


class Place(NamedTuple):
    """Where a group is, and when it was scored."""

    file: str
    offset: int
    time: float


class _Progress(NamedTuple):
    """How far a file has been read, and what it looked like then."""

    offset: int = 0
    tail: bytes = b""
    """The bytes just before `offset`."""
    size: int = 0
    changed_ns: int = 0


@dataclass(frozen=True)
class Stored:
    """A group, and where in the recording it is."""

    file: str
    offset: int
    group: RecordedGroup
    damage: str | None = None
    """Why `group` is empty."""


def is_recording(path: FilePath) -> bool:
    """Any folder counts. `Recording` raises for one that holds something else."""
    return path != "-" and os.path.isdir(path)


class Recording:
    """It holds no file open, and may be pickled to go on from the same place later."""

    def __init__(self, folder: FilePath) -> None:
        self.folder = os.fspath(folder)
        self._groups_folder = os.path.join(folder, recording.GROUPS_FOLDER)
        self._progress: dict[str, _Progress] = {}
        if not os.path.isdir(self._groups_folder) and os.listdir(folder):
            why = f"Is a directory, but no recording: it has no {recording.GROUPS_FOLDER}/ inside"
            raise OSError(errno.EISDIR, why, self.folder)

    def new_places(self) -> list[Place]:
        """Of the groups written since the last call, in order of time. Raises `OSError` or `Rewritten`.

        Only the start of each group is read, so this is quick even for gigabytes.
        """
        try:
            names = sorted(os.listdir(self._groups_folder))
        except FileNotFoundError:
            names = []
        if not self._progress.keys() <= set(names):
            raise Rewritten
        found = {name: self._news_in(name) for name in names if _is_groups_file(name)}
        self._progress = {name: progress for name, (_, progress) in found.items()}
        return list(heapq.merge(*(places for places, _ in found.values()), key=lambda place: place.time))

    def group_at(self, name: str, offset: int) -> Stored:
        # A run can leave more files than a process may have open, so each is open for one message only.
        with open(os.path.join(self._groups_folder, name), "rb") as file:
            found = _read(file, name, offset)
        return found[0] if found else Stored(name, offset, RecordedGroup(), f"{name} has been cut short")

    def row(self, row_id: str) -> bytes:
        """Raises `Damaged`."""
        if not _ROW_ID.fullmatch(row_id):
            raise Damaged(f"{row_id!r:.80} is no row's id")
        path = recording.row_path(self.folder, row_id)
        try:
            with open(path, "rb") as file:
                row = file.read()
        except OSError as error:
            raise Damaged(f"its row, {path}, cannot be read: {error.strerror}") from None
        if recording.row_id(row) != row_id:
            raise Damaged(f"its row, {path}, is damaged or was changed")
        return row

    def _news_in(self, name: str) -> tuple[list[Place], _Progress]:
        path, known = os.path.join(self._groups_folder, name), self._progress.get(name, _Progress())
        status = os.stat(path)
        # A write changes a file's time just before its size.
        is_being_written = abs(time_ns() - status.st_mtime_ns) < _WRITE_NS
        if status.st_size == known.size and (status.st_mtime_ns == known.changed_ns or is_being_written):
            return [], known
        places, offset = [], known.offset
        with open(path, "rb") as file:
            # A file that has changed without growing was edited.
            if offset and (status.st_size <= known.size or _tail(file, offset) != known.tail):
                raise Rewritten
            offset = offset or _after_first_line(file, path) or 0
            # Reading stops at the file's present size, or one busy writer would keep the others waiting.
            while 0 < offset < status.st_size and (found := _skim(file, name, offset, status.st_size)):
                places.append(Place(name, offset, found[0]))
                offset = found[1]
            return places, _Progress(offset, _tail(file, offset), status.st_size, status.st_mtime_ns)


def _tail(file: BinaryIO, offset: int) -> bytes:
    file.seek(start := max(offset - _TAIL_BYTES, 0))
    return file.read(offset - start)


def _is_groups_file(name: str) -> bool:
    """macOS leaves `._NAME` beside each file that it copies to some disks."""
    return name.endswith(recording.GROUPS_SUFFIX) and not name.startswith(".")


def _after_first_line(file: BinaryIO, path: str) -> int | None:
    """None while that line is unfinished."""
    line = file.readline(100)
    version = line.removeprefix(recording.FORMAT_NAME).removesuffix(b"\n")
    if line.startswith(recording.FORMAT_NAME) and version.isdigit() and line.endswith(b"\n"):
        if int(version) > recording.FORMAT_VERSION:
            raise OSError(errno.EINVAL, f"has format version {int(version)}: upgrade trackscore", path)
        return len(line)
    # A damaged first line. `_read` finds no message at byte 1, so it reports that and skips to the next.
    return None if recording.FIRST_LINE.startswith(line) else 1


def _skim(file: BinaryIO, name: str, offset: int, size: int) -> tuple[float, int] | None:
    """As `_read`, but it gives only the time, and reads the whole message only if something is amiss."""
    file.seek(offset)
    if len(start := file.read(HEADER.size + _TIME.size)) == HEADER.size + _TIME.size:
        mark, length, length_check, _ = HEADER.unpack_from(start)
        tag, time = _TIME.unpack_from(start, HEADER.size)
        if (mark, length_check, tag) == (MARK, recording.length_check(length), _TIME_TAG):
            file.seek(end := offset + HEADER.size + length)
            if end == size or file.read(len(MARK)) == MARK:
                return time, end
    found = _read(file, name, offset)
    return found and (found[0].group.time, found[1])


def _read(file: BinaryIO, name: str, offset: int) -> tuple[Stored, int] | None:
    """The message at `offset`, and where the next starts. None if it is unfinished, as after a kill."""
    file.seek(offset)
    if len(header := file.read(HEADER.size)) < HEADER.size:
        return None
    mark, length, length_check, check = HEADER.unpack(header)
    if mark == MARK and length_check == recording.length_check(length):
        if len(message := file.read(length)) < length:
            return None
        try:
            if zlib.crc32(message) == check:
                return Stored(name, offset, RecordedGroup.FromString(message)), file.tell()
        except DecodeError:
            pass
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        end = found if (found := contents.find(MARK, offset + 1)) >= 0 else len(contents)
    return Stored(name, offset, RecordedGroup(), f"{name} is damaged from byte {offset:,} to {end:,}"), end
