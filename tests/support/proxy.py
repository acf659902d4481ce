"""A TCP proxy on loopback that fails as networks do."""

import socket
import struct
import threading
import time
from contextlib import suppress


class Proxy:
    def __init__(self, target, host="127.0.0.1"):
        upstream_host, _, port = target.rpartition(":")
        self._upstream = upstream_host, int(port)
        self._listener = socket.create_server((host, 0))
        self.target = f"{host}:{self._listener.getsockname()[1]}"
        self.delay_seconds = 0
        """Added to each chunk."""
        self._links, self._silenced = set(), set()
        self._closed = threading.Event()
        _start(self._accept)

    def reset(self):
        """Ends every connection, wherever it is in a message."""
        for link in self._links.copy():
            _cut(link)

    def reset_every(self, seconds):
        def repeat():
            while not self._closed.wait(seconds):
                self.reset()

        _start(repeat)

    def silence(self):
        """The present connections stay open, and carry nothing any more."""
        self._silenced |= self._links

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._closed.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.reset()

    def _accept(self):
        with suppress(OSError):
            while True:
                _start(self._serve, self._listener.accept()[0])

    def _serve(self, near):
        with near, suppress(OSError), socket.create_connection(self._upstream) as far:
            link = near, far
            for end in link:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self._links.add(link)
            back = _start(self._carry, link, far, near)
            self._carry(link, near, far)
            back.join()
            self._links.discard(link)
            self._silenced.discard(link)

    def _carry(self, link, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 18):
                if self.delay_seconds:
                    time.sleep(self.delay_seconds)
                if link not in self._silenced:
                    sink.sendall(data)
        # On a silent link, one end does not learn that the other has given up.
        if link not in self._silenced:
            _cut(link)


def _cut(link):
    for end in link:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def _start(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
