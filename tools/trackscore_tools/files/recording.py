"""Reads the files of a recording, which may still be growing. docs/reference/cli.md describes them."""

import errno
import heapq
import mmap
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from google.protobuf.message import DecodeError

from trackscore._protocol import recording
from trackscore._protocol.recording import HEADER, MARK
from trackscore._protocol.security import FilePath
from trackscore.v1.recording_pb2 import RecordedGroup
from trackscore_tools.files.records import Rewritten

_ROW_ID = re.compile("[0-9a-f]{32}")


class Damaged(Exception):
    """The message says what and where."""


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
    def __init__(self, folder: FilePath) -> None:
        self.folder = os.fspath(folder)
        self._groups_folder = os.path.join(folder, recording.GROUPS_FOLDER)
        self._offsets: dict[str, int] = {}
        if not os.path.isdir(self._groups_folder) and os.listdir(folder):
            why = f"Is a directory, but no recording: it has no {recording.GROUPS_FOLDER}/ inside"
            raise OSError(errno.EISDIR, why, self.folder)

    def new_groups(self) -> Iterator[Stored]:
        """Those written since the last call, in order of time. Raises `OSError` or `Rewritten`."""
        try:
            names = sorted(os.listdir(self._groups_folder))
        except FileNotFoundError:
            names = []
        if not self._offsets.keys() <= set(names):
            raise Rewritten
        files = [self._groups_in(name) for name in names if _is_groups_file(name)]
        return heapq.merge(*files, key=lambda stored: stored.group.time)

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

    def _groups_in(self, name: str) -> Iterator[Stored]:
        path = os.path.join(self._groups_folder, name)
        # Reading stops at the file's present size, or one busy writer would keep the other files waiting.
        if (size := os.path.getsize(path)) < self._offsets.get(name, 0):
            raise Rewritten
        while (offset := self._offsets.get(name, 0)) < size:
            with open(path, "rb") as file:
                start = offset or _after_first_line(file, path)
                found = _read(file, name, start) if start else None
            if not found:
                return
            self._offsets[name] = found[1]
            yield found[0]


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
