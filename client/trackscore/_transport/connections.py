"""Keeps one connection to each worker behind a target."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import grpc

from trackscore._protocol.backoff import backoff_seconds, chance
from trackscore._protocol.security import Security
from trackscore._protocol.targets import resolve
from trackscore._transport.stream import Connection

_SURVEY_INTERVAL_SECONDS = 30.0
_PROBE_TIMEOUT_SECONDS = 5.0
# The kernel hands each new connection to a random worker. This many tries for each worker
# miss the last one 0.25% of the time, and the next survey makes up for that.
_TRIES_PER_WORKER = 6
# A proxy hides how many servers it has, so look a little further even when none seems missing.
_SPARE_TRIES = 3


class Connections:
    """Surveys run in the background; every method and callback runs with the dispatcher's lock held."""

    def __init__(
        self,
        names: Sequence[str],
        security: Security,
        *,
        max_connections: int,
        lock: threading.RLock,
        on_connection: Callable[[], None],
        on_error: Callable[[str, Any], None],
    ) -> None:
        self._names, self._security, self._max_connections = names, security, max_connections
        self._lock, self._on_connection, self._on_error = lock, on_connection, on_error
        self.open: list[Connection] = []
        self._probing: set[Connection] = set()
        self._survey: threading.Thread | None = None
        self._survey_at = 0.0
        self._failures = 0
        self._closed = False

    def refresh(self, now: float) -> None:
        """Starts a survey if one is due, and closes what is no longer wanted."""
        for connection in [c for c in self.open if c.retired and not c.stream]:
            self.open.remove(connection)
            connection.close()
        if not self._survey and now >= self._survey_at:
            self._survey_at = float("inf")
            self._survey = _start(self._survey_all)

    def lose(self, connection: Connection) -> None:
        connection.retired = True
        self._survey_at = min(self._survey_at, time.monotonic() + backoff_seconds(self._failures))

    def close(self) -> threading.Thread | None:
        """Closes every channel. Gives the survey's thread, if it has yet to notice."""
        self._closed = True
        for connection in {*self.open, *self._probing}:
            connection.close()
        self.open.clear()
        return self._survey

    def _live(self, address: str | None = None) -> list[Connection]:
        return [c for c in self.open if not c.retired and address in (None, c.address)]

    def _survey_all(self) -> None:
        addresses: dict[str, str] = {}
        resolved = True
        for name in self._names:
            try:
                addresses |= dict.fromkeys(resolve(name), name)
            except OSError as error:
                resolved = False
                with self._lock:
                    self._on_error(name, error)
        # A thread each, so that an address that never answers delays no other.
        # The first to answer use up max_connections, so each client starts them in an order of its own.
        order = chance.sample(list(addresses.items()), len(addresses))
        for thread in [_start(self._survey_address, *item) for item in order]:
            thread.join()

        with self._lock:
            for connection in self.open:
                connection.retired |= resolved and connection.address not in addresses
            if resolved and not any(self._lacks_workers(address) for address in addresses):
                self._failures, pause = 0, _SURVEY_INTERVAL_SECONDS
            else:
                pause = backoff_seconds(self._failures, most=10 if self._live() else 2)
                self._failures += 1
            self._survey_at = min(self._survey_at, time.monotonic() + pause)
            self._survey = None

    def _survey_address(self, address: str, name: str) -> None:
        seen: set[tuple[str, int]] = set()

        def reaches_new_worker(connection: Connection) -> bool:
            worker = connection.info.server_id, connection.info.worker_index
            is_new = worker not in seen
            seen.add(worker)
            return is_new

        # A channel reconnects by itself, perhaps to a worker that another one already has.
        with self._lock:
            known = self._live(address)
        for connection in known:
            if not (self._probe(connection) and reaches_new_worker(connection)):
                connection.retired = True

        misses = 0
        while connection_to_try := self._next_try(address, name, misses):
            answered = self._probe(connection_to_try)
            with self._lock:
                self._probing.discard(connection_to_try)
                if answered and self._has_room() and reaches_new_worker(connection_to_try):
                    misses = 0
                    self.open.append(connection_to_try)
                    self._on_connection()
                    continue
                connection_to_try.close()
            if not answered:
                return
            misses += 1

    def _next_try(self, address: str, name: str, misses: int) -> Connection | None:
        with self._lock:
            workers = max((c.info.worker_count for c in self._live(address)), default=1)
            tries = _TRIES_PER_WORKER * workers if self._lacks_workers(address) else _SPARE_TRIES
            if misses >= tries or not self._has_room():
                return None
            connection = Connection(address, name, self._security)
            self._probing.add(connection)
            return connection

    def _has_room(self) -> bool:
        return not self._closed and len(self._live()) < self._max_connections

    def _lacks_workers(self, address: str) -> bool:
        live = self._live(address)
        expected = sum({c.info.server_id: c.info.worker_count for c in live}.values())
        return self._has_room() and len(live) < max(expected, 1)

    def _probe(self, connection: Connection) -> bool:
        try:
            connection.ask_info(_PROBE_TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            with self._lock:
                if not self._closed and not connection.retired:
                    self._on_error(connection.address, error)
            return False
        except ValueError:
            # The channel was closed meanwhile.
            return False
        return True


def _start(work: Callable[..., None], *arguments: str) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name="trackscore-survey", daemon=True)
    thread.start()
    return thread
