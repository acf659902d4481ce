"""Decides which calls a worker takes on, so that its threads and memory stay bounded."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from trackscore._protocol import wire
from trackscore_server.verifiers.settings import Limits

# When a worker is full, calls take turns of this length.
_TURN_SECONDS = 2.0
# A call keeps its thread until its accepted groups are answered, and only a few threads are spare.
_MOST_LEAVING = 4
_BYTES_PER_MESSAGE = 64
# Each item of a repeated message in field 1 or 2, as the schema's are, starts with one of these bytes.
_REPEATED_MESSAGE_TAGS = (0x0A, 0x12)


class Refused(Exception):
    """The call should be tried again later; the argument is a value for the handback trailer."""


class Call:
    """An admitted call. Its handler keeps the two times up to date."""

    def __init__(self, hand_back: Callable[[str], None], cancel: Callable[[], object]) -> None:
        self.hand_back = hand_back
        """Ends the call with a retryable status, once its accepted groups are answered."""
        self.cancel = cancel
        self.admitted_at = time.monotonic()
        self.idle_since: float | None = None
        self.sending_since: float | None = None
        self.evicted = False


class Admission:
    def __init__(self, limits: Limits, *, max_calls: int) -> None:
        self._limits, self._max_calls = limits, max_calls
        self._changed = threading.Condition()
        self._calls: list[Call] = []
        self._working_bytes = 0
        self._draining = False

    @contextmanager
    def admit(self, call: Call) -> Iterator[None]:
        with self._changed:
            if self._draining:
                raise Refused(wire.DRAINING)
            staying = [other for other in self._calls if not other.evicted]
            if len(staying) >= self._max_calls and not self._evict(staying):
                raise Refused(wire.OVERLOADED)
            self._calls.append(call)
        try:
            yield
        finally:
            with self._changed:
                self._calls.remove(call)
                self._changed.notify_all()

    def share_of(self, request: bytes) -> int:
        """How much of `max_working_bytes` a request takes."""
        # With this cap, one request that swells can be scored beside ordinary ones, but never two.
        return max(len(request), min(_parsed_bytes(request), self._limits.max_working_bytes * 3 // 4))

    @contextmanager
    def work_on(self, size_bytes: int) -> Iterator[None]:
        """Holds a share of `max_working_bytes`. A message that is alone is always taken."""
        with self._changed:
            if self._working_bytes and self._working_bytes + size_bytes > self._limits.max_working_bytes:
                self._cancel_unread()
                raise Refused(wire.OVERLOADED)
            self._working_bytes += size_bytes
        try:
            yield
        finally:
            with self._changed:
                self._working_bytes -= size_bytes

    def drain(self, grace_seconds: float) -> None:
        """Refuses new calls, hands back the open ones, and waits for them to end."""
        deadline = time.monotonic() + grace_seconds
        with self._changed:
            self._draining = True
            for call in self._calls:
                call.hand_back(wire.DRAINING)
            while self._calls and time.monotonic() < deadline:
                self._cancel_unread()
                self._changed.wait(0.1)

    def _cancel_unread(self) -> None:
        """No status can reach a peer that does not read."""
        for call in self._calls:
            if _overdue(call.sending_since):
                call.cancel()

    def _evict(self, staying: list[Call]) -> bool:
        """Frees the place of a call that has had its turn: one that is not using it, else the oldest."""
        self._cancel_unread()
        call = next((c for c in staying if _overdue(c.idle_since) or _overdue(c.sending_since)), staying[0])
        if len(self._calls) - len(staying) >= _MOST_LEAVING or not _overdue(call.admitted_at):
            return False
        call.evicted = True
        call.hand_back(wire.IDLE if _overdue(call.idle_since) else wire.OVERLOADED)
        return True


def _parsed_bytes(request: bytes) -> int:
    """Roughly, what a request's nested messages take once parsed: an empty one is 2 bytes on the wire."""
    data = np.frombuffer(request, np.uint8)
    return _BYTES_PER_MESSAGE * sum(int(np.count_nonzero(data == tag)) for tag in _REPEATED_MESSAGE_TAGS)


def _overdue(since: float | None) -> bool:
    return since is not None and time.monotonic() - since > _TURN_SECONDS
