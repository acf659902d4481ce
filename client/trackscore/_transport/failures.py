"""Says why an address did not answer, and whether asking again as before could help."""

from collections.abc import Callable
from typing import Any, NamedTuple

import grpc

from trackscore._errors import AuthenticationError, ServerFaultError, ServerUnavailableError, TrackscoreError
from trackscore._protocol.security import Security
from trackscore._protocol.tls_faults import tls_fault

_AUTHENTICATION_CODES = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)


class Failure(NamedTuple):
    cause: str
    refusal: Callable[[str], TrackscoreError] | None = None
    """The error to raise, if the address will go on failing until someone changes a setting or a file."""


def of_call(address: str, call: Any) -> Failure:
    cause = f"{address}: {call.code().name}: {call.details()}"
    if call.code() in _AUTHENTICATION_CODES:
        return Failure(cause, AuthenticationError)
    if call.code() == grpc.StatusCode.UNIMPLEMENTED:
        return Failure(f"not a trackscore server: {cause}", ServerFaultError)
    return Failure(cause)


def of_probe(address: str, name: str, security: Security, call: Any) -> Failure:
    """Like `of_call`, but it looks into TLS as well, which may take a few connections to the address."""
    details = call.details() or ""
    if fault := tls_fault(address, name, security, details):
        return Failure(f"{address}: {fault} ({details})", ServerUnavailableError)
    return of_call(address, call)
