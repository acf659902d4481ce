"""TLS and the bearer token, from arguments or the environment."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import grpc

from trackscore._protocol import wire

FilePath = str | os.PathLike[str]
TLS_ADVICE = (
    "Check that `trackscore serve` is running there, and that this client's TLS settings match the server's: "
    "ca_file, cert_file, key_file and server_name, or the TRACKSCORE_TLS_* variables."
)
"""For an address that does not answer. gRPC has one status for a server that is down and for a TLS fault."""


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
        self.token_file: str | None = None
        if environment:
            tls = tls or _tls_from_environment()
            if token is None:
                token, self.token_file = read_token(), os.environ.get("TRACKSCORE_TOKEN_FILE")
        self._tls, self.metadata = tls, _metadata(token)
        self.pems = self.working_pems = _read_pems(tls)
        """The TLS files' contents: those for new channels, and those that last got a connection."""

    def reload_token(self) -> None:
        """A file that is missing or unusable leaves the token as it was."""
        if self.token_file:
            with suppress(OSError, ValueError):
                self.metadata = _metadata(read_token(self.token_file))

    def reload_tls(self) -> None:
        """Changed files may be ahead of the server, so they take turns at random with those that worked."""
        with suppress(OSError):
            self.pems = wire.chance.choice([self.working_pems, _read_pems(self._tls)])

    def channel(self, address: str, *, authority: str | None = None) -> grpc.Channel:
        """`authority` is the name that `address` was resolved from, which the certificate must match."""
        options = wire.CLIENT_OPTIONS
        if name := (self._tls and self._tls.server_name) or authority:
            options = [*options, ("grpc.default_authority", name)]
        if not self.pems:
            return grpc.insecure_channel(address, options)
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(*self.pems), options)


def read_token(path: str | None = None) -> str | None:
    """From the file, or without one, as the environment says."""
    if path := path or os.environ.get("TRACKSCORE_TOKEN_FILE"):
        return Path(path).read_text(encoding="utf-8-sig")
    return os.environ.get("TRACKSCORE_TOKEN") or None


def _metadata(token: str | None) -> tuple[tuple[str, str], ...]:
    return () if token is None else (wire.authorization(wire.check_token(token)),)


def _read_pems(tls: Tls | None) -> list[bytes | None]:
    paths = (tls.ca_file, tls.key_file, tls.cert_file) if tls else ()
    return [None if path is None else Path(path).read_bytes() for path in paths]


def _tls_from_environment() -> Tls | None:
    names = ("ca_file", "cert_file", "key_file", "server_name")
    found = {name: os.environ.get(f"TRACKSCORE_TLS_{name.upper()}") or None for name in names}
    return Tls(**found) if any(found.values()) else None
