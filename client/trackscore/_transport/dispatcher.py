"""Spreads a client's groups over its workers, and resends what goes unanswered."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import grpc

from trackscore._errors import (
    AuthenticationError,
    LimitExceededError,
    ServerFaultError,
    ServerUnavailableError,
    TrackscoreError,
)
from trackscore._protocol import wire
from trackscore._protocol.backoff import backoff_seconds
from trackscore._protocol.security import Security
from trackscore._transport import forks
from trackscore._transport.backlog import Backlog
from trackscore._transport.connections import Connections
from trackscore._transport.groups import PendingGroup, Piece
from trackscore._transport.stream import Connection, Stream
from trackscore.v1.scoring_pb2 import ScoreStreamResponse

log = logging.getLogger("trackscore")

# One message being scored and one on the way, so that a worker never waits for this process.
_MESSAGES_IN_FLIGHT = 2
_TICK_SECONDS = 0.02
_PAUSE_SECONDS = 0.25
# An open stream holds a place on the server, so it is kept only between calls in quick succession.
_LINGER_SECONDS = 0.5
_WARN_AFTER_SECONDS = 3.0
_AUTHENTICATION_CODES = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)


class Dispatcher:
    """Thread-safe. It connects on first use, and runs threads only while there is work."""

    def __init__(
        self, names: Sequence[str], security: Security, *, timeout_seconds: float, max_connections: int
    ) -> None:
        self._names, self._security = names, security
        self._timeout_seconds, self._max_connections = timeout_seconds, max_connections
        # Early enough to leave time for another worker, and well above the gap between heartbeats.
        self._stall_seconds = max(timeout_seconds / 3, 2.0)
        self._closed = False
        self.reset()
        forks.watch(self)

    def reset(self) -> None:
        """Starts with no work and no connection, as a forked child must."""
        self._lock = threading.RLock()
        self._backlog = Backlog()
        self._connections = self._new_connections()
        self._running = False
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._suspensions = 0
        self._ending: list[threading.Thread] = []
        self._progress_at = self._warned_at = 0.0
        self._last_failure = ""

    def submit(self, pieces: Iterable[Piece]) -> None:
        """Only hands the pieces to the dispatcher's thread: the caller's may be interrupted anywhere."""
        with self._lock:
            if self._closed:
                raise TrackscoreError("the client is closed")
            self._backlog.pieces += pieces
            running = self._running
        self._wake.put(None)
        if not running:
            threading.Thread(target=self._run_while_busy, name="trackscore-dispatch", daemon=True).start()

    def suspend(self) -> None:
        """Ends every call and connection. Unanswered groups are resent after `resume`."""
        with self._lock:
            self._suspensions += 1
            threads = [stream.thread for stream in self._streams()]
            for stream in self._streams():
                self._backlog.put_back(self._detach(stream))
            old, self._connections = self._connections, self._new_connections()
            survey = old.close()
            # A fork must also wait for the threads that another caller has just told to end.
            ending = self._ending = [t for t in (*self._ending, *threads, survey) if t and t.is_alive()]
        for thread in ending:
            if thread is not threading.current_thread():
                thread.join(timeout=1)

    def resume(self) -> None:
        with self._lock:
            self._suspensions = max(self._suspensions - 1, 0)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self.suspend()
        with self._lock:
            self._fail(self._backlog.pieces, TrackscoreError, "the client was closed")

    def _new_connections(self) -> Connections:
        return Connections(
            self._names,
            self._security,
            max_connections=self._max_connections,
            lock=self._lock,
            on_connection=self._dispatch,
            on_error=self._on_probe_error,
        )

    def _streams(self) -> list[Stream]:
        return [connection.stream for connection in self._connections.open if connection.stream]

    def _dispatch(self) -> None:
        if not self._backlog.pieces or self._suspensions:
            return
        now = time.monotonic()
        usable = [c for c in self._connections.open if not c.retired and c.usable_at <= now]
        while usable:
            connection = min(usable, key=_load)
            if _load(connection) >= _MESSAGES_IN_FLIGHT:
                return
            pieces = self._backlog.take(
                connection.info.limits,
                share=len(usable) + 1,
                in_flight=[stream.unanswered for stream in self._streams()],
            )
            if not pieces:
                return
            connection.stream = connection.stream or Stream(connection, self._on_response, self._on_end)
            connection.stream.send(pieces)

    def _on_response(self, stream: Stream, response: ScoreStreamResponse) -> None:
        with self._lock:
            if stream.connection.stream is not stream:
                return
            stream.active_at = self._progress_at = time.monotonic()
            stream.connection.refusals, self._last_failure = 0, ""
            if len(response.results) > len(stream.unanswered):
                self._fail(
                    self._detach(stream), ServerFaultError, "the server gave more results than it had groups"
                )
                return
            for result in response.results:
                stream.take_answered().answer(result)
            self._dispatch()

    def _on_end(self, stream: Stream, call: Any) -> None:
        code, connection = call.code(), stream.connection
        handback = dict(call.trailing_metadata() or ()).get(wire.HANDBACK_TRAILER)
        with self._lock:
            if connection.stream is not stream:
                return
            pieces = self._detach(stream)
            cause = self._last_failure = _describe(connection.address, call)
            if handback in (wire.OVERLOADED, wire.IDLE):
                connection.usable_at = time.monotonic() + backoff_seconds(connection.refusals)
                connection.refusals += 1
            else:
                self._connections.lose(connection)

            if code in _AUTHENTICATION_CODES:
                self._fail(pieces, AuthenticationError, cause)
            elif code == grpc.StatusCode.RESOURCE_EXHAUSTED and len(pieces) == 1 and pieces[0].losses:
                # Something on the way has a lower limit than the server stated.
                self._fail(pieces, LimitExceededError, cause)
            elif handback or not stream.accepted:
                self._backlog.put_back(pieces)
            else:
                log.warning("lost a stream, and will resend its %d groups: %s", len(pieces), cause)
                self._backlog.put_back_lost(pieces, cause)
            self._dispatch()

    def _on_probe_error(self, address: str, error: Any) -> None:
        self._last_failure = cause = _describe(address, error)
        if isinstance(error, OSError) or self._connections.open:
            return
        if error.code() in _AUTHENTICATION_CODES:
            self._fail(self._backlog.pieces, AuthenticationError, cause)
        elif error.code() == grpc.StatusCode.UNIMPLEMENTED:
            self._fail(self._backlog.pieces, ServerFaultError, f"not a trackscore server: {cause}")

    def _detach(self, stream: Stream) -> list[Piece]:
        """Ends a stream, and gives the pieces that it leaves unanswered."""
        stream.connection.stream = None
        stream.end()
        return list(stream.unanswered)

    def _fail(self, pieces: Iterable[Piece], error: Callable[[str], TrackscoreError], message: str) -> None:
        for piece in list(pieces):
            piece.pending.fail(error(message))

    def _run_while_busy(self) -> None:
        with self._lock:
            if self._running:
                return
            self._running = True
        ticked_at = time.monotonic()
        while True:
            with self._lock:
                while not self._wake.empty():
                    self._wake.get()
                waiting = self._backlog.pieces
                while waiting and waiting[0].pending.is_over:
                    waiting.popleft()
                if not waiting and not self._streams():
                    self._running = False
                    return
                now = time.monotonic()
                if now - ticked_at > _PAUSE_SECONDS:
                    self._excuse(now - ticked_at, now)
                ticked_at = now
                if not self._suspensions:
                    self._tick(now)
            with suppress(queue.Empty):
                self._wake.get(timeout=_TICK_SECONDS)

    def _excuse(self, seconds: float, now: float) -> None:
        """This process was stopped, or its GIL held, for so long. That is no silence of the server's."""
        oldest = min((pending.created_at for pending in self._open_groups()), default=0.0)
        self._progress_at = min(max(self._progress_at, oldest) + seconds, now)
        for stream in self._streams():
            stream.active_at = min(stream.active_at + seconds, now)

    def _open_groups(self) -> list[PendingGroup]:
        queues = self._backlog.pieces, *(stream.unanswered for stream in self._streams())
        return [piece.pending for pieces in queues for piece in pieces if not piece.pending.is_over]

    def _tick(self, now: float) -> None:
        for stream in self._streams():
            quiet_seconds = now - stream.active_at
            if not stream.unanswered and quiet_seconds > _LINGER_SECONDS:
                self._detach(stream)
            elif stream.unanswered and quiet_seconds > self._stall_seconds:
                self._last_failure = f"{stream.connection.address}: no response for {quiet_seconds:.0f} s"
                self._connections.lose(stream.connection)
                self._backlog.put_back_lost(self._detach(stream), self._last_failure)
        self._connections.refresh(now)
        self._dispatch()
        self._check_deadline(now)

    def _check_deadline(self, now: float) -> None:
        if now - self._progress_at < min(self._timeout_seconds, _WARN_AFTER_SECONDS):
            return
        target, cause = ",".join(self._names), self._last_failure or "no response"
        for pending in self._open_groups():
            waited = now - max(pending.created_at, self._progress_at)
            if waited > self._timeout_seconds:
                hint = "" if self._connections.open else ". Is `trackscore serve` running there?"
                seconds = f"{self._timeout_seconds:g} s"
                pending.fail(
                    ServerUnavailableError(
                        f"no trackscore server at {target} made progress for {seconds} ({cause}){hint}"
                    )
                )
            elif waited > _WARN_AFTER_SECONDS and now - self._warned_at > self._timeout_seconds:
                self._warned_at = now
                log.warning(
                    "waiting up to %g s for trackscore at %s (%s)", self._timeout_seconds, target, cause
                )


def _load(connection: Connection) -> float:
    """Messages in flight. An open stream wins a tie, since opening one takes time."""
    return connection.stream.open_messages if connection.stream else 0.5


def _describe(address: str, error: Any) -> str:
    if isinstance(error, OSError):
        return f"{address}: {error}"
    return f"{address}: {error.code().name}: {error.details()}"
