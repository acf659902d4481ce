"""A real server whose workers misbehave on request: python -m tests.support.faulty WORKERS.

The first completion of a group is the order: `crash`, `raise`, or `work SECONDS`.
"""

import logging
import os
import signal
import sys
import time

from trackscore_server.config import Config
from trackscore_server.scoring.registry import VERIFIERS
from trackscore_server.service import worker
from trackscore_server.service.launch import log_to_stderr
from trackscore_server.service.supervisor import supervise
from trackscore_server.verifiers.tracks.verifier import TracksVerifier


class FaultyVerifier(TracksVerifier):
    def score_together(self, groups, context):
        for _, predictions in groups:
            order, _, seconds = (predictions or [""])[0].partition(" ")
            if order == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            if order == "raise":
                raise RuntimeError("ordered to fail")
            if order == "work":
                logging.info("working")
                for _ in range(int(float(seconds) * 20)):
                    time.sleep(0.05)
                    context.keep_alive()
        return super().score_together(groups, context)


if __name__ == "__main__":
    if sys.argv[1:]:
        log_to_stderr(logging.INFO)
        supervise(Config(port=0, workers=int(sys.argv[1])), worker_module="tests.support.faulty")
    else:
        VERIFIERS["tracks"] = FaultyVerifier
        worker.main()
