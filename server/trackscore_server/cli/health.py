"""trackscore health"""

import argparse
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from trackscore._protocol.security import Security
from trackscore._protocol.targets import parse_target
from trackscore_server.cli import status
from trackscore_server.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target", metavar="HOST:PORT", help="default: TRACKSCORE_TARGET, else 127.0.0.1:50051"
    )
    parser.add_argument("--timeout", type=float, default=3, metavar="SECONDS", help="for each address (3)")
    parser.epilog = "Exit status: 0 when serving, else 1. TLS is set by the TRACKSCORE_TLS_* variables."


def run(arguments: argparse.Namespace) -> int:
    try:
        names, security = parse_target(arguments.target), Security(tls=None, token=None)
    except ValueError as error:
        raise status.CommandError(error) from None
    states = {name: _state(name, security, arguments.timeout) for name in names}
    for name, state in states.items():
        print(printable(f"{name}: {state}"))
    return status.OK if set(states.values()) == {"SERVING"} else status.PROBLEM_FOUND


def _state(name: str, security: Security, timeout_seconds: float) -> str:
    with security.channel(name) as channel:
        stub: Any = health_pb2_grpc.HealthStub(channel)
        try:
            response = stub.Check(health_pb2.HealthCheckRequest(), timeout=timeout_seconds)
        except grpc.RpcError as error:
            return f"no answer ({error.details()})"
    return str(health_pb2.HealthCheckResponse.ServingStatus.Name(response.status))
