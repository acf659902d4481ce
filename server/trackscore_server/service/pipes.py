"""What a supervisor and its workers tell each other.

The supervisor writes lines of JSON to a worker's standard input, where other users cannot read the secrets:
first the `WorkerSettings`, then a `ServerState` whenever that changes. The worker writes single bytes to its
standard output, as signs of life.
"""

import os
import sys
import threading
import time
from contextlib import suppress

import msgspec

from trackscore_server.config import Config
from trackscore_server.service.security import Secrets

LISTENING, ALIVE = b"L", b"."
SIGN_SECONDS = 1.0


class ServerState(msgspec.Struct, frozen=True):
    secrets: Secrets
    dead_workers: tuple[str, ...] = ()
    """The ids of the last few that died or hung."""


class WorkerSettings(msgspec.Struct, frozen=True):
    config: Config
    address: str
    server_id: str
    started_at: float
    """The server's start, by `time.monotonic`, which a machine's processes share."""
    worker_count: int
    log_level: int
    worker_index: int = 0
    worker_id: str = ""
    """Names this process. The one that replaces it has the same index, and another id."""
    judge_socket: int | None = None
    """The descriptor of its line to the supervisor's judge, if there is one."""


class SupervisorPipes:
    """A worker's end of the pipes. The worker ends when its supervisor does, since that closes them."""

    def __init__(self) -> None:
        # The signs move off standard output, where a library could print.
        self._signs = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        os.set_blocking(self._signs, False)
        self._shown_at = 0.0
        # Not sys.stdin: at exit, Python aborts if a thread still holds that.
        self._input = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
        self.settings = msgspec.json.decode(self._next_line(), type=WorkerSettings)
        self.state = msgspec.json.decode(self._next_line(), type=ServerState)
        threading.Thread(target=self._follow, name="supervisor-pipe", daemon=True).start()

    def say_listening(self) -> None:
        self._send(LISTENING)

    def show_life(self) -> None:
        if (now := time.monotonic()) - self._shown_at > SIGN_SECONDS / 2:
            self._shown_at = now
            self._send(ALIVE)

    def _send(self, sign: bytes) -> None:
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(self._signs, sign)

    def _next_line(self) -> bytes:
        line = self._input.readline()
        if not line.endswith(b"\n"):
            os._exit(1)
        return line

    def _follow(self) -> None:
        while True:
            self.state = msgspec.json.decode(self._next_line(), type=ServerState)
