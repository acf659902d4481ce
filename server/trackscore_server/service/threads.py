"""A worker's threads. When the system refuses one more, calls wait or are turned away, and nothing breaks.

`ThreadPoolExecutor.submit` raises instead, and that ends the thread on which gRPC accepts calls.
"""

import logging
import resource
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from trackscore_server.sandbox.limits import memory_in_use

log = logging.getLogger(__name__)

# An open stream holds one handler's thread. These are left for health checks, reflection and refusals.
_SPARE_HANDLERS = 16
_USUAL_STACK_BYTES = 8 << 20
Work = Callable[[], None]


def calls_that_fit(max_calls: int) -> int:
    """Fewer, if under `ulimit -v` their threads' stacks would take over half of what is left for scoring."""
    limit, stack = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_STACK))
    if limit == resource.RLIM_INFINITY:
        return max_calls
    threads = (limit - memory_in_use()) // 2 // (stack if stack > 0 else _USUAL_STACK_BYTES)
    fitting = max((threads - _SPARE_HANDLERS) // 2, 1)
    if fitting < max_calls:
        log.warning("the limit on address space leaves room for %d calls at once, not %d", fitting, max_calls)
    return min(fitting, max_calls)


class Threads:
    """gRPC's executor. Handlers and the threads that they start share it, so that none idles uselessly."""

    def __init__(self, max_calls: int) -> None:
        self._free_handlers = max_calls + _SPARE_HANDLERS
        self._lock = threading.Lock()
        self._idle: list[SimpleQueue[Work]] = []
        self._waiting: deque[Work] = deque()
        self._has_warned = False

    def submit(self, handler: Callable[..., Any], *arguments: Any) -> "Future[Any]":
        """Runs a handler, now or when a thread is free."""
        future: Future[Any] = Future()

        def work() -> None:
            try:
                future.set_result(handler(*arguments))
            except Exception as error:
                future.set_exception(error)
            with self._lock:
                self._free_handlers += 1

        with self._lock:
            self._waiting.append(work)
            self._start_waiting()
        return future

    def add_handlers(self, count: int) -> None:
        """Changes how many handlers may run at once."""
        with self._lock:
            self._free_handlers += count
            self._start_waiting()

    def start_now(self, work: Work) -> bool:
        """False if no thread can be had."""
        with self._lock:
            return self._hand_over(work)

    def _start_waiting(self) -> None:
        while self._waiting and self._free_handlers > 0 and self._hand_over(self._waiting[0]):
            self._next_handler()

    def _next_handler(self) -> Work:
        self._free_handlers -= 1
        return self._waiting.popleft()

    def _hand_over(self, work: Work) -> bool:
        if self._idle:
            inbox = self._idle.pop()
        else:
            inbox = SimpleQueue()
            try:
                threading.Thread(target=self._serve, args=(inbox,), name="call", daemon=True).start()
            except RuntimeError as error:
                if not self._has_warned:
                    log.warning("%s; calls will take turns on the threads that there are", error)
                self._has_warned = True
                return False
        inbox.put(work)
        return True

    def _serve(self, inbox: "SimpleQueue[Work]") -> None:
        while True:
            inbox.get()()
            with self._lock:
                if self._waiting and self._free_handlers > 0:
                    inbox.put(self._next_handler())
                else:
                    self._idle.append(inbox)
