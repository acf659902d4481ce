"""What a supervisor and its workers share."""

import logging

import msgspec

from trackscore_server.config import Config


class Launch(msgspec.Struct, frozen=True):
    """A worker's orders. They go through its standard input, where other users cannot read the token."""

    config: Config
    address: str
    token: str | None
    server_id: str
    worker_count: int
    log_level: int
    worker_index: int = 0


def log_to_stderr(level: int) -> None:
    logging.basicConfig(level=level, format="%(asctime)s %(levelname)s trackscore[%(process)d]: %(message)s")
