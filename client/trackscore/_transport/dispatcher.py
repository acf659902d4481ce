"""Spreads a client's groups over its workers, and resends what goes unanswered.

A group travels as one `Piece`, or as several if it is too large for one message. The backlog has the pieces
that wait to be sent, and *holds* those of a lost stream until it is known whether they crashed its worker.
A *survey* asks each address which workers it has (connections.py).
"""

import logging
import queue
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import grpc

from trackscore._errors import AuthenticationError, LimitExceededError, ServerFaultError, TrackscoreError
from trackscore._protocol import wire
from trackscore._protocol.security import Security
from trackscore._protocol.wire import backoff_seconds
from trackscore._transport.backlog import Backlog, Deadline
from trackscore._transport.connections import Connections
from trackscore._transport.failures import CallFailure, failure_of
from trackscore._transport.groups import PendingGroup, Piece
from trackscore._transport.lifetime import suspend_for_forks
from trackscore._transport.stream import Connection, Stream
from trackscore.v1.scoring_pb2 import ScoreStreamResponse

log = logging.getLogger("trackscore")

_TICK_SECONDS = 0.02
# A longer gap between ticks means that this process was paused. It also rests so long after an exception.
_PAUSE_SECONDS = 0.25
# An open stream holds a place on the server, so it is kept only between calls in quick succession.
_LINGER_SECONDS = 0.5
_RECOVERIES_A_GROUP = 5


