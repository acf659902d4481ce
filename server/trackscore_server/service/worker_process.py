"""One worker as its supervisor sees it, through all its restarts."""

import logging
import os
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress

import msgspec

from trackscore._protocol.wire import backoff_seconds
from trackscore_server.sandbox.activity import Activity
from trackscore_server.service.pipes import LISTENING, ServerState, WorkerSettings

log = logging.getLogger(__name__)

# A worker that is silent for so long is killed. Time spent waiting for a CPU or the disk does not count.
_HUNG_SECONDS = 20.0
# After so long it is killed even if it seems to be waiting for those.
_GIVE_UP_SECONDS = 600.0
# A worker gives a sign of life every second. Only when it misses some is it worth a closer look.
_QUIET_SECONDS = 2.0
_LOOK_SECONDS = 0.25
# A worker that dies younger than this is restarted with growing pauses.
_SETTLED_SECONDS = 5.0


class WorkerProcess:
    """Nothing here waits for the worker, which may be frozen at any moment."""

    def __init__(
        self,
        settings: WorkerSettings,
        module: str,
        environment: dict[str, str],
        open_judge_line: Callable[[], socket.socket] | None,
    ) -> None:
        self._open_judge_line = open_judge_line
        self._settings, self._module, self._environment = settings, module, environment
        self.process: subprocess.Popen[bytes] | None = None
        self.worker_id = ""
        self.is_listening = False
        self.early_deaths = 0
        self._start_at = self._started_at = self._heard_at = self._look_at = 0.0
        self._silence: Activity | None = None
        self._told: ServerState | None = None
        self._unsent = b""

    def poll(self, state: ServerState) -> "subprocess.Popen[bytes] | None":
        """Starts, informs and watches the worker. Gives its process once that has ended."""
        now = time.monotonic()
        if self.process is None and now >= self._start_at:
            self._start(now)
        if (process := self.process) is None:
            return None
        self._tell(process, state)
        self._listen(process, now)
        if process.poll() is not None:
            log.error("worker %d ended with status %d; replacing it", process.pid, process.returncode)
            self.kill()
            self._start_later(now)
            return process
        if self._is_hung(process, now):
            log.error("worker %d has not answered for %.0f s; killing it", process.pid, now - self._heard_at)
            process.kill()
            self._heard_at, self._silence = now, None
        return None

    def kill(self) -> None:
        process, self.process, self.is_listening = self.process, None, False
        if process:
            # Leaving the block closes the pipes, and waits.
            with process:
                process.kill()

    def _start(self, now: float) -> None:
        self._started_at, self._heard_at, self._silence = now, now, None
        try:
            with ExitStack() as stack:
                line = self._open_judge_line and stack.enter_context(self._open_judge_line()).fileno()
                # A session of its own keeps Ctrl-C from the worker, which drains when its supervisor says so.
                self.process = subprocess.Popen(
                    [sys.executable, "-m", self._module],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=self._environment,
                    start_new_session=True,
                    pass_fds=[line] if line else [],
                )
        except OSError as error:
            log.error("cannot start a worker: %s", error)
            self._start_later(now)
            return
        for pipe in (self.process.stdin, self.process.stdout):
            assert pipe
            os.set_blocking(pipe.fileno(), False)
        self.worker_id = uuid.uuid4().hex[:12]
        settings = msgspec.structs.replace(self._settings, worker_id=self.worker_id, judge_socket=line)
        self._unsent, self._told = msgspec.json.encode(settings) + b"\n", None

    def _start_later(self, now: float) -> None:
        self.early_deaths = self.early_deaths + 1 if now - self._started_at < _SETTLED_SECONDS else 0
        self._start_at = now + backoff_seconds(self.early_deaths)

    def _tell(self, process: "subprocess.Popen[bytes]", state: ServerState) -> None:
        assert process.stdin
        if state is not self._told:
            self._unsent, self._told = self._unsent + msgspec.json.encode(state) + b"\n", state
        if self._unsent:
            with suppress(BlockingIOError, BrokenPipeError):
                self._unsent = self._unsent[os.write(process.stdin.fileno(), self._unsent) :]

    def _listen(self, process: "subprocess.Popen[bytes]", now: float) -> None:
        assert process.stdout
        with suppress(BlockingIOError):
            if signs := os.read(process.stdout.fileno(), 1 << 16):
                self._heard_at, self._silence = now, None
                self.is_listening |= LISTENING in signs

    def _is_hung(self, process: "subprocess.Popen[bytes]", now: float) -> bool:
        if now - self._heard_at < _QUIET_SECONDS or now < self._look_at:
            return False
        self._look_at = now + _LOOK_SECONDS
        if self._silence is None:
            # The silence counts from now, in case the supervisor was frozen along with the worker.
            self._silence, self._heard_at = Activity(process.pid), now - _QUIET_SECONDS
        self._silence.look()
        seconds = _QUIET_SECONDS + self._silence.own_seconds + self._silence.stopped_seconds
        return seconds > _HUNG_SECONDS or now - self._heard_at > _GIVE_UP_SECONDS
