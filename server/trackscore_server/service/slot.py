"""One worker's place in a server, through its restarts."""

import logging
import os
import secrets
import subprocess
import sys
import time
from contextlib import suppress

import msgspec

from trackscore._protocol.wire import backoff_seconds
from trackscore_server.sandbox.activity import Activity
from trackscore_server.service.launch import LISTENING, Launch, News

log = logging.getLogger(__name__)

# Of silence, leaving out the time for which the worker waited for a CPU or the disk.
_HUNG_SECONDS = 20.0
# Of silence on the clock, for a worker that looks busy for ever.
_GIVE_UP_SECONDS = 600.0
# A worker gives a sign of life every second. Only when it misses some is it worth a closer look.
_QUIET_SECONDS = 2.0
_LOOK_SECONDS = 0.25
# A worker that dies younger than this is restarted with growing pauses.
_SETTLED_SECONDS = 5.0


class Slot:
    """Nothing here waits for the worker, which may be frozen at any moment."""

    def __init__(self, launch: Launch, module: str, environment: dict[str, str]) -> None:
        self._launch, self._module, self._environment = launch, module, environment
        self.process: subprocess.Popen[bytes] | None = None
        self.worker_id = ""
        self.is_listening = False
        self.early_deaths = 0
        self._start_at = self._started_at = self._heard_at = self._look_at = 0.0
        self._silence: Activity | None = None
        self._told: News | None = None
        self._unsent = b""

    def tend(self, news: News) -> "subprocess.Popen[bytes] | None":
        """Starts, informs and watches the worker. Gives its process once that has ended."""
        now = time.monotonic()
        if self.process is None and now >= self._start_at:
            self._start(now)
        if (process := self.process) is None:
            return None
        self._tell(process, news)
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
            # A session of its own keeps Ctrl-C from the worker, which drains when its supervisor says so.
            self.process = subprocess.Popen(
                [sys.executable, "-m", self._module],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self._environment,
                start_new_session=True,
            )
        except OSError as error:
            log.error("cannot start a worker: %s", error)
            self._start_later(now)
            return
        for pipe in (self.process.stdin, self.process.stdout):
            assert pipe
            os.set_blocking(pipe.fileno(), False)
        self.worker_id = secrets.token_hex(6)
        launch = msgspec.structs.replace(self._launch, worker_id=self.worker_id)
        self._unsent, self._told = msgspec.json.encode(launch) + b"\n", None

    def _start_later(self, now: float) -> None:
        self.early_deaths = self.early_deaths + 1 if now - self._started_at < _SETTLED_SECONDS else 0
        self._start_at = now + backoff_seconds(self.early_deaths)

    def _tell(self, process: "subprocess.Popen[bytes]", news: News) -> None:
        assert process.stdin
        if news is not self._told:
            self._unsent, self._told = self._unsent + msgspec.json.encode(news) + b"\n", news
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
            # After a freeze of the whole server, the clock starts here too.
            self._silence, self._heard_at = Activity(process.pid), now - _QUIET_SECONDS
        self._silence.look()
        seconds = _QUIET_SECONDS + self._silence.own_seconds + self._silence.stopped_seconds
        return seconds > _HUNG_SECONDS or now - self._heard_at > _GIVE_UP_SECONDS
