"""Writes a recording's files so that many processes need no lock, and a kill damages nothing."""

import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate

from trackscore._protocol import recording


def store_row(path: str, row: bytes) -> None:
    """Whoever else writes this file writes the same bytes to the same places.

    A file that a kill or a full disk has left short is completed by the next writer.
    """
    with suppress(FileNotFoundError):
        if os.stat(path).st_size == len(row):
            return
    with _opened(path) as file:
        _write(file, row)


class PartlyWritten(OSError):
    """A write failed on the way. The first `whole` messages are in the file all the same."""

    def __init__(self, cause: OSError, whole: int) -> None:
        super().__init__(*cause.args)
        self.whole = whole


class GroupsFile:
    """The file that one process appends to."""

    def __init__(self, folder: str) -> None:
        self._folder, self._path = folder, ""

    def append(self, messages: Sequence[bytes]) -> None:
        if not self._path:
            name = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}"
            self._path = os.path.join(self._folder, recording.GROUPS_FOLDER, name + recording.GROUPS_SUFFIX)
        framed = [recording.header_of(message) + message for message in messages]
        with _opened(self._path) as file:
            size = os.lseek(file, 0, os.SEEK_END)
            start = b"" if size else recording.FIRST_LINE
            try:
                _write(file, b"".join([start, *framed]))
            except OSError as error:
                written = os.lseek(file, 0, os.SEEK_END) - size
                if not written:
                    raise
                # Readers take half a message at the end of a file for granted, but nothing may follow it.
                self._path = ""
                whole = sum(len(start) + end <= written for end in accumulate(map(len, framed)))
                raise PartlyWritten(error, whole) from None


@contextmanager
def _opened(path: str) -> Iterator[int]:
    flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
    try:
        file = os.open(path, flags, 0o666)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        file = os.open(path, flags, 0o666)
    try:
        yield file
    finally:
        os.close(file)


def _write(file: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(file, rest) :]
