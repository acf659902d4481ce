"""Keeps one connection to each worker behind a target.

A server's workers share one port, so a client cannot ask for a worker. It opens a connection and *probes* it
with `GetServerInfo`, which says which worker answered and how many there are. A *survey* probes every address
until it has found them all.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import grpc

from trackscore._protocol.security import Security
from trackscore._protocol.targets import is_loopback, resolve
from trackscore._protocol.wire import backoff_seconds, chance
from trackscore._transport.failures import CallFailure, failure_of
from trackscore._transport.stream import Connection

log = logging.getLogger("trackscore")

_SURVEY_INTERVAL_SECONDS = 30.0
_LEAST_SURVEY_GAP_SECONDS = 0.25
_PROBE_TIMEOUT_SECONDS = 5.0
# How long a survey waits for a probe before it starts the next, since a frozen worker never answers.
# The first is for a client that has no connection yet.
_FIRST_PATIENCE_SECONDS, _PATIENCE_SECONDS = 0.25, 1.0
_MOST_PROBES_AN_ADDRESS = 12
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
        guard: Callable[[], AbstractContextManager[None]],
        on_answer: Callable[[Connection], None],
        on_refusal: Callable[[list[CallFailure]], None],
    ) -> None:
        """`on_refusal` is for when every address refuses. Each thread runs inside `guard`."""
        self._names, self._security, self._max_connections = names, security, max_connections
        self._lock, self._guard, self._on_answer, self._on_refusal = lock, guard, on_answer, on_refusal
        self.open: list[Connection] = []
        self.failures: dict[str, CallFailure] = {}
        """The latest failure of each address or name that has not answered since."""
        self._addresses: dict[str, str] = {}
        """The name that each address came from."""
        self._refusing: set[str] = set()
        """The addresses that have refused since the survey began."""
        self._probing: set[Connection] = set()
        self._threads: list[threading.Thread] = []
        self._surveying = self._closed = False
        self._survey_at = self._surveyed_at = 0.0
        self._incomplete_surveys = 0
        """How many in a row have ended with a worker missing."""

    def refresh(self, now: float) -> None:
        """Starts a survey if one is due, and closes what is no longer wanted."""
        for connection in [c for c in self.open if c.retired and not c.stream]:
            self.open.remove(connection)
            connection.close()
        if not self._surveying and now >= self._survey_at:
            self._surveying, self._survey_at, self._surveyed_at = True, float("inf"), now
            self._start(self._survey_all)

    def survey_soon(self) -> None:
        self._survey_at = min(self._survey_at, self._surveyed_at + _LEAST_SURVEY_GAP_SECONDS)

    def lose(self, connection: Connection) -> None:
        connection.retired = True
        self._survey_at = min(self._survey_at, time.monotonic() + backoff_seconds(self._incomplete_surveys))

    def close(self) -> list[threading.Thread]:
        """Closes every channel. Gives the threads that have yet to notice."""
        self._closed = True
        for connection in {*self.open, *self._probing}:
            connection.close()
        self.open.clear()
        return self._threads

    def _start(self, work: Callable[..., None], *arguments: Any) -> threading.Thread:
        def run() -> None:
            with self._guard():
                work(*arguments)

        thread = threading.Thread(target=run, name="trackscore-survey", daemon=True)
        with self._lock:
            thread.start()
            self._threads = [thread, *filter(threading.Thread.is_alive, self._threads)]
        return thread

    def _live(self, address: str | None = None) -> list[Connection]:
        return [c for c in self.open if not c.retired and address in (None, c.address)]

    def _survey_all(self) -> None:
        addresses: dict[str, str] = {}
        unresolved = {}
        for name in self._names:
            try:
                addresses |= dict.fromkeys(resolve(name), name)
            except OSError as error:
                unresolved[name] = CallFailure(f"{name}: {error}")
        with self._lock:
            self._addresses, self._refusing = addresses, set()
            self.failures = {
                key: item for key, item in self.failures.items() if key in addresses
            } | unresolved
        # A thread each, so that an address that never answers delays no other.
        # The first to answer use up max_connections, so each client starts them in an order of its own.
        order = chance.sample(list(addresses.items()), len(addresses))
        for thread in [self._start(self._survey_address, *item) for item in order]:
            thread.join()

        with self._lock:
            for connection in self.open:
                connection.retired |= not unresolved and connection.address not in addresses
            if not unresolved and not any(self._lacks_workers(address) for address in addresses):
                self._incomplete_surveys, pause = 0, _SURVEY_INTERVAL_SECONDS
            else:
                pause = backoff_seconds(self._incomplete_surveys, most=10 if self._live() else 2)
                self._incomplete_surveys += 1
            self._survey_at = min(self._survey_at, time.monotonic() + pause)
            self._surveying = False

    def _survey_address(self, address: str, name: str) -> None:
        # A channel reconnects by itself, perhaps to a worker that another one already has.
        with self._lock:
            known = [connection for connection in self._live(address) if connection not in self._probing]
            self._probing.update(known)
        for connection in known:
            self._probe_for_a_while(connection)

        misses = 0
        while connection_to_try := self._next_try(address, name, misses):
            has_ended = self._probe_for_a_while(connection_to_try)
            if has_ended and not connection_to_try.report.asked_at:
                return
            misses = 0 if connection_to_try in self.open else misses + 1

    def _next_try(self, address: str, name: str, misses: int) -> Connection | None:
        with self._lock:
            workers = max((c.info.worker_count for c in self._live(address)), default=1)
            tries = _TRIES_PER_WORKER * workers if self._lacks_workers(address) else _SPARE_TRIES
            unanswered = sum(c.address == address and c not in self.open for c in self._probing)
            if misses >= tries or unanswered >= _MOST_PROBES_AN_ADDRESS or not self._has_room():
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

    def _probe_for_a_while(self, connection: Connection) -> bool:
        """Whether the probe has ended. If not, it carries on by itself."""
        thread = self._start(self._probe, connection)
        thread.join(_PATIENCE_SECONDS if self.open else _FIRST_PATIENCE_SECONDS)
        return not thread.is_alive()

    def _probe(self, connection: Connection) -> None:
        failure = None
        try:
            connection.ask_info(_PROBE_TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            failure = failure_of(connection.address, error)
            # The token or the certificates may have been rotated.
            if failure.refusal:
                self._security.reload_token()
            else:
                self._security.reload_tls()
            if self._security.metadata != connection.metadata:
                # The next probe has a new token, so this refusal is not final.
                failure = CallFailure(failure.cause)
        except ValueError:
            # The channel was closed meanwhile.
            connection.retired, failure = True, CallFailure("closed")
        with self._lock:
            self._probing.discard(connection)
            if self._closed:
                return
            if failure is None:
                self._take_answer(connection)
            elif not connection.retired:
                self._take_failure(connection, failure)
            if connection not in self.open:
                connection.close()

    def _take_answer(self, connection: Connection) -> None:
        self.failures.pop(connection.address, None)
        others = [c.report.worker_id for c in self._live(connection.address) if c is not connection]
        is_new = connection.report.worker_id not in others
        if connection in self.open:
            if not is_new:
                self.lose(connection)
        elif is_new and not connection.retired and self._has_room():
            self.open.append(connection)
            self._security.working_pems = connection.pems
        self._on_answer(connection)

    def _take_failure(self, connection: Connection, failure: CallFailure) -> None:
        address = connection.address
        if connection in self.open:
            self.lose(connection)
        is_news = failure.refusal and not self.failures.get(address, CallFailure("")).refusal
        self.failures[address] = failure
        if not failure.refusal:
            return
        self._refusing.add(address)
        if not self.open and self._all_refuse():
            self._on_refusal([item for item in self.failures.values() if item.refusal])
        elif is_news and not all(map(self._counts_as_refusing, self._addresses)):
            log.warning("trackscore will do without an address that refuses it: %s", failure.cause)

    def _all_refuse(self) -> bool:
        all_resolved = self.failures.keys() <= self._addresses.keys()
        return all_resolved and all(map(self._counts_as_refusing, self._addresses))

    def _counts_as_refusing(self, address: str) -> bool:
        """A loopback address that is down counts too, if another address of its name refuses.

        `localhost` has two addresses for one machine, and a server often listens on only one.
        """
        if address in self._refusing:
            return True
        twins = [other for other in self._refusing if self._addresses.get(other) == self._addresses[address]]
        return bool(twins) and address in self.failures and is_loopback(address)
