"""Ends a client's connections and private server: on `close`, once it is dropped, or at exit."""

import atexit
import threading
import weakref
from contextlib import suppress

from trackscore._local import LocalServer
from trackscore._transport.dispatcher import Dispatcher


class Closer:
    def __init__(self, client: object, dispatcher: Dispatcher, server: LocalServer | None) -> None:
        self._dispatcher, self._server = dispatcher, server
        self._on_drop = weakref.finalize(client, self._close_in_background)
        self._on_drop.atexit = False
        _open.add(self)

    def close(self) -> None:
        """May be called again, and from several threads."""
        self._on_drop.detach()
        self._dispatcher.close()
        if self._server:
            self._server.stop()
        _open.discard(self)

    def _close_in_background(self) -> None:
        """The garbage collector can run in any thread, even one inside gRPC that closing has to wait for."""
        # An interpreter that is exiting refuses new threads, and then `_close_all` does the work.
        with suppress(RuntimeError):
            threading.Thread(target=self.close, name="trackscore-close", daemon=True).start()


_open: set[Closer] = set()


@atexit.register
def _close_all() -> None:
    for closer in _open.copy():
        closer.close()
