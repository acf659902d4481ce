"""Claims a port for all of one server's workers."""

import errno
import socket

from trackscore._protocol.targets import join_address


class StartError(Exception):
    """The server cannot start; the message says why."""


def claim_port(host: str, port: int) -> socket.socket:
    """A bound socket that never listens. While it is open, only this server's workers get the port.

    Workers listen with SO_REUSEPORT, which alone would let a second server share the port in silence.
    """
    try:
        records = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(records, key=lambda record: record[0] != socket.AF_INET)
        with socket.socket(family) as exclusive:
            # SO_REUSEADDR gets past the closed connections of an earlier run, and nothing else.
            exclusive.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            exclusive.bind(address)
            exclusive.listen()
            address = exclusive.getsockname()
        claim = socket.socket(family)
        claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        claim.bind(address)
        # Now another server's exclusive test fails, even while no worker of ours is listening.
        claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    except (OSError, UnicodeError) as error:
        raise listen_error(host, port, error) from None
    return claim


def listen_error(host: str, port: int, error: Exception) -> StartError:
    in_use = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
    return StartError(
        f"cannot listen on {join_address(host, port)}: {'the port is already in use' if in_use else error}"
    )
