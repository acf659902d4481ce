"""TLS and the bearer token. The supervisor reads the files, so that all its workers have the same ones."""

import hmac
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc
import msgspec

from trackscore._protocol import security, wire
from trackscore_server.config import Config, ConfigError, TlsSettings


class Pems(msgspec.Struct, frozen=True):
    key: bytes
    chain: bytes
    client_authorities: bytes | None


class Secrets(msgspec.Struct, frozen=True):
    token: str | None
    pems: Pems | None


def read_token(config: Config) -> str | None:
    try:
        token = security.read_token(config.token_file)
        return None if token is None else wire.check_token(token)
    except UnicodeError:
        raise ConfigError("the token file is not UTF-8 text") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot use the token: {error}") from None


def read_pems(tls: TlsSettings) -> Pems | None:
    key_file, cert_file, ca_file = tls.key_file, tls.cert_file, tls.client_ca_file
    if not (cert_file and key_file):
        return None

    def read() -> Pems:
        authorities = Path(ca_file).read_bytes() if ca_file else None
        return Pems(Path(key_file).read_bytes(), Path(cert_file).read_bytes(), authorities)

    try:
        pems = read()
        # gRPC reports a bad certificate only as a failure to bind.
        check = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        check.load_cert_chain(cert_file, key_file, password="")
        if ca_file:
            check.load_verify_locations(ca_file)
        if read() != pems:
            raise OSError("they changed while they were being read")
    except OSError as error:
        raise ConfigError(
            f"cannot use the TLS files (PEM, with an unencrypted key that matches): {error}"
        ) from None
    return pems


def tls_credentials(latest: Callable[[], Secrets]) -> grpc.ServerCredentials | None:
    """Each new connection gets the latest certificates."""
    in_use = latest().pems
    if in_use is None:
        return None

    def if_changed() -> Any:
        nonlocal in_use
        pems = latest().pems
        if pems is None or pems == in_use:
            return None
        in_use = pems
        return _certificates(pems)

    mutual = in_use.client_authorities is not None
    return grpc.dynamic_ssl_server_credentials(_certificates(in_use), if_changed, mutual)


def _certificates(pems: Pems) -> grpc.ServerCertificateConfiguration:
    return grpc.ssl_server_certificate_configuration([(pems.key, pems.chain)], pems.client_authorities)


class TokenCheck(grpc.ServerInterceptor):
    """Refuses scoring calls without the latest token, before reading their messages. Probes need none."""

    def __init__(self, latest: Callable[[], Secrets]) -> None:
        self._latest = latest

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        key, expected = wire.authorization(str(self._latest().token))
        given = str(dict(handler_call_details.invocation_metadata).get(key, "")).encode(errors="replace")
        is_open = handler_call_details.method.startswith(("/grpc.health.", "/grpc.reflection."))
        if is_open or hmac.compare_digest(given, expected.encode()):
            return continuation(handler_call_details)
        return grpc.stream_stream_rpc_method_handler(_refuse)


def _refuse(requests: object, context: grpc.ServicerContext) -> Any:
    context.abort(grpc.StatusCode.UNAUTHENTICATED, "the bearer token is missing or wrong")


def check_peer(context: grpc.ServicerContext) -> None:
    """A worker's own Unix socket has no TLS, so it must not be a way round client certificates."""
    if not context.peer().startswith(("ipv4:", "ipv6:")):
        context.abort(grpc.StatusCode.PERMISSION_DENIED, "this socket is for health checks only")
