"""The gRPC service, and the processes that run it."""

import logging


def log_to_stderr(level: int) -> None:
    logging.basicConfig(level=level, format="%(asctime)s %(levelname)s trackscore[%(process)d]: %(message)s")
