"""One worker process: grpcio's threaded server on the port that all workers share."""

import gc
import logging
import os
import signal
import threading
import time
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from trackscore._protocol import wire
from trackscore_server import lifeline
from trackscore_server.scoring.scorer import Scorer
from trackscore_server.service.admission import Admission
from trackscore_server.service.launch import log_to_stderr
from trackscore_server.service.link import Link
from trackscore_server.service.metrics import Metrics
from trackscore_server.service.security import TokenCheck, tls_credentials
from trackscore_server.service.self_check import add_self_check
from trackscore_server.service.servicer import Servicer
from trackscore_server.service.threads import Threads, calls_that_fit

log = logging.getLogger(__name__)

# Fixed, because gRPC would otherwise buffer many megabytes for each stream that is not being read.
_STREAM_BUFFER_BYTES = 1 << 20


def serve(link: Link, scorer: Scorer) -> None:
    """Serves until SIGTERM, then drains."""
    config, limits = link.launch.config, link.launch.config.limits
    max_calls = calls_that_fit(limits.max_calls)
    threads: Any = Threads(max_calls)
    server = grpc.server(
        threads,
        interceptors=[TokenCheck(lambda: link.news.secrets)] if link.news.secrets.token else [],
        options=[
            *wire.SERVER_OPTIONS,
            ("grpc.so_reuseport", 1),
            ("grpc.max_receive_message_length", limits.max_message_bytes),
            ("grpc.http2.bdp_probe", 0),
            ("grpc.http2.lookahead_bytes", _STREAM_BUFFER_BYTES),
        ],
    )
    admission, health_servicer = Admission(limits, max_calls=max_calls), health.HealthServicer()
    metrics = None if config.metrics_port is None else Metrics(list(scorer.verifiers))
    server.add_generic_rpc_handlers([Servicer(scorer, admission, link, threads, metrics).handler()])
    health_pb2_grpc.add_HealthServicer_to_server(health_servicer, server)
    health_servicer.set(wire.SERVICE_NAME, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection(
        [wire.SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    if credentials := tls_credentials(lambda: link.news.secrets):
        server.add_secure_port(link.launch.address, credentials)
    else:
        server.add_insecure_port(link.launch.address)
    self_check = add_self_check(server, link)

    stopping: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, frame: stopping.append(number))
    # Everything imported so far lives for good, and the collector need not walk it again.
    gc.freeze()
    server.start()
    self_check.start()
    link.say_listening()
    while not stopping:
        time.sleep(0.05)

    closing_at = time.monotonic() + config.drain_seconds
    health_servicer.enter_graceful_shutdown()
    admission.drain(config.grace_seconds)
    time.sleep(max(closing_at - time.monotonic(), 0))
    # The short grace lets the last statuses out; a health watch would use up any longer one.
    server.stop(grace=0.5).wait()


def _end_worker(failure: threading.ExceptHookArgs) -> None:
    """No thread here is expendable, and the supervisor starts a whole worker in place of this one."""
    try:
        log.critical("a thread of the worker failed", exc_info=failure.exc_value)
    finally:
        os._exit(1)


def main() -> None:
    lifeline.die_with_parent_thread()
    # A reload comes from the supervisor, even when the signal goes to every process.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    threading.excepthook = _end_worker
    link = Link()
    log_to_stderr(link.launch.log_level)
    scorer = Scorer(link.launch.config)
    try:
        serve(link, scorer)
    finally:
        scorer.close()
    # Tearing down numpy and scipy takes longer than the drain did, and serves nothing.
    os._exit(0)


if __name__ == "__main__":
    main()
