"""Opens text files as people save them, and writes files whole or not at all."""

import errno
import gzip
import io
import json
import os
import re
import shutil
import sys
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from trackscore._protocol.security import FilePath

DAMAGED_TEXT = "the text is not valid UTF-8 or UTF-16; save the file as UTF-8"
GZIP_START = b"\x1f\x8b"
# What Python's "surrogateescape" puts in place of a byte that does not decode.
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


@contextmanager
def open_text(path: FilePath) -> Iterator[TextIO]:
    """Reads UTF-8, UTF-16 or UTF-32, gzipped or not, with any line ending; `-` is standard input.

    Bytes that do not decode are escaped, so that `is_damaged` can refuse their line and no other.
    """
    with ExitStack() as stack:
        # A reader of its own for standard input: at exit, Python aborts if a thread still holds sys.stdin's.
        source = os.dup(sys.stdin.fileno()) if path == "-" else path
        stream: Any = stack.enter_context(open(source, "rb"))
        if stream.peek(2).startswith(GZIP_START):
            stream = stack.enter_context(gzip.open(stream))
        try:
            encoding = json.detect_encoding(stream.peek(4))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise OSError(errno.EIO, f"the gzip data is damaged: {error}", os.fspath(path)) from None
        yield io.TextIOWrapper(stream, encoding, errors="surrogateescape")


def is_damaged(text: str) -> bool:
    return not text.isascii() and bool(_ESCAPED_BYTE.search(text))


@contextmanager
def write_text(path: FilePath | None) -> Iterator[TextIO]:
    """UTF-8 output, gzipped for a name that ends in .gz; None and `-` are standard output."""
    if path is None or path == "-":
        yield sys.stdout
        return
    with _write_bytes(path) as file:
        stream: Any = gzip.GzipFile("", "wb", fileobj=file) if os.fspath(path).endswith(".gz") else file
        with io.TextIOWrapper(stream, encoding="utf-8", newline="\n") as text:
            yield text


@contextmanager
def _write_bytes(path: FilePath) -> Iterator[IO[bytes]]:
    """The bytes wait in a file without a name, so a process that is killed leaves nothing behind."""
    if _is_special(Path(path)):
        with open(path, "wb") as file:
            yield file
        return
    with replacing(path) as draft, tempfile.TemporaryFile(dir=draft.parent) as unnamed:
        with open(unnamed.fileno(), "wb", closefd=False) as file:
            yield file
        unnamed.seek(0)
        with open(draft, "wb") as file:
            shutil.copyfileobj(unnamed, file)


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A path to create, which takes the place of `path` only if the block succeeds."""
    if _is_special(Path(path)):
        yield Path(path)
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        # A folder that cannot be written to should fail before the work is done, under the user's name.
        draft.touch()
        draft.unlink()
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _is_special(path: Path) -> bool:
    """A device, a pipe or a folder, none of which can be replaced by a file."""
    return path.exists() and not path.is_file()
