"""Reads a file of rows again and again, while something else writes it."""

import os
from collections.abc import Iterator

from trackscore_tools.files.records import Record, read_records, record_of_line, starts_document
from trackscore_tools.files.text import decode_utf8

_CHECKED_BYTES = 256
_HEAD_BYTES = 1 << 16


class Rewritten(Exception):
    """What was read before no longer holds."""


class GrowingFile:
    """Plain JSON Lines is read on from where it ended. Any other form can only be read whole."""

    def __init__(self, path: str) -> None:
        """Raises `OSError`, also for a file that holds something other than rows."""
        next(read_records(path), None)
        self._path = path
        self._offset = self._lines = 0
        self._tail = b""
        """The bytes just before `_offset`."""
        self._was_read_whole = False
        self._seen: tuple[int, int, int] | None = None

    def new_records(self) -> Iterator[Record]:
        """Raises `Rewritten` or `OSError`."""
        status = os.stat(self._path)
        seen, self._seen = self._seen, (status.st_ino, status.st_size, status.st_mtime_ns)
        if seen == self._seen:
            return
        with open(self._path, "rb") as file:
            is_lines = _is_json_lines(file.read(_HEAD_BYTES))
            file.seek(self._offset - len(self._tail))
            has_only_grown = (
                is_lines and not self._was_read_whole and file.read(len(self._tail)) == self._tail
            )
            if seen and not (has_only_grown and seen[0] == status.st_ino and seen[1] < status.st_size):
                raise Rewritten
            if not is_lines:
                self._was_read_whole = True
                yield from read_records(self._path)
                return
            for line in file:
                text = decode_utf8(line).strip().lstrip("\ufeff")
                record = record_of_line(self._lines + 1, text) if text else None
                if not line.endswith(b"\n") and (not record or record.error):
                    # It may be only half written.
                    return
                self._offset, self._lines = self._offset + len(line), self._lines + line.endswith(b"\n")
                self._tail = (self._tail + line)[-_CHECKED_BYTES:]
                if record:
                    yield record


def _is_json_lines(head: bytes) -> bool:
    """In UTF-8, with line feeds. An empty file may become that."""
    first_line = decode_utf8(head).lstrip("\ufeff").strip().partition("\n")[0].strip()
    return not (
        head.startswith((b"PAR1", b"\x1f\x8b"))
        or b"\0" in head[:4]
        or "\r" in first_line
        or starts_document(first_line)
    )
