"""TLS and the bearer token, from arguments or the environment."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import grpc

from trackscore._protocol import wire

FilePath = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Tls:
    """How to check the server, and for mutual TLS how to identify the client. The files are PEM."""

    ca_file: FilePath | None = None
    """Who may sign the server's certificate. None: the usual public authorities."""
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    server_name: str | None = None
    """The name on the server's certificate, when that is not the target's host."""

    def __post_init__(self) -> None:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("mutual TLS needs both cert_file and key_file")


class Security:
    """Opens channels, and holds the metadata for their calls. Files are read here, so they fail early."""

    def __init__(self, *, tls: Tls | None, token: str | None, environment: bool = True) -> None:
        if environment:
            tls, token = (
                tls or _tls_from_environment(),
                token if token is not None else token_from_environment(),
            )
        self.metadata = () if token is None else (wire.authorization(wire.check_token(token)),)
        self._server_name = tls and tls.server_name
        self._pems = tls and [
            None if path is None else Path(path).read_bytes()
            for path in (tls.ca_file, tls.key_file, tls.cert_file)
        ]

    def channel(self, address: str, *, authority: str | None = None) -> grpc.Channel:
        """`authority` is the name that `address` was resolved from, which the certificate must match."""
        options: Sequence[tuple[str, int | str]] = wire.CLIENT_OPTIONS
        if name := self._server_name or authority:
            options = [*options, ("grpc.default_authority", name)]
        if not self._pems:
            return grpc.insecure_channel(address, options)
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(*self._pems), options)


def token_from_environment() -> str | None:
    if path := os.environ.get("TRACKSCORE_TOKEN_FILE"):
        return Path(path).read_text(encoding="utf-8-sig")
    return os.environ.get("TRACKSCORE_TOKEN") or None


def _tls_from_environment() -> Tls | None:
    names = ("ca_file", "cert_file", "key_file", "server_name")
    found = {name: os.environ.get(f"TRACKSCORE_TLS_{name.upper()}") or None for name in names}
    return Tls(**found) if any(found.values()) else None
