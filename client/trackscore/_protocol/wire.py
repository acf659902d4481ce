"""Transport settings and metadata names on which both ends must agree."""

import random

from trackscore.v1.scoring_pb2 import DESCRIPTOR

SERVICE_NAME: str = DESCRIPTOR.services_by_name["ScoringService"].full_name

ACCEPTED_HEADER = "trackscore-accepted"
"""Sent once a stream has been admitted."""
HANDBACK_TRAILER = "trackscore-handback"
"""Says why the server ended a call on purpose, with one of the three values below."""
OVERLOADED, DRAINING, IDLE = "overloaded", "draining", "idle"
WORKER_KEY = "trackscore-worker"
"""The id of the worker process: a header of a stream, and a trailer of GetServerInfo."""
DEFAULTS_HEADER = "trackscore-defaults"
"""Of a stream: the worker's scoring defaults, as a JSON object with the keys of its configuration file."""
DEAD_WORKERS_TRAILER = "trackscore-dead-workers"
"""Of GetServerInfo: the ids of the server's last workers to die or hang, with commas between them."""
AGE_TRAILER = "trackscore-age"
"""Of GetServerInfo: the seconds since the server started."""

_PING_INTERVAL_MS, _PING_TIMEOUT_MS = 10_000, 20_000
_KEEPALIVE = [
    ("grpc.keepalive_time_ms", _PING_INTERVAL_MS),
    # Which of these two sets the timeout depends on the version of grpcio.
    ("grpc.keepalive_timeout_ms", _PING_TIMEOUT_MS),
    ("grpc.http2.ping_timeout_ms", _PING_TIMEOUT_MS),
    ("grpc.http2.max_pings_without_data", 0),
]

CLIENT_OPTIONS: list[tuple[str, int | str]] = [
    *_KEEPALIVE,
    # A connection of its own for each channel, so that channels can reach different workers.
    ("grpc.use_local_subchannel_pool", 1),
    # Built-in retries give up after the first response; the dispatcher resends instead.
    ("grpc.enable_retries", 0),
    # Clusters set http_proxy for downloads, and the scorer is never behind that.
    ("grpc.enable_http_proxy", 0),
    # Without these two, gRPC looks for another proxy in the environment at each connection. It does so
    # without the GIL, and crashes if a Python thread adds a variable just then. The list of addresses
    # that go through this proxy is empty, so nothing ever connects to it.
    ("grpc.address_http_proxy", "127.0.0.1:1"),
    ("grpc.address_http_proxy_enabled_addresses", ""),
    ("grpc.max_receive_message_length", -1),
]
SERVER_OPTIONS = [
    *_KEEPALIVE,
    # Anything above the client's interval would be answered with too_many_pings.
    ("grpc.http2.min_ping_interval_without_data_ms", _PING_INTERVAL_MS // 2),
    ("grpc.keepalive_permit_without_calls", 1),
]

READY, FAILED = "ready", "failed"
"""The first word of the one line that a server writes to the process that started it."""

# Not the shared generator: trainers seed that alike on every worker, and expect it left alone.
chance = random.SystemRandom()


def authorization(token: str) -> tuple[str, str]:
    return "authorization", f"Bearer {token}"


def check_token(token: str) -> str:
    """The token without the line ending that a file adds. The error never shows it."""
    token = token.strip()
    if not token or not (token.isascii() and token.isprintable()):
        raise ValueError("the token must be printable ASCII, and not empty")
    return token


def backoff_seconds(failures: int, *, most: float = 2.0) -> float:
    """Doubles from 50 ms, with jitter so that many clients do not come back together."""
    return min(0.05 * 2.0 ** min(failures, 20), most) * chance.uniform(0.5, 1)
