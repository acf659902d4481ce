"""TLS and the bearer token, from arguments or the environment."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import grpc

from trackscore._protocol import wire

FilePath = str | os.PathLike[str]
_TOKEN_FILE_VARIABLE = "TRACKSCORE_TOKEN_FILE"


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


class Credentials(NamedTuple):
    metadata: tuple[tuple[str, str], ...]
    pems: list[bytes | None] | None


class Security:
    """Opens channels, and holds the metadata for their calls. Files are read here, so they fail early."""

    # For a client that the first release pickled, which has no paths.
    tls: Tls | None = None
    _token_file: str | None = None

    def __init__(self, *, tls: Tls | None, token: str | None, environment: bool = True) -> None:
        if environment:
            tls = tls or _tls_from_environment()
            if token is None:
                token, self._token_file = token_from_environment(), os.environ.get(_TOKEN_FILE_VARIABLE)
        self.tls, self._server_name = tls, tls and tls.server_name
        self.metadata, self._pems = _metadata(token), _read_pems(tls)

    @property
    def credentials(self) -> Credentials:
        return Credentials(self.metadata, self._pems)

    @property
    def has_token_file(self) -> bool:
        return bool(self._token_file)

    def reload(self) -> Credentials:
        """Reads the files again, for new channels. One that is missing or unusable leaves what there was."""
        with suppress(OSError, ValueError):
            if self._token_file:
                self.metadata = _metadata(_read_token(self._token_file))
        with suppress(OSError):
            self._pems = _read_pems(self.tls) or self._pems
        return self.credentials

    def channel(self, address: str, *, authority: str | None = None) -> grpc.Channel:
        """`authority` is the name that `address` was resolved from, which the certificate must match."""
        options: Sequence[tuple[str, int | str]] = wire.CLIENT_OPTIONS
        if name := self._server_name or authority:
            options = [*options, ("grpc.default_authority", name)]
        if not self._pems:
            return grpc.insecure_channel(address, options)
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(*self._pems), options)


def token_from_environment() -> str | None:
    if path := os.environ.get(_TOKEN_FILE_VARIABLE):
        return _read_token(path)
    return os.environ.get("TRACKSCORE_TOKEN") or None


def _read_token(path: str) -> str:
    return Path(path).read_text(encoding="utf-8-sig")


def _metadata(token: str | None) -> tuple[tuple[str, str], ...]:
    return () if token is None else (wire.authorization(wire.check_token(token)),)


def _read_pems(tls: Tls | None) -> list[bytes | None] | None:
    if tls is None:
        return None
    return [
        None if path is None else Path(path).read_bytes()
        for path in (tls.ca_file, tls.key_file, tls.cert_file)
    ]


def _tls_from_environment() -> Tls | None:
    names = ("ca_file", "cert_file", "key_file", "server_name")
    found = {name: os.environ.get(f"TRACKSCORE_TLS_{name.upper()}") or None for name in names}
    return Tls(**found) if any(found.values()) else None
