"""Bounds a process's memory, by bounding how many of its threads take texts apart at once.

A completion swells up to a hundredfold as it is read. Python runs one thread at a time, so more threads at
this work would finish no sooner.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from google.protobuf.message import Message

from trackscore_server.verifiers.base import Prediction

# Past either of these, work goes to a lane of its own, where it holds up no ordinary group.
_LARGE_COMPLETION, _LARGE_WORK = 1 << 18, 1 << 21
_POLL_SECONDS = 0.1


class _Lane:
    """First come, first served."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._lock = threading.Lock()
        self._turns: deque[threading.Lock] = deque()
        """The first `width` are at work."""

    @contextmanager
    def turn(self, keep_alive: Callable[[], None]) -> Iterator[None]:
        # A lock that is released when the turn comes. An `Event` takes far longer to make.
        mine = threading.Lock()
        try:
            with self._lock:
                self._turns.append(mine)
                if len(self._turns) > self._width:
                    mine.acquire()
            while not mine.acquire(timeout=_POLL_SECONDS):
                keep_alive()
            yield
        finally:
            with self._lock:
                was_at_work = self._turns.index(mine) < self._width
                self._turns.remove(mine)
                if was_at_work and len(self._turns) >= self._width:
                    self._turns[self._width - 1].release()


_ORDINARY, _LARGE = _Lane(2), _Lane(1)


@contextmanager
def workspace(
    predictions: Iterable[Prediction], keep_alive: Callable[[], None], *, rows: Iterable[Message] = ()
) -> Iterator[None]:
    """Waits for a turn to work on these. The block must not wait for a sandbox, a peer or another turn."""
    sizes = [len(p) if isinstance(p, str) else p.ByteSize() for p in predictions]
    total = sum(sizes) + sum(row.ByteSize() for row in rows)
    is_large = max(sizes, default=0) > _LARGE_COMPLETION or total > _LARGE_WORK
    with (_LARGE if is_large else _ORDINARY).turn(keep_alive):
        yield
