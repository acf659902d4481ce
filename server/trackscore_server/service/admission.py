"""Decides which calls a worker takes on, so that its threads and memory stay bounded."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from trackscore._transport import wire
from trackscore_server.verifiers.settings import Limits

# A call that has kept the server waiting this long loses its place, when another needs it.
_PATIENCE_SECONDS = 2.0


class Refused(Exception):
    """The call should be tried again later; the argument is a value for the handback trailer."""


class Call:
    """An admitted call. Its handler keeps the two times up to date."""

    def __init__(self, hand_back: Callable[[str], None], cancel: Callable[[], object]) -> None:
        self.hand_back = hand_back
        """Ends the call with a retryable status, once its accepted groups are answered."""
        self.cancel = cancel
        self.idle_since: float | None = None
        self.sending_since: float | None = None
        self.evicted = False

    def cancel_if_unread(self) -> bool:
        """No status can reach a peer that does not read, so such a call is cancelled."""
        unread = _overdue(self.sending_since)
        if unread:
            self.cancel()
        return unread


class Admission:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._changed = threading.Condition()
        self._calls: list[Call] = []
        self._working_bytes = 0
        self._draining = False

    @contextmanager
    def admit(self, call: Call) -> Iterator[None]:
        with self._changed:
            if self._draining:
                raise Refused(wire.DRAINING)
            if (
                sum(not other.evicted for other in self._calls) >= self._limits.max_calls
                and not self._evict()
            ):
                raise Refused(wire.OVERLOADED)
            self._calls.append(call)
        try:
            yield
        finally:
            with self._changed:
                self._calls.remove(call)
                self._changed.notify_all()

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
        for call in self._calls:
            call.cancel_if_unread()

    def _evict(self) -> bool:
        for call in self._calls:
            if not call.evicted and (call.cancel_if_unread() or _overdue(call.idle_since)):
                call.evicted = True
                call.hand_back(wire.IDLE)
                return True
        return False


def _overdue(since: float | None) -> bool:
    return since is not None and time.monotonic() - since > _PATIENCE_SECONDS
