"""gRPC breaks in a child that was forked with a call in flight, so every call is ended first."""

import functools
import os
import weakref
from typing import Protocol

import grpc


class Suspendable(Protocol):
    def suspend(self) -> None: ...
    def resume(self) -> None: ...
    def reset(self) -> None: ...


_watched: weakref.WeakSet[Suspendable] = weakref.WeakSet()
watch = _watched.add


@functools.cache
def keep_grpc_running() -> grpc.Channel:
    """A channel that never connects and is never closed.

    With its last channel gone, gRPC shuts down in the background. A fork during that can hang either side.
    """
    return grpc.insecure_channel("127.0.0.1:1")


def _before() -> None:
    for item in list(_watched):
        item.suspend()


def _in_parent() -> None:
    for item in list(_watched):
        item.resume()


def _in_child() -> None:
    for item in list(_watched):
        item.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
