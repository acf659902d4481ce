"""One worker process: grpcio's threaded server on the port that all workers share."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from trackscore._protocol import wire
from trackscore_server.sandbox.limits import die_with_parent_thread
from trackscore_server.scoring.scorer import Scorer
from trackscore_server.service import log_to_stderr
from trackscore_server.service.admission import Admission
from trackscore_server.service.judge_relay import RelayedJudge
from trackscore_server.service.metrics import Metrics
from trackscore_server.service.pipes import SIGN_SECONDS, SupervisorPipes
from trackscore_server.service.security import TokenCheck, tls_credentials
from trackscore_server.service.servicer import Servicer
from trackscore_server.service.threads import Threads, calls_that_fit

log = logging.getLogger(__name__)

# Fixed, because gRPC would otherwise buffer many megabytes for each stream that is not being read.
_STREAM_BUFFER_BYTES = 1 << 20
_MOST_PENDING_CALLS = 16_384


def serve(pipes: SupervisorPipes, scorer: Scorer) -> None:
    """Serves until SIGTERM, then drains."""
    config, limits = pipes.settings.config, pipes.settings.config.limits
    max_calls = calls_that_fit(limits.max_calls)
    threads: Any = Threads(max_calls)
    server = grpc.server(
        threads,
        interceptors=[TokenCheck(lambda: pipes.state.secrets)] if pipes.state.secrets.token else [],
        options=[
            *wire.SERVER_OPTIONS,
            ("grpc.so_reuseport", 1),
            ("grpc.max_receive_message_length", limits.max_message_bytes),
            # By default gRPC cancels calls once 1,000 wait to be taken up, which a step sent as calls does.
            ("grpc.server.max_pending_requests", _MOST_PENDING_CALLS),
            ("grpc.server.max_pending_requests_hard_limit", _MOST_PENDING_CALLS),
            ("grpc.http2.bdp_probe", 0),
            ("grpc.http2.lookahead_bytes", _STREAM_BUFFER_BYTES),
        ],
    )
    admission, health_servicer = (
        Admission(limits, max_calls=max_calls, threads=threads),
        health.HealthServicer(),
    )
    metrics = None if config.metrics_port is None else Metrics(list(scorer.verifiers))
    server.add_generic_rpc_handlers([Servicer(scorer, admission, pipes, threads, metrics).handler()])
    health_pb2_grpc.add_HealthServicer_to_server(health_servicer, server)
    health_servicer.set(wire.SERVICE_NAME, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection(
        [wire.SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    if credentials := tls_credentials(lambda: pipes.state.secrets):
        server.add_secure_port(pipes.settings.address, credentials)
    else:
        server.add_insecure_port(pipes.settings.address)
    self_check = _add_self_check(server, pipes)

    stopping: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, frame: stopping.append(number))
    # Everything imported so far lives for good, and the collector need not walk it again.
    gc.freeze()
    server.start()
    self_check.start()
    pipes.say_listening()
    while not stopping:
        time.sleep(0.05)

    closing_at = time.monotonic() + config.drain_seconds
    health_servicer.enter_graceful_shutdown()
    admission.drain(config.grace_seconds)
    time.sleep(max(closing_at - time.monotonic(), 0))
    # The short grace lets the last statuses out; a health watch would use up any longer one.
    server.stop(grace=0.5).wait()


def _add_self_check(server: grpc.Server, pipes: SupervisorPipes) -> threading.Thread:
    """A thread, yet to be started, that calls the worker's own health service and reports each answer.

    The call takes a client's way through gRPC's threads. It cannot use the shared port, where the kernel
    would pick the worker, so each worker also listens on a Unix socket of its own.
    """
    address = f"unix-abstract:trackscore-{pipes.settings.worker_id}"
    stub: Any = None
    # Only Linux has sockets that need no folder. Elsewhere the signs show no more than that Python runs.
    if sys.platform == "linux":
        server.add_insecure_port(address)
        stub = health_pb2_grpc.HealthStub(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))

    def check() -> None:
        while True:
            with suppress(grpc.RpcError):
                if stub:
                    stub.Check(health_pb2.HealthCheckRequest())
                pipes.show_life()
            time.sleep(SIGN_SECONDS)

    return threading.Thread(target=check, name="self-check", daemon=True)


def _end_worker(failure: threading.ExceptHookArgs) -> None:
    """No thread here is expendable, and the supervisor starts a whole worker in place of this one."""
    try:
        log.critical("a thread of the worker failed", exc_info=failure.exc_value)
    finally:
        os._exit(1)


def main() -> None:
    die_with_parent_thread()
    # A reload comes from the supervisor, even when the signal goes to every process.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    threading.excepthook = _end_worker
    pipes = SupervisorPipes()
    log_to_stderr(pipes.settings.log_level)
    line = pipes.settings.judge_socket
    scorer = Scorer(pipes.settings.config, None if line is None else RelayedJudge(line).ask)
    try:
        serve(pipes, scorer)
    finally:
        scorer.close()
    # Tearing down numpy and scipy takes longer than the drain did, and serves nothing.
    os._exit(0)


if __name__ == "__main__":
    main()
