"""One worker process: grpcio's threaded server on the port that all workers share."""

import gc
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import msgspec
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from trackscore._protocol import VERSION, wire
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server import lifeline
from trackscore_server.scoring.scorer import Scorer
from trackscore_server.service.admission import Admission
from trackscore_server.service.launch import Launch, log_to_stderr
from trackscore_server.service.metrics import Metrics
from trackscore_server.service.security import TokenCheck, tls_credentials
from trackscore_server.service.servicer import Servicer

# An open stream holds a thread. These are left for health checks, reflection and refusals.
_SPARE_THREADS = 16
# Fixed, because gRPC would otherwise buffer many megabytes for each stream that is not being read.
_STREAM_BUFFER_BYTES = 1 << 20


def serve(launch: Launch, scorer: Scorer) -> None:
    """Serves until SIGTERM, then drains."""
    config, limits = launch.config, launch.config.limits
    server = grpc.server(
        ThreadPoolExecutor(limits.max_calls + _SPARE_THREADS),
        interceptors=[TokenCheck(launch.token)] if launch.token else [],
        options=[
            *wire.SERVER_OPTIONS,
            ("grpc.so_reuseport", 1),
            ("grpc.max_receive_message_length", limits.max_message_bytes),
            ("grpc.http2.bdp_probe", 0),
            ("grpc.http2.lookahead_bytes", _STREAM_BUFFER_BYTES),
        ],
    )
    info = pb.GetServerInfoResponse(
        version=VERSION,
        server_id=launch.server_id,
        worker_index=launch.worker_index,
        worker_count=launch.worker_count,
        limits=pb.Limits(
            **{field.name: getattr(limits, field.name) for field in pb.Limits.DESCRIPTOR.fields}
        ),
    )
    admission, health_servicer = Admission(limits), health.HealthServicer()
    metrics = None if config.metrics_port is None else Metrics(list(scorer.verifiers))
    server.add_generic_rpc_handlers([Servicer(scorer, admission, info, metrics).handler()])
    health_pb2_grpc.add_HealthServicer_to_server(health_servicer, server)
    health_servicer.set(wire.SERVICE_NAME, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection(
        [wire.SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    if credentials := tls_credentials(config.tls):
        server.add_secure_port(launch.address, credentials)
    else:
        server.add_insecure_port(launch.address)

    stopping: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, frame: stopping.append(number))
    # Everything imported so far lives for good, and the collector need not walk it again.
    gc.freeze()
    server.start()
    print("ready", flush=True)
    # The supervisor closes the pipe after that line, and then any print would fail.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    while not stopping:
        time.sleep(0.05)

    closing_at = time.monotonic() + config.drain_seconds
    health_servicer.enter_graceful_shutdown()
    admission.drain(config.grace_seconds)
    time.sleep(max(closing_at - time.monotonic(), 0))
    # The short grace lets the last statuses out; a health watch would use up any longer one.
    server.stop(grace=0.5).wait()


def main() -> None:
    lifeline.die_with_parent_thread()
    launch = msgspec.json.decode(sys.stdin.buffer.readline(), type=Launch)
    lifeline.when_stdin_closes(lambda: os._exit(1))
    log_to_stderr(launch.log_level)
    scorer = Scorer(launch.config)
    try:
        serve(launch, scorer)
    finally:
        scorer.close()
    # Tearing down numpy and scipy takes longer than the drain did, and serves nothing.
    os._exit(0)


if __name__ == "__main__":
    main()
