"""A server as the child of another process, with which it ends.

`HostedServer` is for a long-lived parent, such as a Ray actor, and restarts the child when it dies.
That child runs this module, and reads its configuration and token from standard input.
"""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import msgspec

from trackscore._protocol.wire import FAILED, READY, backoff_seconds
from trackscore_server.config import Config, ConfigError
from trackscore_server.service import log_to_stderr
from trackscore_server.service.supervisor import StartError, supervise

log = logging.getLogger(__name__)


class HostedServer:
    """Starts the server at once. It ends with this process, however that ends.

    `plugin_files` is from `read_plugin_files`, on the machine where the configuration was written.
    """

    def __init__(self, config: Config, token: str | None, plugin_files: dict[str, bytes]) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="trackscore-plugins-")
        config = _with_copies(config, plugin_files, Path(self._folder.name))
        self._input = msgspec.json.encode((config, token)) + b"\n"
        self._first_outcome: Future[str] = Future()
        self._stopping = threading.Event()
        self._process = self._start()
        self._restarter = threading.Thread(target=self._keep_alive, name="trackscore-restart", daemon=True)
        self._restarter.start()

    def wait_until_ready(self) -> None:
        """Raises `StartError` if the first try failed."""
        if (outcome := self._first_outcome.result()) != READY:
            raise StartError(outcome)

    def stop(self) -> None:
        """Returns once the server has drained."""
        self._stopping.set()
        self._restarter.join()
        self._folder.cleanup()

    def _start(self) -> "subprocess.Popen[bytes]":
        process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONSAFEPATH": "1"},
        )
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(self._input)
        return process

    def _keep_alive(self) -> None:
        failures = 0
        while True:
            # Leaving the block closes the child's standard input, which ends it, and waits for that.
            with self._process as process:
                assert process.stdout
                word, _, rest = process.stdout.readline().decode().strip().partition(" ")
                outcome = READY if word == READY else rest or "it exited; its error is on standard error"
                if not self._first_outcome.done():
                    self._first_outcome.set_result(outcome)
                while process.poll() is None and not self._stopping.wait(0.1):
                    pass
            failures = 0 if outcome == READY else failures + 1
            if self._stopping.wait(backoff_seconds(failures, most=30)):
                return
            cause = outcome if failures else f"status {process.returncode}"
            log.error("the trackscore server ended (%s); starting it again", cause)
            self._process = self._start()


def read_plugin_files(config: Config) -> dict[str, bytes]:
    """The contents of each plug-in's file, by the plug-in's name. Raises `ConfigError`."""
    places = {name: (plugin.function or "").rpartition(":")[0] for name, plugin in config.plugins.items()}
    try:
        return {name: Path(place).read_bytes() for name, place in places.items() if place.endswith(".py")}
    except OSError as error:
        raise ConfigError(f"cannot read the plug-in {error.filename}: {error.strerror}") from None


def _with_copies(config: Config, plugin_files: dict[str, bytes], folder: Path) -> Config:
    plugins = dict(config.plugins)
    for number, (name, contents) in enumerate(plugin_files.items()):
        place, _, function = str(plugins[name].function).rpartition(":")
        copy = folder / str(number) / Path(place).name
        copy.parent.mkdir()
        copy.write_bytes(contents)
        plugins[name] = msgspec.structs.replace(plugins[name], function=f"{copy}:{function}")
    return msgspec.structs.replace(config, plugins=plugins)


def serve_for_parent(load: Callable[[], Config], *, token: str | None, log_level: int) -> None:
    """Writes one line to standard output: READY and the address, or FAILED and the cause."""
    log_to_stderr(log_level)

    def stop_with_parent() -> None:
        # The parent holds the other end of standard input, which closes however the parent ends.
        while os.read(sys.stdin.fileno(), 4096):
            pass
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_parent, name="parent-watch", daemon=True).start()
    try:
        supervise(
            load(), read_token=lambda: token, on_ready=lambda address: print(READY, address, flush=True)
        )
    except (ConfigError, StartError) as error:
        print(FAILED, error)


def main() -> None:
    config, token = msgspec.json.decode(sys.stdin.buffer.readline(), type=tuple[Config, str | None])
    serve_for_parent(lambda: config, token=token, log_level=logging.INFO)


if __name__ == "__main__":
    main()
