"""Opens text files as people save them, and writes files whole or not at all."""

import codecs
import errno
import gzip
import io
import os
import signal
import sys
import threading
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from trackscore._protocol.security import FilePath

DAMAGED_TEXT = "the text is not valid UTF-8 or UTF-16; save the file as UTF-8"
# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_drafts: dict[Path, int] = {}
"""The files that `replacing` is writing, each with its process's id."""
_UNDECODABLE = "\udcff"
codecs.register_error("trackscore-mark", lambda error: (_UNDECODABLE, getattr(error, "end", 0)))


@contextmanager
def open_text(path: FilePath) -> Iterator[TextIO]:
    """Reads UTF-8, UTF-16 or UTF-32, gzipped or not, with any line ending; `-` is standard input.

    Bytes that do not decode are marked, so that `is_damaged` can refuse their line and no other.
    """
    with ExitStack() as stack:
        # A reader of its own for standard input: at exit, Python aborts if a thread still holds sys.stdin's.
        source = os.dup(sys.stdin.fileno()) if path == "-" else path
        stream: Any = stack.enter_context(open(source, "rb"))
        if stream.peek(2)[:2] == b"\x1f\x8b":
            stream = stack.enter_context(gzip.open(stream))
        try:
            head = stream.peek(4)[:4]
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise OSError(errno.EIO, f"the gzip data is damaged: {error}", os.fspath(path)) from None
        yield io.TextIOWrapper(stream, _encoding(head), errors="trackscore-mark")


def decode_utf8(data: bytes) -> str:
    """With the marks of `open_text`."""
    return data.decode(errors="trackscore-mark")


def is_damaged(text: str) -> bool:
    return _UNDECODABLE in text


def _encoding(head: bytes) -> str:
    for marks, encoding in _MARKS:
        if head.startswith(marks):
            return encoding
    # With no mark, UTF-16 shows in the zero byte of its first, ASCII, character.
    if len(head) == 4 and head[:2].count(0) == 1:
        return "utf-16-le" if head[0] else "utf-16-be"
    return "utf-8-sig"


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A path to write, which takes the place of `path` only if the block succeeds."""
    target = Path(path)
    if target.exists() and not target.is_file():
        # A device or a pipe cannot be replaced, and a folder should fail before the work is done.
        yield target
        return
    target = target.resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.part")
    with _removed_at_the_end(draft):
        try:
            draft.touch()
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        yield draft
        draft.replace(target)


@contextmanager
def _removed_at_the_end(draft: Path) -> Iterator[None]:
    """Also when a signal ends the process, which skips every `finally`."""
    _drafts[draft] = os.getpid()
    # Only the main thread may set handlers, and a program's own are left alone.
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDING_SIGNALS if is_main and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, _remove_drafts_and_die)
        yield
    finally:
        _remove(draft)
        del _drafts[draft]
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _remove_drafts_and_die(number: int, frame: object) -> None:
    for draft, owner in _drafts.copy().items():
        # A forked helper inherits this handler, and the draft is not its own.
        if owner == os.getpid():
            _remove(draft)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    # A container's first process is immune to the default action.
    os._exit(128 + number)


def _remove(draft: Path) -> None:
    with suppress(OSError):
        draft.unlink()


@contextmanager
def write_text(path: FilePath | None) -> Iterator[TextIO]:
    """UTF-8 output, gzipped for a name that ends in .gz; None and `-` are standard output."""
    if path is None or path == "-":
        yield sys.stdout
        return
    opener: Any = gzip.open if os.fspath(path).endswith(".gz") else open
    with replacing(path) as draft, opener(draft, "wt", encoding="utf-8", newline="\n") as file:
        yield file
