"""TLS and the bearer token."""

import hmac
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc

from trackscore._protocol import wire
from trackscore._protocol.security import token_from_environment
from trackscore_server.config import Config, ConfigError, TlsSettings


def read_token(config: Config) -> str | None:
    try:
        path = config.token_file
        token = Path(path).read_text(encoding="utf-8-sig") if path else token_from_environment()
        return None if token is None else wire.check_token(token)
    except UnicodeError:
        raise ConfigError("the token file is not UTF-8 text") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot use the token: {error}") from None


def tls_credentials(tls: TlsSettings) -> grpc.ServerCredentials | None:
    if not (tls.cert_file and tls.key_file):
        return None
    try:
        key, chain = Path(tls.key_file).read_bytes(), Path(tls.cert_file).read_bytes()
        authorities = Path(tls.client_ca_file).read_bytes() if tls.client_ca_file else None
        # gRPC reports a bad certificate only as a failure to bind.
        check = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        check.load_cert_chain(tls.cert_file, tls.key_file, password="")
        if tls.client_ca_file:
            check.load_verify_locations(tls.client_ca_file)
    except OSError as error:
        raise ConfigError(
            f"cannot use the TLS files (PEM, with an unencrypted key that matches): {error}"
        ) from None
    return grpc.ssl_server_credentials([(key, chain)], authorities, require_client_auth=bool(authorities))


class TokenCheck(grpc.ServerInterceptor):
    """Refuses scoring calls without the token, before reading their messages. Probes need none."""

    def __init__(self, token: str) -> None:
        self._key, value = wire.authorization(token)
        self._expected = value.encode()

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        given = str(dict(handler_call_details.invocation_metadata).get(self._key, "")).encode(
            errors="replace"
        )
        is_open = handler_call_details.method.startswith(("/grpc.health.", "/grpc.reflection."))
        if is_open or hmac.compare_digest(given, self._expected):
            return continuation(handler_call_details)
        return grpc.stream_stream_rpc_method_handler(_refuse)


def _refuse(requests: object, context: grpc.ServicerContext) -> Any:
    context.abort(grpc.StatusCode.UNAUTHENTICATED, "the bearer token is missing or wrong")
