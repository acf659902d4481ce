"""A server that another process started, and that drains and ends when that process does."""

import os
import signal
from collections.abc import Callable

from trackscore._protocol.wire import FAILED, READY
from trackscore_server import lifeline
from trackscore_server.config import Config, ConfigError
from trackscore_server.service.launch import log_to_stderr
from trackscore_server.service.port import StartError
from trackscore_server.service.supervisor import supervise


def serve_for_parent(load: Callable[[], Config], *, token: str | None, log_level: int) -> None:
    """Writes one line to standard output: READY and the address, or FAILED and the cause."""
    log_to_stderr(log_level)
    lifeline.when_stdin_closes(lambda: os.kill(os.getpid(), signal.SIGTERM))
    try:
        supervise(
            load(), read_token=lambda: token, on_ready=lambda address: print(READY, address, flush=True)
        )
    except (ConfigError, StartError) as error:
        print(FAILED, error)
