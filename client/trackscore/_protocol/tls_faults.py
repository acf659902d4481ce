"""Names the TLS setting that keeps a client and a server apart."""

import ssl
from socket import create_connection

from trackscore._protocol.security import Security
from trackscore._protocol.targets import split_address

_UNTRUSTED = "the server's certificate is not trusted: check ca_file (TRACKSCORE_TLS_CA_FILE), and its dates"
_WRONG_NAME = "the server's certificate is for another name: set server_name (TRACKSCORE_TLS_SERVER_NAME)"
# By the words in gRPC's message, which has no code for any of them.
_TLS_FAULTS = {
    "CERTIFICATE_VERIFY_FAILED": _UNTRUSTED,
    "Hostname Verification Check failed": _WRONG_NAME,
    "is not in peer certificate": _WRONG_NAME,
    "WRONG_VERSION_NUMBER": "the server does not use TLS, and this client does",
    "Failed to create security handshaker": "the client's TLS files are not PEM, or its key does not match",
}
_HANG_UPS = ("Socket closed", "reset by peer", "Broken pipe", "handshake failed", "End of TCP stream")
_HANDSHAKE_SECONDS = 3.0


def tls_fault(address: str, name: str, security: Security, details: str) -> str | None:
    """`details` are those of a failed call. Finding out may take a few more connections to the address."""
    fault = next((fault for words, fault in _TLS_FAULTS.items() if words in details), None)
    if not fault and any(words in details for words in _HANG_UPS):
        return _why_it_hangs_up(address, name, security)
    return fault


def _why_it_hangs_up(address: str, name: str, security: Security) -> str | None:
    """A gRPC server that turns a client away sends no TLS alert, so it looks like one that is going down."""
    tls = security.tls

    def handshake(newest: ssl.TLSVersion) -> OSError | None:
        # Nothing is sent after the handshake, so it does not matter who answers.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode, context.maximum_version = False, ssl.CERT_NONE, newest
        context.set_alpn_protocols(["h2"])
        if tls and tls.cert_file:
            context.load_cert_chain(tls.cert_file, tls.key_file, password="")
        host = (tls and tls.server_name) or split_address(name)[0]
        try:
            with create_connection(split_address(address), _HANDSHAKE_SECONDS) as plain:
                context.wrap_socket(plain, server_hostname=host).close()
        except OSError as error:
            return error
        return None

    try:
        if handshake(ssl.TLSVersion.TLSv1_3):
            return None
        if not tls:
            return "the server uses TLS, and this client does not: set ca_file (TRACKSCORE_TLS_CA_FILE)"
        # Only the older protocol checks the client before the handshake ends.
        error = handshake(ssl.TLSVersion.TLSv1_2)
        is_refusal = isinstance(error, ssl.SSLError | ConnectionError) and "PROTOCOL_VERSION" not in str(
            error
        )
        if not is_refusal or handshake(ssl.TLSVersion.TLSv1_3):
            return None
    except (OSError, ValueError):
        # The client's files have gone, or this Python lacks one of the protocols.
        return None
    if tls.cert_file:
        return "the server does not accept the client certificate: check its signer and its dates"
    return "the server requires a client certificate: set cert_file and key_file (TRACKSCORE_TLS_CERT_FILE)"
