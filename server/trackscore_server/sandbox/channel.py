"""A socket to a process that may freeze in the middle of a message."""

import io
import socket
from collections.abc import Callable
from typing import Any

_PATIENCE_SECONDS = 0.1


class Channel(io.RawIOBase):
    """While a read or a write has to wait, `check` is called now and then, and may raise to end the wait."""

    def __init__(self, connection: socket.socket, check: Callable[[], None]) -> None:
        connection.settimeout(_PATIENCE_SECONDS)
        self._socket, self._check = connection, check

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._patiently(self._socket.recv_into, buffer)

    def send_all(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._patiently(self._socket.send, rest) :]

    def close(self) -> None:
        self._socket.close()
        super().close()

    def _patiently(self, move: Callable[[Any], int], buffer: Any) -> int:
        while True:
            try:
                return move(buffer)
            except TimeoutError:
                self._check()
