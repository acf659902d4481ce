"""Ties a child process's life to its parent's."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def when_stdin_closes(action: Callable[[], object]) -> None:
    """The parent holds the other end of the pipe, which closes however the parent ends."""

    def watch() -> None:
        while os.read(sys.stdin.fileno(), 4096):
            pass
        action()

    threading.Thread(target=watch, name="lifeline", daemon=True).start()


def die_with_parent_thread() -> None:
    """On Linux, the kernel kills this process, even a stuck one, once the thread that started it ends."""
    signal_when_parent_thread_ends(signal.SIGKILL)


def signal_when_parent_thread_ends(number: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, number)


def adopt_orphans() -> None:
    """On Linux, a descendant whose parent ends becomes a child of this process."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value)
