"""A worker calls its own health service, and tells its supervisor each time that it gets an answer.

The call takes a client's way through gRPC's threads. It cannot use the shared port, where the kernel would
pick the worker, so each worker also listens on a Unix socket of its own.
"""

import sys
import threading
import time
from contextlib import suppress
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from trackscore_server.service.link import SIGN_SECONDS, Link

_SCHEME = "unix-abstract:"


def add_self_check(server: grpc.Server, link: Link) -> threading.Thread:
    """Start the thread once the server has started."""
    address = f"{_SCHEME}trackscore-{link.launch.worker_id}"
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
                link.show_life()
            time.sleep(SIGN_SECONDS)

    return threading.Thread(target=check, name="self-check", daemon=True)


def check_peer(context: grpc.ServicerContext) -> None:
    """The socket has no TLS, so it must not be a way round client certificates."""
    if not context.peer().startswith(("ipv4:", "ipv6:")):
        context.abort(grpc.StatusCode.PERMISSION_DENIED, "this socket is for health checks only")
