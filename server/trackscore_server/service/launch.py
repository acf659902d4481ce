"""What a supervisor and its workers tell each other.

Orders go down a worker's standard input, a line of JSON each, where other users cannot read the secrets:
first a `Launch`, then `News` whenever that changes. Signs of life come up its standard output.
"""

import logging

import msgspec

from trackscore_server.config import Config
from trackscore_server.service.security import Secrets

LISTENING, ALIVE = b"L", b"."


class News(msgspec.Struct, frozen=True):
    secrets: Secrets
    dead_workers: tuple[str, ...] = ()
    """The ids of the last few that died or hung."""


class Launch(msgspec.Struct, frozen=True):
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


def log_to_stderr(level: int) -> None:
    logging.basicConfig(level=level, format="%(asctime)s %(levelname)s trackscore[%(process)d]: %(message)s")
