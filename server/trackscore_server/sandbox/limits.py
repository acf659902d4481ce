"""The limits that a process sets on itself: on its memory, its CPU time, and outliving its parent."""

import ctypes
import re
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

OUT_OF_TIME_SIGNAL = signal.SIGPROF
OUT_OF_MEMORY = "out of memory"

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def confine(memory_bytes: int) -> None:
    signal.signal(OUT_OF_TIME_SIGNAL, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [OUT_OF_TIME_SIGNAL])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Refused on macOS, and where a lower limit is in force already.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """Past this much CPU time the kernel ends the process, even in C code. Waiting for a CPU is free."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def has_neared_memory_limit() -> bool:
    """Whether this process has ever held nine tenths of its limit. False where the system does not say."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    try:
        with open("/proc/self/status", "rb") as file:
            peak = re.search(rb"^VmPeak:\s*(\d+) kB", file.read(), re.M)
    except OSError:
        return False
    return peak is not None and limit != resource.RLIM_INFINITY and int(peak[1]) * 1024 > 0.9 * limit


def memory_in_use() -> int:
    """The bytes that count against the memory limit; 0 where the system does not say."""
    return _statm_bytes(0)


def resident_bytes() -> int:
    """The part of those that takes real memory; 0 where the system does not say."""
    return _statm_bytes(1)


def _statm_bytes(field: int) -> int:
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read(64).split()[field]) * resource.getpagesize()
    except OSError:
        return 0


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
