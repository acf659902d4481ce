"""trackscore health"""

import argparse
import os
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from trackscore._protocol.security import TLS_ADVICE, Security
from trackscore._protocol.targets import DEFAULT_HOST, parse_target
from trackscore_server.config import ENVIRONMENT_PREFIX
from trackscore_server.service.metrics import HEALTH_PATH, NOT_SERVING, SERVING
from trackscore_tools.cli import status
from trackscore_tools.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        metavar="HOST:PORT",
        help="default: TRACKSCORE_TARGET, else TRACKSCORE_SERVER_METRICS_PORT's server, else 127.0.0.1:50051",
    )
    parser.add_argument("--timeout", type=float, default=3, metavar="SECONDS", help="for each address (3)")
    parser.epilog = "Exit status: 0 when serving, else 1. TLS is set by the TRACKSCORE_TLS_* variables."


def run(arguments: argparse.Namespace) -> int:
    if arguments.target is None and (state := _state_of_this_server(arguments.timeout)):
        print(f"this server: {state}")
        return status.OK if state == SERVING else status.PROBLEM_FOUND
    try:
        names, security = parse_target(arguments.target), Security(tls=None, token=None)
    except ValueError as error:
        raise status.CommandError(error) from None
    states = {name: _state(name, security, arguments.timeout) for name in names}
    for name, state in states.items():
        print(printable(f"{name}: {state}"))
    return status.OK if set(states.values()) == {SERVING} else status.PROBLEM_FOUND


def _state_of_this_server(timeout_seconds: float) -> str | None:
    """In a server's own environment, as in its container, the metrics port answers without certificates."""
    port = os.environ.get(f"{ENVIRONMENT_PREFIX}METRICS_PORT", "")
    if os.environ.get("TRACKSCORE_TARGET") or not port.isdecimal():
        return None
    host = os.environ.get(f"{ENVIRONMENT_PREFIX}HOST", "").strip("[]")
    host = {"": DEFAULT_HOST, "0.0.0.0": DEFAULT_HOST, "::": "::1"}.get(host, host)
    try:
        with closing(HTTPConnection(host, int(port), timeout=timeout_seconds)) as connection:
            connection.request("GET", HEALTH_PATH)
            state = connection.getresponse().read(20).decode(errors="replace")
    except (OSError, HTTPException, OverflowError):
        # A flag may have moved the port.
        return None
    return state if state in (SERVING, NOT_SERVING) else None


def _state(name: str, security: Security, timeout_seconds: float) -> str:
    with security.channel(name) as channel:
        stub: Any = health_pb2_grpc.HealthStub(channel)
        try:
            response = stub.Check(health_pb2.HealthCheckRequest(), timeout=timeout_seconds)
        except grpc.RpcError as error:
            return f"no answer ({error.details()}). {TLS_ADVICE}"
    return str(health_pb2.HealthCheckResponse.ServingStatus.Name(response.status))
