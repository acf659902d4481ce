"""A real server whose workers misbehave on request: python -m tests.support.faulty WORKERS PORT HOST.

A completion is an order when its first word is `raise`, or names one of `Orders`' methods, as in `work 3`.
"""

import ctypes
import logging
import os
import signal
import sys
import threading
import time

import grpc._server

from trackscore_server.config import Config
from trackscore_server.sandbox.limits import resident_bytes
from trackscore_server.scoring.registry import built_in_verifiers
from trackscore_server.service import admission, log_to_stderr, streaming, worker
from trackscore_server.service.supervisor import supervise
from trackscore_server.verifiers.settings import MIB
from trackscore_server.verifiers.tracks.verifier import TracksVerifier


class Orders:
    def __init__(self, keep_alive):
        self._keep_alive = keep_alive

    def crash(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def crash_server(self):
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)

    def work(self, seconds, pause=time.sleep, step=0.05):
        logging.info("working")
        for _ in range(round(seconds / step)):
            pause(step)
            self._keep_alive()

    def compute(self, seconds):
        """Works without a word, as the reading of one long completion does."""
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            pass

    def block(self):
        time.sleep(1000)

    def allow_silence(self, cpu_seconds):
        streaming._MOST_SILENT_CPU_SECONDS = cpu_seconds

    def allow_memory(self, mebibytes):
        """Puts the point at which work is handed back so far above the memory now in use."""
        admission._HIGH_WATER_BYTES = resident_bytes() + mebibytes * MIB

    def hoard(self, mebibytes, seconds):
        held = b"x" * int(mebibytes * MIB)
        self.work(seconds)
        del held

    def hog(self, seconds):
        """Works in long steps that keep the GIL, as parsing megabytes does."""
        self.work(seconds, _sleep_with_the_gil, step=0.5)

    def hang(self):
        _sleep_with_the_gil(1000)

    def wedge_grpc(self):
        """Its serving thread gets stuck on the next call, and all else runs on."""
        grpc._server._handle_call = lambda *arguments: time.sleep(1000)

    def break_grpc(self):
        grpc._server._handle_call = lambda *arguments: 1 / 0

    def allow_threads(self, count):
        """As a limit on a container's processes does. Root is exempt from the one that a test could set."""
        start, most = threading.Thread.start, threading.active_count() + count

        def start_if_allowed(thread):
            if threading.active_count() >= most:
                raise RuntimeError("can't start new thread")
            start(thread)

        threading.Thread.start = start_if_allowed


def _sleep_with_the_gil(seconds):
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))


class FaultyVerifier(TracksVerifier):
    def score_together(self, groups, context):
        for _, predictions in groups:
            for prediction in predictions:
                name, *numbers = (prediction if isinstance(prediction, str) else "")[:40].split(" ")
                if name == "raise":
                    raise RuntimeError("ordered to fail")
                if not name.startswith("_") and hasattr(Orders, name):
                    getattr(Orders(context.keep_alive), name)(*map(float, numbers))
        return super().score_together(groups, context)


if __name__ == "__main__":
    if sys.argv[1:]:
        log_to_stderr(logging.INFO)
        supervise(
            Config(host=sys.argv[3], port=int(sys.argv[2]), workers=int(sys.argv[1])),
            worker_module="tests.support.faulty",
        )
    else:
        built_in_verifiers()["tracks"] = FaultyVerifier
        worker.main()
