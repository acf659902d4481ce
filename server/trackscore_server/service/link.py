"""A worker's end of the pipes to its supervisor."""

import os
import sys
import threading
import time
from contextlib import suppress

import msgspec

from trackscore_server.service.launch import ALIVE, LISTENING, Launch, News

SIGN_SECONDS = 1.0


class Link:
    """The worker ends when its supervisor does, since that closes the pipe."""

    def __init__(self) -> None:
        # The signs move off standard output, where a library could print.
        self._signs = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        os.set_blocking(self._signs, False)
        self._shown_at = 0.0
        # Not sys.stdin: at exit, Python aborts if a thread still holds that.
        self._orders = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
        self.launch = msgspec.json.decode(self._next_order(), type=Launch)
        self.news = msgspec.json.decode(self._next_order(), type=News)
        threading.Thread(target=self._follow, name="link", daemon=True).start()

    def say_listening(self) -> None:
        self._send(LISTENING)

    def show_life(self) -> None:
        if (now := time.monotonic()) - self._shown_at > SIGN_SECONDS / 2:
            self._shown_at = now
            self._send(ALIVE)

    def _send(self, sign: bytes) -> None:
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(self._signs, sign)

    def _next_order(self) -> bytes:
        line = self._orders.readline()
        if not line.endswith(b"\n"):
            os._exit(1)
        return line

    def _follow(self) -> None:
        while True:
            self.news = msgspec.json.decode(self._next_order(), type=News)
