"""From what the user wrote as a target to the addresses behind it."""

import ipaddress
import os
import socket
from collections.abc import Sequence
from urllib.parse import urlsplit

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 50051


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def parse_target(target: str | Sequence[str] | None) -> list[str]:
    """The HOST:PORT names in a target, which may be a list or hold commas."""
    if target is None:
        target = os.environ.get("TRACKSCORE_TARGET") or join_address(DEFAULT_HOST, DEFAULT_PORT)
    parts = target.split(",") if isinstance(target, str) else target
    names = [part.strip().removeprefix("dns:///") for part in parts if part.strip()]
    if not names:
        raise ValueError("the target is empty; give HOST:PORT")
    for name in names:
        split_address(name)
    return list(dict.fromkeys(names))


def resolve(name: str) -> list[str]:
    """Every address that DNS gives for a name. Raises `OSError`."""
    host, port = split_address(name)
    try:
        records = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except UnicodeError as error:
        raise OSError(str(error)) from None
    return list(dict.fromkeys(join_address(str(record[4][0]), port) for record in records))


def is_loopback(address: str) -> bool:
    """For an address that `resolve` gave."""
    return ipaddress.ip_address(split_address(address)[0]).is_loopback


def split_address(name: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{name}")
        if parts.hostname and parts.port and parts.netloc == name:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError(f"the target {name!r} is not HOST:PORT")
