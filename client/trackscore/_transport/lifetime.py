"""What happens to a client's connections when its process forks or exits, or when it is garbage collected.

gRPC breaks in a child that was forked with a call in flight, so every call is ended before a fork.
"""

import atexit
import functools
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import grpc


class Suspendable(Protocol):
    def suspend(self) -> None: ...
    def resume(self) -> None: ...
    def reset(self) -> None: ...


_watched: weakref.WeakSet[Suspendable] = weakref.WeakSet()
# A thread holds this from before its fork until after it. So forks take turns, and no client is made
# during one, which would miss being suspended.
_forking = threading.RLock()


def suspend_for_forks(item: Suspendable) -> None:
    with _forking:
        _watched.add(item)


@functools.cache
def keep_grpc_running() -> grpc.Channel:
    """A channel that never connects and is never closed.

    With its last channel gone, gRPC shuts down in the background. A fork during that can hang either side.
    """
    return grpc.insecure_channel("127.0.0.1:1")


def _before() -> None:
    _forking.acquire()
    for item in list(_watched):
        item.suspend()


def _in_parent() -> None:
    try:
        for item in list(_watched):
            item.resume()
    finally:
        # Python forks even if Ctrl-C interrupted `_before` while it waited for the lock.
        with suppress(RuntimeError):
            _forking.release()


def _in_child() -> None:
    global _forking
    _forking = threading.RLock()
    for item in list(_watched):
        item.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)


class Closer:
    """Runs a client's clean-up `steps`: on `close`, once the client is dropped, or at exit."""

    def __init__(self, client: object, steps: list[Callable[[], None]]) -> None:
        self._steps = steps
        self._on_drop = weakref.finalize(client, self._close_in_background)
        self._on_drop.atexit = False
        _open.add(self)

    def close(self) -> None:
        """May be called again, and from several threads."""
        self._on_drop.detach()
        for step in self._steps:
            step()
        _open.discard(self)

    def _close_in_background(self) -> None:
        """The garbage collector can run in any thread, even one inside gRPC that closing has to wait for."""
        # An interpreter that is exiting refuses new threads, and then `_close_all` does the work.
        with suppress(RuntimeError):
            threading.Thread(target=self.close, name="trackscore-close", daemon=True).start()


_open: set[Closer] = set()


@atexit.register
def _close_all() -> None:
    for closer in _open.copy():
        closer.close()
