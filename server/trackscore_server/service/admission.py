"""Decides which calls a worker takes on, so that its threads and memory stay bounded."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import TypeVar

import numpy as np

from trackscore._protocol import wire
from trackscore_server.sandbox.limits import resident_bytes
from trackscore_server.service.threads import Threads
from trackscore_server.verifiers.base import Abandoned
from trackscore_server.verifiers.settings import Limits

# When a worker is full, calls take turns of this length.
_TURN_SECONDS = 2.0
# A call keeps its thread until its accepted groups are answered, and only a few threads are spare.
_MOST_LEAVING = 4
# For each place, so many more calls may wait for a judge. They take a sleeping thread or two, and no CPU.
# A stream counts as several, since it may yet send a message of the largest size.
_ASIDE_FOR_EACH_PLACE, _CALLS_A_STREAM = 64, 16
# While calls keep stepping aside, a place is about to be free. To wait for it is far cheaper than to turn a
# burst of thousands away, and spares the streams that would be evicted for them.
_TURNOVER_SECONDS = 0.25
_BYTES_PER_MESSAGE = 64
# Each item of a repeated message in field 1 or 2, as the schema's are, starts with one of these bytes.
_REPEATED_MESSAGE_TAGS = (0x0A, 0x12)
# A packed number takes one byte on the wire, and eight in an array that grows by doubling.
_BYTES_PER_WIRE_BYTE = 16
# Half of the 4 GB that a worker may use for scoring. The other half is for what work in hand may yet take:
# the verifiers' working memory, and the results of the oldest request, which is never handed back.
_HIGH_WATER_BYTES = 2_000_000_000
_MEMORY_CHECK_SECONDS = 0.02
Request = TypeVar("Request")


class HandedBack(Abandoned):
    """The call should be tried again later; the argument is a value for the handback trailer.

    Raised in the middle of a group, it stops the scoring as a client that has gone does.
    """


class AdmittedCall:
    """Its handler keeps `idle_since`, `sending_since` and `is_waiting` up to date."""

    def __init__(
        self, hand_back: Callable[[str], None], cancel: Callable[[], object], *, is_stream: bool
    ) -> None:
        self.room_aside = _CALLS_A_STREAM if is_stream else 1
        self.hand_back = hand_back
        """Ends the call with a retryable status, once its accepted groups are answered."""
        self.cancel = cancel
        self.admitted_at = time.monotonic()
        self.idle_since: float | None = None
        self.sending_since: float | None = None
        self.is_waiting = self.evicted = False
        self.memory_check_at = 0.0


class Admission:
    def __init__(self, limits: Limits, *, max_calls: int, threads: Threads) -> None:
        self._limits, self._max_calls, self._threads = limits, max_calls, threads
        # Where threads are too scarce even for `max_calls`, none are spent on waiting.
        self._room_aside = _ASIDE_FOR_EACH_PLACE * max_calls if max_calls == limits.max_calls else 0
        self._changed = threading.Condition()
        self._calls: list[AdmittedCall] = []
        self._aside: set[AdmittedCall] = set()
        """Those that have given up their places, since they wait for another service."""
        self._working: dict[AdmittedCall, int] = {}
        """The share of `max_working_bytes` that each call at work holds, the oldest request first."""
        self._turning_over_until = 0.0
        self._draining = False

    @contextmanager
    def admit(self, call: AdmittedCall) -> Iterator[None]:
        with self._changed:
            while len(self._calls) >= self._max_calls and time.monotonic() < self._turning_over_until:
                self._changed.wait(_TURNOVER_SECONDS)
            if self._draining:
                raise HandedBack(wire.DRAINING)
            staying = [other for other in self._calls if not other.evicted]
            if len(staying) >= self._max_calls and not self._evict(staying):
                raise HandedBack(wire.OVERLOADED)
            self._calls.append(call)
        try:
            yield
        finally:
            with self._changed:
                if call in self._aside:
                    self._aside.remove(call)
                    self._room_aside += call.room_aside
                    self._threads.add_handlers(-1)
                else:
                    self._calls.remove(call)
                self._changed.notify_all()

    def step_aside(self, call: AdmittedCall) -> None:
        """Frees the place of a call that waits for another service, so that it keeps no other call out."""
        with self._changed:
            if call in self._calls and not call.evicted and call.room_aside <= self._room_aside:
                self._calls.remove(call)
                self._aside.add(call)
                self._room_aside -= call.room_aside
                self._threads.add_handlers(1)
                self._turning_over_until = time.monotonic() + _TURNOVER_SECONDS
                self._changed.notify()

    @contextmanager
    def work_on(
        self, call: AdmittedCall, request: bytes, parse: Callable[[bytes], Request]
    ) -> Iterator[Request]:
        """Gives the parsed request, if there is room for it. One that is alone is always taken."""
        nested_bytes, most = _nested_bytes(request), self._limits.max_working_bytes
        # The cap lets one request that grows a lot when parsed be scored beside ordinary ones, but never two.
        share = max(len(request), min(nested_bytes, most * 3 // 4))
        needed_bytes = nested_bytes + _BYTES_PER_WIRE_BYTE * len(request)
        with self._changed:
            is_full = self._working and sum(self._working.values()) + share > most
            # Results that a peer has yet to read take memory too, and so do the groups that wait.
            is_alone = not self._working and not any(
                other.is_waiting or (other is not call and other.sending_since is not None)
                for other in chain(self._calls, self._aside)
            )
            if is_full or not (is_alone or _has_memory_for(needed_bytes)):
                raise self._overloaded()
            # Under the lock, so that the next request is judged with this one's memory in use.
            parsed = parse(request)
            self._working[call] = share
        del request
        try:
            yield parsed
        finally:
            with self._changed:
                del self._working[call]

    def check_memory(self, call: AdmittedCall) -> None:
        """For a call at work. Near the bound, it raises `HandedBack` for all but the oldest request.

        No request shows beforehand how large its results will be.
        """
        if len(self._working) > 1 and (now := time.monotonic()) >= call.memory_check_at:
            call.memory_check_at = now + _MEMORY_CHECK_SECONDS
            with self._changed:
                if call is not next(iter(self._working)) and not _has_memory_for(0):
                    raise self._overloaded()

    def drain(self, grace_seconds: float) -> None:
        """Refuses new calls, hands back the open ones, and waits for them to end."""
        deadline = time.monotonic() + grace_seconds
        with self._changed:
            self._draining = True
            for call in chain(self._calls, self._aside):
                call.hand_back(wire.DRAINING)
            while (self._calls or self._aside) and time.monotonic() < deadline:
                self._cancel_unread()
                self._changed.wait(0.1)

    def _overloaded(self) -> HandedBack:
        self._cancel_unread()
        return HandedBack(wire.OVERLOADED)

    def _cancel_unread(self) -> None:
        """Cancels the calls whose peers have stopped reading, since no status could reach them."""
        for call in chain(self._calls, self._aside):
            if _overdue(call.sending_since):
                call.cancel()

    def _evict(self, staying: list[AdmittedCall]) -> bool:
        """Frees the place of a call that has had its turn: one that is not using it, else the oldest."""
        self._cancel_unread()
        call = next((c for c in staying if _overdue(c.idle_since) or _overdue(c.sending_since)), staying[0])
        if len(self._calls) - len(staying) >= _MOST_LEAVING or not _overdue(call.admitted_at):
            return False
        call.evicted = True
        call.hand_back(wire.IDLE if _overdue(call.idle_since) else wire.OVERLOADED)
        return True


def _has_memory_for(size_bytes: int) -> bool:
    return resident_bytes() + size_bytes <= _HIGH_WATER_BYTES


def _nested_bytes(request: bytes) -> int:
    """Roughly, what a request's nested messages take once parsed: an empty one is 2 bytes on the wire."""
    data = np.frombuffer(request, np.uint8)
    return _BYTES_PER_MESSAGE * sum(int(np.count_nonzero(data == tag)) for tag in _REPEATED_MESSAGE_TAGS)


def _overdue(since: float | None) -> bool:
    return since is not None and time.monotonic() - since > _TURN_SECONDS
