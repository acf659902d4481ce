"""Reads a file of rows: JSON Lines, one array, indented objects one after another, or Parquet."""

import errno
import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TextIO

from trackscore._protocol.security import FilePath
from trackscore._rows import Encoder, InvalidRowError, values
from trackscore._rows.routing import verifier_called
from trackscore.v1 import scoring_pb2 as pb
from trackscore_tools.files import parquet
from trackscore_tools.files.text import DAMAGED_TEXT, GZIP_START, is_damaged, open_text

Json = dict[str, Any]
LABELS = ("name", "source_id", "uuid")
_BETWEEN_OBJECTS = re.compile(r"[\s,\ufeff]*")
_ARRAY_START = re.compile(r"\[\s*([{\]]|$)")
# With more bad lines than this and no good one, a file gets one message and not one for each line.
_FEW_LINES = 3
_DECODER = json.JSONDecoder()
_CHECKED_BYTES = 256
_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Origin:
    """What a recording knows of a group besides its row and its completions."""

    row_id: str
    time: float
    step: int | None
    partial: bool
    """Other records may hold more of the same group."""
    working_folder: str
    defaults: Mapping[str, Any]
    """The scoring options that the client and the server had for a row without its own."""
    scores: Sequence[pb.Score] = ()
    """As the trainer got them."""


@dataclass(frozen=True)
class Record:
    line: int
    """Where the object starts, counting from 1; in Parquet or a recording, its number."""
    text: str
    """The object as it was written; empty for Parquet."""
    fields: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    """Why there are no `fields`."""
    origin: Origin | None = None

    def read(self, encoder: Encoder) -> tuple["Record", str]:
        """The record with its row among its fields, wherever the row was kept, and the row's verifier.

        Raises `InvalidRowError`.
        """
        if self.error:
            raise InvalidRowError(self.error)
        verifier, fields = sample = encoder.read(self.fields)
        # The client that scores the row does not know of --verifier, so the row has to name it.
        named = {"verifier": sample.name} if verifier == verifier_called(encoder.last_resort or "") else {}
        recorded = left_open(self.origin.defaults, fields, encoder) if self.origin else {}
        return replace(self, fields={**fields, **named, **recorded}), verifier

    @property
    def labels(self) -> dict[str, str | int]:
        """The fields that name the row, by which results can be joined to it."""
        return {key: self.fields[key] for key in LABELS if isinstance(self.fields.get(key), str | int)}


def left_open(options: Mapping[str, Any], fields: values.Fields, encoder: Encoder) -> dict[str, Any]:
    """Those of `options` that neither the row nor a flag sets."""
    return {
        name: value
        for name, value in options.items()
        if values.get(fields, name) is None and name not in encoder.defaults
    }


def read_records(path: FilePath) -> Iterator[Record]:
    """Each object in turn; what cannot be read is a record with an `error`. Raises `OSError`.

    JSON Lines and Parquet are streamed. The other two forms are held in memory as text.
    """
    if parquet.is_parquet(path):
        rows = enumerate(parquet.read_rows(path), 1)
        yield from _until_damaged(_record(number, "", row) for number, row in rows)
    else:
        with open_text(path) as file:
            yield from _unless_all_unreadable(_until_damaged(_records(file)), path)


def _until_damaged(records: Iterator[Record]) -> Iterator[Record]:
    number = 0
    try:
        for record in records:
            number = record.line
            yield record
    except (EOFError, zlib.error, OSError, UnicodeError) as error:
        yield Record(number + 1, "", error=f"the file is damaged from here on: {error}")


def _unless_all_unreadable(records: Iterator[Record], path: FilePath) -> Iterator[Record]:
    """Holds errors back until a row has shown that this is a file of rows."""
    errors: list[Record] = []
    for record in records:
        if not record.error:
            yield from chain(errors, [record], records)
            return
        errors.append(replace(record, text=""))
    if len(errors) > _FEW_LINES:
        cause = f"none of its {len(errors):,} lines is a row (line {errors[0].line}: {errors[0].error})"
        raise OSError(
            errno.EINVAL,
            f"{cause}; for annotations see `build`, and for a tracker's results `import`",
            os.fspath(path),
        )
    yield from errors


