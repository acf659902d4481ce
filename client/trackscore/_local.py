"""A private server that ends with the process that started it."""

import os
import subprocess
import sys

from trackscore._errors import ServerUnavailableError
from trackscore._protocol.security import FilePath
from trackscore._protocol.wire import READY


class LocalServer:
    def __init__(self, *, workers: int, config: FilePath | None) -> None:
        command = [sys.executable, "-m", "trackscore_server.service.private", f"--workers={workers}"]
        if config is not None:
            command.append(f"--config={os.fspath(config)}")
        self._owner = os.getpid()
        # A session of its own, so that Ctrl-C in a notebook interrupts the cell and leaves the server be.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            env={**os.environ, "PYTHONSAFEPATH": "1"},
        )
        assert self._process.stdout
        with self._process.stdout as output:
            word, _, self.address = output.readline().strip().partition(" ")
        if word != READY:
            self.stop()
            cause = self.address or f"it exited with status {self._process.returncode}"
            raise ServerUnavailableError(f"the private server did not start: {cause}")

    def stop(self) -> None:
        if os.getpid() != self._owner:
            return
        self._process.terminate()
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
