"""gRPC breaks in a child that was forked with a call in flight, so every call is ended first."""

import functools
import os
import threading
import weakref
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


def watch(item: Suspendable) -> None:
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