def _records(file: TextIO) -> Iterator[Record]:
    lines = ((number, text) for number, line in enumerate(file, 1) if (text := line.strip().lstrip("\ufeff")))
    first = next(lines, None)
    if first is None:
        return
    number, text = first
    if _starts_document(text):
        yield from _document(f"{text}\n{file.read()}", number)
        return
    for number, text in chain([first], lines):
        yield record_of_line(number, text)


def _starts_document(first_line: str) -> bool:
    """Whether a file is one array, or indented objects, and not JSON Lines."""
    return first_line == "{" or bool(_ARRAY_START.match(first_line))


def record_of_line(number: int, text: str) -> Record:
    try:
        return _record(number, text, json.loads(text))
    except (ValueError, RecursionError) as error:
        return Record(number, text, error=_not_json(error))


def _document(text: str, first_line: int) -> Iterator[Record]:
    """The objects of an array, or objects that follow one another. A broken one ends the reading."""
    number, place, counted, in_array = first_line, 0, 0, False
    while (gap := _BETWEEN_OBJECTS.match(text, place)) and (place := gap.end()) < len(text):
        number, counted = number + text.count("\n", counted, place), place
        if text[place] == ("]" if in_array else "["):
            in_array, place = not in_array, place + 1
            continue
        try:
            value, end = _DECODER.raw_decode(text, place)
        except (ValueError, RecursionError) as error:
            line = first_line + error.lineno - 1 if isinstance(error, json.JSONDecodeError) else number
            yield Record(line, "", error=f"{_not_json(error)}; nothing after it could be read")
            return
        yield _record(number, text[place:end], value)
        place = end
    if in_array:
        yield Record(number, "", error="the array is never closed: the file may be cut short")


def _record(number: int, text: str, value: object) -> Record:
    if is_damaged(text):
        return Record(number, text, error=DAMAGED_TEXT)
    if not isinstance(value, dict):
        return Record(number, text, error=f"a row must be a JSON object, not {text[:40]!r}")
    return Record(number, text, _with_usual_names(value))


def _with_usual_names(fields: dict[str, Any]) -> dict[str, Any]:
    """verl's files of rollouts have names of their own, in training and from `main_generation`."""
    if any(fields.get(name) is not None for name in ("completion", "completions", "response")):
        return fields
    if "gts" in fields and "output" in fields:
        names = {"gts": "ground_truth", "output": "completion", "input": "prompt"}
    elif isinstance(fields.get("responses"), list):
        names = {"responses": "completions"}
    else:
        return fields
    return {names.get(name, name): value for name, value in fields.items()}


def _not_json(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    return "not readable as JSON: it nests too deeply, or has an integer that is too long"


class Rewritten(Exception):
    """What was read before no longer holds."""


class GrowingFile:
    """A file of rows that is read again and again, while something else writes it.

    Plain JSON Lines is read on from where it ended. Any other form can only be read whole.
    """

    def __init__(self, path: str) -> None:
        """Raises `OSError`, also for a file that holds something other than rows."""
        next(read_records(path), None)
        self._path = path
        self._offset = self._lines = 0
        self._tail = b""
        """The bytes just before `_offset`. If they change, the file was rewritten."""
        self._was_read_whole = False
        self._seen: tuple[int, int, int] | None = None
        """The inode, size and time of change at the last reading."""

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
                text = line.decode(errors="surrogateescape").strip().lstrip("\ufeff")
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
    first_line = head.decode("utf-8-sig", "replace").strip().partition("\n")[0].strip()
    return not (
        head.startswith((b"PAR1", GZIP_START))
        or not json.detect_encoding(head).startswith("utf-8")
        or "\r" in first_line
        or _starts_document(first_line)
    )
