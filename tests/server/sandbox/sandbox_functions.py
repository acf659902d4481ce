"""What the sandbox's tests run in its processes."""

import os
import signal
import time
from pathlib import Path

from trackscore_server.sandbox.limits import cpu_limit, has_neared_memory_limit

hoard = []


def pid():
    return os.getpid()


def spin(seconds):
    with cpu_limit(seconds):
        return 9**9**9


def wait_for(path):
    """Says that it has begun, then waits for the file, within next to no CPU time."""
    Path(f"{path}.begun").write_text(str(os.getpid()))
    with cpu_limit(0.2):
        while not os.path.exists(path):
            time.sleep(0.05)
    return os.getpid()


def keep(size):
    hoard.append(bytes(size))
    return os.getpid()


def fail():
    raise KeyError("no such thing")


def end_with(name):
    os.kill(os.getpid(), signal.Signals[name])


def sleep(seconds):
    time.sleep(seconds)
    return os.getpid()


def borrow(size):
    """Says whether the process came near its limit, with the memory given back."""
    bytes(size)
    return has_neared_memory_limit()
