"""The thread that stores a process's groups, so that neither a step nor an event loop waits for the disk."""

import logging
import os
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from trackscore._recording.files import GroupsFile
from trackscore._rows import values

log = logging.getLogger("trackscore")

# Writing begins when the step's groups stop coming, and at the latest after the second of these.
_QUIET_SECONDS, _MOST_DELAY_SECONDS = 0.03, 0.5
_BATCH_BYTES = 1 << 20
# Past the first, callers wait for a disk that works. Past the second, it hangs, and groups are left out.
_BEHIND_BYTES, _MOST_WAITING_BYTES = 32 << 20, 256 << 20
_HUNG_SECONDS = 5.0
_WARN_EVERY_SECONDS = 60


class _Item(NamedTuple):
    folder: str
    prepare: Callable[[str], bytes | None]
    """Takes the working folder, and gives the message to append, if any."""
    size_bytes: int
    added_at: float


class Writer:
    """Its thread runs only while groups wait. It is no daemon, so a program that ends waits for it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Starts with no groups and with files of its own, as a forked child must."""
        self._lock = threading.Lock()
        self._waiting: deque[_Item] = deque()
        self._waiting_bytes = 0
        self._thread: threading.Thread | None = None
        self._progressed_at = 0.0
        self._files: dict[str, GroupsFile] = {}
        self._left_out: Counter[str] = Counter()
        self._warned_at: dict[str, float] = {}

    def add(self, folder: str, prepare: Callable[[str], bytes | None], size_bytes: int) -> None:
        self.wait(until_bytes=_BEHIND_BYTES)
        if self._waiting_bytes > _MOST_WAITING_BYTES:
            self.warn(folder, 1, "the disk does not answer")
            return
        with self._lock:
            self._waiting.append(_Item(folder, prepare, size_bytes, time.monotonic()))
            self._waiting_bytes += size_bytes
            if self._thread and self._thread.is_alive():
                return
            self._progressed_at = time.monotonic()
            self._thread = threading.Thread(target=self._run, name="trackscore-record", daemon=False)
            try:
                self._thread.start()
            except RuntimeError as error:
                # The groups stay, for the next call to try again.
                self.warn(folder, 0, error)

    def wait(self, until_bytes: int = 0) -> None:
        """Until no more than so much is unwritten, or the disk hangs."""
        while self._waiting_bytes > until_bytes and time.monotonic() - self._progressed_at < _HUNG_SECONDS:
            time.sleep(0.002)

    def warn(self, folder: str, groups: int, cause: object) -> None:
        self._left_out[folder] += groups
        now = time.monotonic()
        if folder not in self._warned_at or now - self._warned_at[folder] > _WARN_EVERY_SECONDS:
            self._warned_at[folder] = now
            message = "trackscore cannot record in %r, and scores on (groups left out so far: %d): %s"
            log.warning(message, folder, self._left_out[folder], cause)

    def _run(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._thread = None
                    return
            while (now := time.monotonic()) < min(
                self._waiting[-1].added_at + _QUIET_SECONDS, self._waiting[0].added_at + _MOST_DELAY_SECONDS
            ) and self._waiting_bytes < _BEHIND_BYTES // 2:
                self._progressed_at = now
                time.sleep(_QUIET_SECONDS / 3)
            batch, size_bytes = [], 0
            while self._waiting and size_bytes < _BATCH_BYTES:
                batch.append(self._waiting.popleft())
                size_bytes += batch[-1].size_bytes
            self._write(batch)
            with self._lock:
                self._waiting_bytes -= size_bytes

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
                self._files.setdefault(folder, GroupsFile(folder)).append(some)
            except Exception as error:
                self.warn(folder, len(some), error)
        self._progressed_at = time.monotonic()


def _working_folder() -> str:
    try:
        return values.sendable(os.getcwd())
    except OSError:
        return ""


WRITER = Writer()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=WRITER.reset)
