"""One sandbox process, as its parent sees it."""

import io
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from trackscore_server.sandbox.activity import Activity, ProcessTree, uptime_seconds
from trackscore_server.sandbox.limits import OUT_OF_MEMORY, OUT_OF_TIME_SIGNAL

STALL_SECONDS = 120.0
"""How long a process may take over what needs next to no work, before it counts as stalled."""
# A process that a signal has stopped for so long is replaced, and so is one that should work and only sleeps.
_FROZEN_SECONDS = 2.5
# A reaper needs milliseconds to end its processes, unless one of them cannot be killed.
_REAPER_SECONDS = 10.0
_SOCKET_WAIT_SECONDS = 0.1
_CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT)
_ENVIRONMENT = {
    "PYTHONSAFEPATH": "1",
    # The order of a set must not make one process disagree with another.
    "PYTHONHASHSEED": "0",
    # Every thread reserves address space, which counts against the memory limit.
    "OPENBLAS_NUM_THREADS": "1",
    # Printing a completion must not fail in an ASCII locale.
    "PYTHONIOENCODING": "utf-8:backslashreplace",
}


class SandboxError(Exception):
    """The sandbox does not work. This says nothing about the call's arguments."""


class Lost(SandboxError):
    """Something outside the sandbox ended or froze the process."""


class KeptWaiting(SandboxError):
    """The function spent its time waiting, as for a service that is down."""


class CallFailed(Exception):
    """The function raised an exception, ran out of memory or crashed."""


class OutOfTime(CallFailed):
    """The function went past its limit of time."""


class OutOfMemory(CallFailed):
    """The process went past its limit of memory."""


class _Socket(io.RawIOBase):
    """A socket to a process that may freeze in the middle of a message.

    While a read or a write has to wait, `check` is called now and then, and may raise to end the wait.
    """

    def __init__(self, connection: socket.socket, check: Callable[[], None]) -> None:
        connection.settimeout(_SOCKET_WAIT_SECONDS)
        self._socket, self._check = connection, check

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._patiently(self._socket.recv_into, buffer)

    def send_all(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._patiently(self._socket.send, rest) :]

    def close(self) -> None:
        self._socket.close()
        super().close()

    def _patiently(self, move: Callable[[Any], int], buffer: Any) -> int:
        while True:
            try:
                return move(buffer)
            except TimeoutError:
                self._check()


class Process:
    """The thread that builds one must outlive it: on Linux, the process ends when that thread does.

    With `has_reaper`, the process forks, and its parent half ends everything that the other starts.
    """

    def __init__(
        self,
        module: str,
        memory_bytes: int,
        prepare: str | None = None,
        *,
        has_reaper: bool = False,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._has_reaper = has_reaper
        self.started = False
        self.reusable = True
        """False while it works on a request, and once it is unfit for another."""
        self.calls = 0
        self._asked_at = time.monotonic()
        self._activity: Activity | None = None
        arguments = [module, str(memory_bytes), str(int(has_reaper)), *([] if prepare is None else [prepare])]
        ours, theirs = socket.socketpair()
        with ours, theirs:
            # A session of its own keeps Ctrl-C from it.
            self._process = subprocess.Popen(
                [sys.executable, "-Wignore", "-m", f"{__package__}.child", *arguments],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={**os.environ, **_ENVIRONMENT, **(environment or {})},
                start_new_session=True,
            )
            kept = ours.dup()
        self._tree = ProcessTree(self._process.pid)
        self._channel = _Socket(kept, self._check_transfer)
        self._replies = io.BufferedReader(self._channel)
        self._poll = select.poll()
        self._poll.register(kept, select.POLLIN)

    @property
    def busy_seconds(self) -> float:
        return time.monotonic() - self._asked_at

    @property
    def activity(self) -> Activity | None:
        """As of the last look during the present request."""
        return self._activity

    def look(self, *, may_sleep: bool) -> Activity:
        """Its activity since the present request, or since its start. Raises `Lost` if it is frozen."""
        descendants = self._tree.descendants if self._has_reaper else None
        activity = self._activity = self._activity or Activity(self._process.pid, descendants)
        activity.look()
        frozen_seconds = max(activity.stopped_seconds, 0 if may_sleep else activity.dormant_seconds)
        if frozen_seconds > _FROZEN_SECONDS:
            self.reusable = False
            raise Lost(f"a sandbox process was frozen for {frozen_seconds:.0f} s")
        return activity

    def has_older_descendants(self) -> bool:
        """Whether processes that it started before the present request are still there."""
        if not self._has_reaper or not (descendants := self._tree.descendants()):
            return False
        asked_at = uptime_seconds() - self.busy_seconds
        # One of the reaper's descendants is the process that answers.
        return sum(stat.started_at <= asked_at for stat in descendants.values()) > 1

    def send(self, request: bytes) -> None:
        self.reusable, self._asked_at, self._activity = False, time.monotonic(), None
        self.calls += 1
        # If the process has ended, `receive` finds out why.
        with suppress(ConnectionError):
            self._channel.send_all(request)

    def has_replied(self, *, wait_seconds: float) -> bool:
        """Also true once it has ended, even if a process that it forked holds the channel open."""
        return bool(self._poll.poll(wait_seconds * 1000)) or self._process.poll() is not None

    def is_fit(self) -> bool:
        """False for one that has ended, or that a signal has stopped."""
        if self._process.poll() is not None:
            return False
        if sys.platform != "linux":
            return True
        try:
            return not os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False

    def receive(self) -> Any:
        self.reusable = False
        try:
            value, failure, worn_out = pickle.load(self._replies)
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            raise self._cause_of_death() from None
        if failure and not self.started:
            raise SandboxError(f"a sandbox process could not start: {failure}")
        self.started, self.reusable = True, not worn_out
        if failure:
            raise (OutOfMemory if failure == OUT_OF_MEMORY else CallFailed)(failure)
        return value

    def kill(self) -> None:
        if self._has_reaper:
            self._process.terminate()
            self._process.send_signal(signal.SIGCONT)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_REAPER_SECONDS)
            # If the reaper was killed itself, what it has left behind is still in its process group.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._replies.close()

    def _check_transfer(self) -> None:
        if self._process.poll() is not None:
            raise ConnectionResetError
        if self.look(may_sleep=True).own_seconds > STALL_SECONDS:
            raise SandboxError(f"a sandbox process gave no answer in {self.busy_seconds:.0f} s")

    def _cause_of_death(self) -> Exception:
        # A reaper that has been stopped would not pass the status on.
        self._process.send_signal(signal.SIGCONT)
        status = self._process.wait(STALL_SECONDS)
        if not self.started:
            return Lost(f"a sandbox process could not start: it ended with status {status}")
        if -status == OUT_OF_TIME_SIGNAL:
            return OutOfTime("out of time")
        if -status in _CRASH_SIGNALS:
            return CallFailed(f"crashed with {signal.Signals(-status).name}")
        return Lost(f"a sandbox process ended with status {status}")
