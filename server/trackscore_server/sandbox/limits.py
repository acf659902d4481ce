"""The limits that a sandbox process sets on itself."""

import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

OUT_OF_TIME_SIGNAL = signal.SIGPROF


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


def memory_in_use() -> int:
    """The bytes that count against the memory limit; 0 where the system does not say."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read(32).split()[0]) * resource.getpagesize()
    except OSError:
        return 0
