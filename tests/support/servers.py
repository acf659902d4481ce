"""Real `trackscore` processes on loopback."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.shared import ROOT

# The client's tests also run in environments without the server extra; this Python has it.
SERVER_PYTHON = os.environ.get("TRACKSCORE_TEST_SERVER_PYTHON", sys.executable)
TRACKSCORE = [SERVER_PYTHON, "-m", "trackscore_tools"]


def run_cli(*arguments, **options):
    options = {"text": True, "timeout": 120, **options}
    return subprocess.run([*TRACKSCORE, *map(str, arguments)], capture_output=True, **options)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)
    return result


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Server:
    """`trackscore serve` on a free port, with one worker unless the arguments say otherwise."""

    def __init__(self, *arguments, command=None, env=None, **options):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        command = command or [*TRACKSCORE, "serve", "--port=0", "--workers=1", "--set=drain_seconds=0"]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, arguments)], stderr=log, env={**os.environ, **(env or {})}, **options
            )
        try:
            wait_until(lambda: "listening on" in self.log or self.process.poll() is not None, 280)
        except BaseException:
            self.process.kill()
            raise
        assert self.process.poll() is None, self.log
        self.target = re.search(r"listening on (\S+)", self.log)[1]
        self.port = int(self.target.rpartition(":")[2])

    @property
    def log(self):
        return self._log.read_text()

    @property
    def metrics_url(self):
        return re.search(r"metrics on (\S+)", self.log)[1]

    def workers(self):
        return [child for child in psutil.Process(self.process.pid).children() if not is_gone(child)]

    def kill(self):
        """Kills the supervisor outright, and waits for its workers to follow."""
        workers = self.workers()
        self.process.kill()
        self.process.wait()
        wait_until(lambda: all(map(is_gone, workers)))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.kill()
        self._folder.cleanup()


def faulty_server(workers=1, *, port=0, host="127.0.0.1"):
    command = [SERVER_PYTHON, "-m", "tests.support.faulty"]
    return Server(workers, port, host, command=command, env={"PYTHONPATH": str(ROOT)})


@contextmanager
def closed_port():
    """A loopback address that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
