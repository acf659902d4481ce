"""Writes a recording's files so that many processes need no lock, and a kill damages nothing."""

import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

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


class GroupsFile:
    """The file that one process appends to."""

    def __init__(self, folder: str) -> None:
        self._folder, self._path = folder, ""

    def append(self, messages: Sequence[bytes]) -> None:
        if not self._path:
            name = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}"
            self._path = os.path.join(self._folder, recording.GROUPS_FOLDER, name + recording.GROUPS_SUFFIX)
        parts = [part for message in messages for part in (recording.header_of(message), message)]
        with _opened(self._path) as file:
            size = os.lseek(file, 0, os.SEEK_END)
            try:
                _write(file, b"".join(parts if size else [recording.FIRST_LINE, *parts]))
            except OSError:
                # Readers take half a message at the end of a file for granted, but nothing may follow it.
                if os.lseek(file, 0, os.SEEK_END) != size:
                    self._path = ""
                raise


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
