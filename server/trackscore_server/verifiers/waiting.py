"""Results that wait for another service, such as a judge, without holding a thread."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

T = TypeVar("T")
U = TypeVar("U")
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Waiting(Generic[T]):
    """Once all the `futures` are done, `finish` gives the result at once, or raises what went wrong.

    >>> future = Future()
    >>> waiting = Waiting([future], future.result).then(str.upper)
    >>> future.set_result("yes")
    >>> waiting.is_ready, waiting.finish()
    (True, 'YES')
    """

    futures: Sequence[Future[Any]]
    finish: Callable[[], T]

    def then(self, step: Callable[[T], U]) -> "Waiting[U]":
        return Waiting(self.futures, lambda: step(self.finish()))

    @property
    def is_ready(self) -> bool:
        return all(future.done() for future in self.futures)

    def when_ready(self, call: Callable[[], object]) -> None:
        """`call` comes once, from the thread that ends the last future."""
        # A future keeps its callbacks. If they still led back to it, the group would stay in memory
        # until Python next looks for cycles, which is tens of thousands of rollouts later.
        turns: list[Callable[[], object]] = [call, *[lambda: None] * (len(self.futures) - 1)]
        for future in self.futures:
            future.add_done_callback(lambda _: turns.pop()())

    def cancel(self) -> None:
        """Tells the service that nobody wants its answers any more."""
        for future in self.futures:
            future.cancel()

    def wait(self, keep_alive: Callable[[], None] = lambda: None) -> T:
        ready = threading.Event()
        self.when_ready(ready.set)
        try:
            while not ready.wait(_POLL_SECONDS):
                keep_alive()
        except BaseException:
            self.cancel()
            raise
        return self.finish()
