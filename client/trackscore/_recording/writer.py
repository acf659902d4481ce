"""The thread that stores a process's groups, so that neither a step nor an event loop waits for the disk.

Each process appends to a file of its own, so that none needs a lock and a kill damages nothing.
"""

import atexit
import logging
import multiprocessing
import os
import queue
import threading
import time
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from trackscore._protocol import recording
from trackscore._rows import values

log = logging.getLogger("trackscore")

# Writing begins when a step's groups have stopped coming, or when the first has waited long.
_QUIET_SECONDS, _MOST_DELAY_SECONDS = 0.03, 0.5
_BATCH_BYTES = 1 << 20
# With so much unwritten, callers wait for the disk, unless it hangs.
_BEHIND_BYTES = 32 << 20
# With so much, further groups are left out of the recording.
_MOST_WAITING_BYTES = 256 << 20
_HUNG_SECONDS = 5.0
_WARN_EVERY_SECONDS = 60


class _Item(NamedTuple):
    folder: str
    prepare: Callable[[str], bytes | None]
    """Takes the working folder, and gives the message to append, if any."""
    size_bytes: int
    added_at: float
    waiter: "queue.SimpleQueue[None] | None"
    """Told when the group has been dealt with, if its caller waits for that."""


class Writer:
    """Its thread runs only while groups wait. It is no daemon, so a program that ends waits for it."""

    def __init__(self) -> None:
        self._first_pid = os.getpid()
        self.reset()

    def reset(self) -> None:
        """Starts with no groups and with files of its own, as a forked child must."""
        self._lock = threading.Lock()
        self._waiting: deque[_Item] = deque()
        self._waiting_bytes = 0
        self._unwritten: Counter[str] = Counter()
        self._thread: threading.Thread | None = None
        self._progressed_at = 0.0
        self._paths: dict[str, str] = {}
        """The file that this process appends to, by the recording's folder."""
        self._left_out: Counter[str] = Counter()
        self._untold: dict[str, str] = {}
        """For each folder whose count has grown since its last warning, the latest cause."""
        self._warned_at: dict[str, float] = {}

    def add(self, folder: str, prepare: Callable[[str], bytes | None], size_bytes: int) -> None:
        self._wait_for_disk(until_bytes=_BEHIND_BYTES)
        if self._waiting_bytes > _MOST_WAITING_BYTES:
            self.warn(folder, 1, "the disk does not answer")
            return
        waiter = queue.SimpleQueue[None]() if self._may_end_abruptly() else None
        with self._lock:
            self._waiting.append(_Item(folder, prepare, size_bytes, time.monotonic(), waiter))
            self._waiting_bytes += size_bytes
            self._unwritten[folder] += 1
        self._start()
        if waiter:
            while self._disk_answers():
                with suppress(queue.Empty):
                    waiter.get(timeout=_QUIET_SECONDS)
                    return
            self._warn_of_unwritten()

    def wait(self) -> None:
        """Waits until all is written or the disk hangs, and then gives the count of what is missing."""
        self._start()
        self._wait_for_disk(until_bytes=0)
        self._warn_of_unwritten()
        for folder in list(self._untold):
            self._tell(folder)

    def warn(self, folder: str, groups: int, cause: object) -> None:
        """Counts groups that are left out. A warning gives the total, now or later."""
        with self._lock:
            self._left_out[folder] += groups
            self._untold[folder] = str(cause)
        quiet_seconds = time.monotonic() - self._warned_at.get(folder, float("-inf"))
        if quiet_seconds > _WARN_EVERY_SECONDS or self._may_end_abruptly():
            self._tell(folder)

    def _may_end_abruptly(self) -> bool:
        """Whether this process may end without waiting for the thread, so that callers must wait instead.

        A pool ends its workers with a signal, and a forked child leaves by `os._exit`.
        """
        return os.getpid() != self._first_pid or multiprocessing.current_process().daemon

    def _tell(self, folder: str) -> None:
        with self._lock:
            cause, total = self._untold.pop(folder, None), self._left_out[folder]
            self._warned_at[folder] = time.monotonic()
        if cause is not None:
            message = "trackscore cannot record in %r, and scores on (groups left out so far: %d): %s"
            log.warning(message, folder, total, cause)

    def _warn_of_unwritten(self) -> None:
        if self._disk_answers():
            return
        with self._lock:
            unwritten = +self._unwritten
        for folder, count in unwritten.items():
            message = (
                "trackscore has yet to record %d groups in %r, which are lost if this process ends first"
            )
            log.warning(message, count, folder)

    def _disk_answers(self) -> bool:
        return time.monotonic() - self._progressed_at < _HUNG_SECONDS

    def _wait_for_disk(self, *, until_bytes: int) -> None:
        while self._waiting_bytes > until_bytes and self._disk_answers():
            time.sleep(0.002)

    def _start(self) -> None:
        with self._lock:
            if not self._waiting or (self._thread and self._thread.is_alive()):
                return
            self._progressed_at = time.monotonic()
            self._thread = threading.Thread(target=self._run, name="trackscore-record", daemon=False)
            with suppress(RuntimeError):
                self._thread.start()
                return
            # The system refuses one more thread, or Python is exiting, so the caller does the writing.
            self._thread = threading.current_thread()
        try:
            self._run(gather=False)
        finally:
            with self._lock:
                if self._thread is threading.current_thread():
                    self._thread = None

    def _run(self, *, gather: bool = True) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._thread = None
                    return
            while gather and self._may_gather_more():
                self._progressed_at = time.monotonic()
                time.sleep(_QUIET_SECONDS / 3)
            batch, size_bytes = [], 0
            while self._waiting and size_bytes < _BATCH_BYTES:
                batch.append(self._waiting.popleft())
                size_bytes += batch[-1].size_bytes
            self._write(batch)
            with self._lock:
                self._waiting_bytes -= size_bytes
                self._unwritten.subtract(item.folder for item in batch)
            for item in batch:
                if item.waiter:
                    item.waiter.put(None)

    def _may_gather_more(self) -> bool:
        first, last = self._waiting[0], self._waiting[-1]
        due_at = min(last.added_at + _QUIET_SECONDS, first.added_at + _MOST_DELAY_SECONDS)
        return not last.waiter and time.monotonic() < due_at and self._waiting_bytes < _BEHIND_BYTES // 2

    def _write(self, batch: list[_Item]) -> None:
        messages: defaultdict[str, list[bytes]] = defaultdict(list)
        working_folder = _working_folder()
        for item in batch:
            try:
                if message := item.prepare(working_folder):
                    messages[item.folder].append(message)
            except Exception as error:
                self.warn(item.folder, 1, error)
            self._progressed_at = time.monotonic()
        for folder, some in messages.items():
            try:
                self._append(folder, some)
            except Exception as error:
                self.warn(folder, len(some), error)
        self._progressed_at = time.monotonic()

    def _append(self, folder: str, messages: list[bytes]) -> None:
        name = (
            f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}{recording.GROUPS_SUFFIX}"
        )
        path = self._paths.setdefault(folder, os.path.join(folder, recording.GROUPS_FOLDER, name))
        os.makedirs(os.path.dirname(path), exist_ok=True)
        size = os.path.getsize(path) if os.path.exists(path) else 0
        framed = [recording.header_of(message) + message for message in messages]
        if not size:
            framed[0] = recording.FIRST_LINE + framed[0]
        try:
            with open(path, "ab") as file:
                file.write(b"".join(framed))
        except OSError as error:
            written = os.path.getsize(path) - size if os.path.exists(path) else 0
            if written:
                # Readers accept half a message at the end of a file, but nothing may follow it.
                del self._paths[folder]
            self.warn(folder, sum(end > written for end in accumulate(map(len, framed))), error)


def _working_folder() -> str:
    try:
        return values.sendable(os.getcwd())
    except OSError:
        return ""


WRITER = Writer()
atexit.register(WRITER.wait)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=WRITER.reset)