class Dispatcher:
    """Thread-safe. It connects on first use, and runs threads only while there is work."""

    def __init__(
        self,
        names: Sequence[str],
        security: Security,
        *,
        timeout_seconds: float,
        max_connections: int,
        messages_in_flight: int,
    ) -> None:
        """`messages_in_flight` is the most that one worker may have unanswered."""
        self._messages_in_flight = messages_in_flight
        self._names, self._security = names, security
        self._timeout_seconds, self._max_connections = timeout_seconds, max_connections
        # Early enough to leave time for another worker, and well above the gap between heartbeats.
        self._stall_seconds = max(timeout_seconds / 3, 2.0)
        self._closed = self._was_let_in = False
        self.reset()
        suspend_for_forks(self)

    def reset(self) -> None:
        """Starts with no work and no connection, as a forked child must."""
        self._lock = threading.RLock()
        self._groups: weakref.WeakSet[PendingGroup] = weakref.WeakSet()
        self._backlog = Backlog(self._timeout_seconds)
        self._deadline = Deadline(",".join(self._names), self._timeout_seconds, self._open_groups)
        self._connections = self._new_connections()
        self._running = False
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._suspensions = 0
        self._ending: list[threading.Thread] = []
        self._resting_until = 0.0

    def submit(self, pieces: Sequence[Piece]) -> None:
        """Leaves the sending to the dispatcher's thread, since Ctrl-C can interrupt the caller's anywhere."""
        with self._lock:
            if self._closed:
                raise TrackscoreError("the client is closed")
            self._groups.add(pieces[0].pending)
            self._backlog.pieces += pieces
            running = self._running
        self._wake.put(None)
        if not running:
            threading.Thread(target=self._run_while_busy, name="trackscore-dispatch", daemon=True).start()

    def suspend(self) -> None:
        """Ends every call and connection. Unanswered groups are resent after `resume`."""
        with self._lock:
            self._suspensions += 1
            self._disconnect()
            ending = self._ending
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
            _fail(self._open_groups(), TrackscoreError, "the client was closed")

    def _new_connections(self) -> Connections:
        return Connections(
            self._names,
            self._security,
            max_connections=self._max_connections,
            lock=self._lock,
            guard=self._guard,
            on_answer=self._on_answer,
            on_refusal=self._on_refusal,
        )

    def _disconnect(self) -> None:
        streams, old, self._connections = self._streams(), self._connections, self._new_connections()
        for stream in streams:
            self._backlog.put_back(stream.detach())
        # A fork must also wait for the threads that another caller has just told to end.
        threads = *self._ending, *(stream.thread for stream in streams), *old.close()
        self._ending = [thread for thread in threads if thread.is_alive()]

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Surrounds the work of the client's own threads, where an exception would leave callers waiting.

        After an exception, such as "can't start new thread", the client connects afresh.
        """
        try:
            yield
        except Exception as error:
            with self._lock:
                self._resting_until = time.monotonic() + _PAUSE_SECONDS
                with suppress(Exception):
                    log.exception("the trackscore client failed, and will connect afresh")
                    self._disconnect()
                queued: Counter[PendingGroup] = Counter()
                for piece in (*self._backlog.pieces, *self._backlog.held):
                    queued[piece.pending] += piece.count
                for pending in self._open_groups():
                    pending.recoveries += 1
                    # A piece that the failed thread held is in no queue, so its group cannot be finished.
                    is_whole = pending in queued and queued[pending] == pending.unanswered
                    if not is_whole or pending.recoveries > _RECOVERIES_A_GROUP:
                        pending.fail(TrackscoreError(f"the client failed: {type(error).__name__}: {error}"))

    def _streams(self) -> list[Stream]:
        return [connection.stream for connection in self._connections.open if connection.stream]

    def _open_groups(self) -> list[PendingGroup]:
        return [pending for pending in self._groups if not pending.is_over]

    def _dispatch(self) -> None:
        if not self._backlog.pieces or self._suspensions:
            return
        now = time.monotonic()
        usable = [c for c in self._connections.open if not c.retired and c.usable_at <= now]
        while usable:
            connection = min(usable, key=_load)
            # A few pieces would only queue behind the worker's message. Here, others can join them.
            most = self._messages_in_flight - 1 if self._backlog.has_few() else self._messages_in_flight
            if _load(connection) >= most:
                return
            pieces = self._backlog.take(
                connection.info.limits,
                limits_at=connection.report.asked_at,
                share=len(usable) + 1,
                in_flight=[stream.unanswered for stream in self._streams()],
            )
            if not pieces:
                return
            try:
                stream = connection.stream or Stream(connection, self._guard, self._on_response, self._on_end)
            except Exception:
                self._backlog.put_back(pieces)
                raise
            connection.stream = stream
            stream.send(pieces)

    def _on_response(self, stream: Stream, response: ScoreStreamResponse) -> None:
        with self._lock:
            if stream.connection.stream is not stream:
                return
            stream.active_at, stream.connection.refusals = time.monotonic(), 0
            self._deadline.note_progress(stream.active_at)
            if len(response.results) > len(stream.unanswered):
                groups = [piece.pending for piece in stream.detach()]
                _fail(groups, ServerFaultError, "the server gave more results than it had groups")
                return
            for result in response.results:
                if smaller := stream.take_answered().answer(result):
                    self._backlog.put_back(smaller)
                    self._backlog.wants_limits = True
            self._dispatch()

    def _on_end(self, stream: Stream, call: Any) -> None:
        code, connection = call.code(), stream.connection
        handback = dict(call.trailing_metadata() or ()).get(wire.HANDBACK_TRAILER)
        with self._lock:
            if connection.stream is not stream:
                return
            pieces = stream.detach()
            failure = self._deadline.last_failure = failure_of(connection.address, call)
            if handback in (wire.OVERLOADED, wire.IDLE):
                connection.usable_at = time.monotonic() + backoff_seconds(connection.refusals)
                connection.refusals += 1
            else:
                self._connections.lose(connection)

            if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
                self._on_too_large(stream, pieces, failure.cause)
            elif handback or not stream.accepted:
                # This covers a refused token too. The next survey finds out whether every address refuses it.
                self._backlog.put_back(pieces)
            else:
                log.warning("lost a stream, and will resend its %d groups: %s", len(pieces), failure.cause)
                self._backlog.put_back_lost(pieces, stream.broken(failure.cause))
            self._dispatch()

    def _on_too_large(self, stream: Stream, pieces: list[Piece], cause: str) -> None:
        """The server has restarted with a lower limit, or a proxy has one.

        A single completion that is refused again, after the limits were asked for anew, can never pass.
        """
        last = pieces[0].breaks[-1] if len(pieces) == 1 and pieces[0].count < 2 and pieces[0].breaks else None
        if last and last.at < stream.connection.report.asked_at:
            pieces[0].pending.fail(LimitExceededError(cause))
        else:
            self._backlog.put_back_lost(pieces, stream.broken(cause, worker_died=False))

    def _on_answer(self, connection: Connection) -> None:
        self._was_let_in = True
        self._backlog.learn_from(connection.report)
        self._dispatch()

    def _on_refusal(self, refusals: list[CallFailure]) -> None:
        error = next((f.refusal for f in refusals if f.refusal is AuthenticationError), refusals[0].refusal)
        # If the token once worked it is being rotated, and this client's new file may yet arrive.
        is_rotating = error is AuthenticationError and self._was_let_in and self._security.token_file
        if error and not is_rotating:
            _fail(self._open_groups(), error, "; ".join(failure.cause for failure in refusals))

    def _run_while_busy(self) -> None:
        with self._lock:
            if self._running:
                return
            self._running = True
        ticked_at = time.monotonic()
        while True:
            with self._lock, self._guard():
                while not self._wake.empty():
                    self._wake.get()
                waiting = self._backlog.pieces
                while waiting and waiting[0].pending.is_over:
                    waiting.popleft()
                if not waiting and not self._backlog.held and not self._streams():
                    self._running = False
                    return
                now = time.monotonic()
                gap, ticked_at = now - ticked_at, now
                if gap > _PAUSE_SECONDS:
                    self._discount_pause(gap, now)
                if self._closed:
                    self._backlog.held.clear()
                elif not self._suspensions and now >= self._resting_until:
                    self._tick(now)
            with suppress(queue.Empty):
                self._wake.get(timeout=_TICK_SECONDS)

    def _discount_pause(self, seconds: float, now: float) -> None:
        """This process was stopped, or its GIL held, for so long. The server is not blamed for that time."""
        self._deadline.extend(seconds, now)
        for stream in self._streams():
            stream.active_at = min(stream.active_at + seconds, now)

    def _tick(self, now: float) -> None:
        backlog, connections = self._backlog, self._connections
        for stream in self._streams():
            quiet_seconds = now - stream.active_at
            if not stream.unanswered and quiet_seconds > _LINGER_SECONDS:
                stream.detach()
            elif stream.unanswered and quiet_seconds > self._stall_seconds:
                cause = f"{stream.connection.address}: no response for {quiet_seconds:.0f} s"
                self._deadline.last_failure = CallFailure(cause)
                connections.lose(stream.connection)
                self._backlog.put_back_lost(stream.detach(), stream.broken(cause))
        backlog.review(now)
        if backlog.held or backlog.wants_limits:
            backlog.wants_limits = False
            connections.survey_soon()
        connections.refresh(now)
        self._dispatch()
        self._deadline.check(now, [*connections.failures.values()], is_connected=bool(connections.open))


def _fail(groups: Iterable[PendingGroup], error: Callable[[str], TrackscoreError], message: str) -> None:
    for pending in groups:
        pending.fail(error(message))


def _load(connection: Connection) -> float:
    """Messages in flight. An open stream wins a tie, since opening one takes time."""
    return connection.stream.open_messages if connection.stream else 0.5
