"""One streaming call.

gRPC's handler thread cannot be woken while it waits for a request, and cannot send while it scores.
So a second thread reads and scores, and the handler only sends. That leaves it free to end the call, and to
send heartbeats while one step of the scoring takes long.

A group that waits for another service does not stop the second thread. The handler *holds* it, and the
results behind it, until it is ready.
"""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc

from trackscore._protocol import wire
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.scoring.scorer import Started
from trackscore_server.service.admission import Admission, AdmittedCall, HandedBack
from trackscore_server.service.threads import Threads
from trackscore_server.verifiers.base import Abandoned
from trackscore_server.verifiers.waiting import Waiting

HEARTBEAT_SECONDS = 0.25
# The largest completion takes a few seconds of CPU time to read. Work that goes on for this long without
# a word is stuck in a loop, and the client must get to see its silence.
_MOST_SILENT_CPU_SECONDS = 60.0
_LARGE_RESPONSE_BYTES = 1 << 20
# A stream is not read while it holds this much. A group that waits counts as its message does, and then some.
_MOST_HELD_BYTES, _BYTES_TO_WAIT = 32 << 20, 4096
ScoreGroups = Callable[[AdmittedCall, Sequence[pb.Group], Callable[[], None]], Iterator[Started]]


class _CpuWatch:
    """Shows another thread that the one which built this is computing, even where it cannot say so itself."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        self._seen_seconds = self._spoke_at_seconds = self._cpu_seconds()

    def note_response(self) -> None:
        self._seen_seconds = self._spoke_at_seconds = self._cpu_seconds()

    def is_computing(self) -> bool:
        before, self._seen_seconds = self._seen_seconds, self._cpu_seconds()
        return before < self._seen_seconds < self._spoke_at_seconds + _MOST_SILENT_CPU_SECONDS

    def _cpu_seconds(self) -> float:
        if sys.platform != "linux":
            return 0.0
        return time.clock_gettime(time.pthread_getcpuclockid(self._thread))


class StreamSession:
    def __init__(self, context: Any, admission: Admission, threads: Threads, score: ScoreGroups) -> None:
        self._admission, self._threads, self._score = admission, threads, score
        self.call = AdmittedCall(self._hand_back, context.cancel, is_stream=True)
        self._changed = threading.Condition()
        self._results: list[tuple[Started, int]] = []
        """Each with the bytes that it takes while it waits. They go to the outbox, and are then held."""
        self._outbox: list[tuple[Started, int]] | None = None
        self._held: deque[tuple[Started, int]] = deque()
        self._held_bytes = 0
        self._flushed_at = 0.0
        self._cpu_watch: _CpuWatch | None = None
        self._busy = self._ending = False
        self._failure: Exception | None = None
        self._gone = not context.add_callback(self._abandon)

    def responses(self, requests: Iterator[bytes]) -> Iterator[pb.ScoreStreamResponse]:
        """Raises `HandedBack` when the call is handed back."""
        if not self._threads.start_now(lambda: self._work(requests)):
            raise HandedBack(wire.OVERLOADED)
        while (response := self._next_response()) is not None:
            self.call.sending_since = time.monotonic()
            yield response
            if response.ByteSize() > _LARGE_RESPONSE_BYTES:
                # gRPC keeps a stream's last response until the next one, however long the stream idles.
                yield (response := pb.ScoreStreamResponse())
            self.call.sending_since = None
        if self._failure and not self._gone:
            raise self._failure

    def _next_response(self) -> pb.ScoreStreamResponse | None:
        """None once the call is over. An empty response is a heartbeat."""
        heartbeat_at, ready = time.monotonic() + HEARTBEAT_SECONDS, list[Started]()
        with self._changed:
            while not ready:
                if not self._changed.wait_for(self._has_news, heartbeat_at - time.monotonic()):
                    if self._held or (self._busy and self._cpu_watch and self._cpu_watch.is_computing()):
                        return pb.ScoreStreamResponse()
                    heartbeat_at = time.monotonic() + HEARTBEAT_SECONDS
                elif self._gone or (self._outbox is None and not self._held):
                    return None
                else:
                    ready = self._take_ready()
                    self.call.is_waiting = bool(self._held)
                    self._changed.notify_all()
                    if not self._held:
                        break
            if self._cpu_watch:
                self._cpu_watch.note_response()
        return pb.ScoreStreamResponse(results=[r.finish() if isinstance(r, Waiting) else r for r in ready])

    def _has_news(self) -> bool:
        if self._gone or (self._outbox is not None and self._held_bytes < _MOST_HELD_BYTES):
            return True
        return _is_ready(self._held[0][0]) if self._held else self._ending and not self._busy

    def _take_ready(self) -> list[Started]:
        """Those that nothing unfinished comes before."""
        ready = []
        while self._held and _is_ready(self._held[0][0]):
            started, size = self._held.popleft()
            ready.append(started)
            self._held_bytes -= size
        if self._outbox is not None and self._held_bytes < _MOST_HELD_BYTES:
            arrived, self._outbox = self._outbox, None
            for started, size in arrived:
                if not self._held and _is_ready(started):
                    ready.append(started)
                else:
                    size = size if isinstance(started, Waiting) else started.ByteSize()
                    self._held.append((started, size))
                    self._held_bytes += size
        return ready

    def _work(self, requests: Iterator[bytes]) -> None:
        failure: Exception | None = None
        self._cpu_watch = _CpuWatch()
        try:
            while self._answer_next(requests):
                pass
        except HandedBack as refusal:
            # The traceback would keep the request in memory for as long as the peer does not read.
            failure = HandedBack(*refusal.args)
        except (grpc.RpcError, Abandoned):
            self._abandon()
        except Exception as error:
            failure = error
        _cancel(self._results)
        self._results = []
        with self._changed:
            self._busy, self._ending, self._failure = False, True, self._failure or failure
            self._changed.notify_all()

    def _answer_next(self, requests: Iterator[bytes]) -> bool:
        self.call.idle_since = time.monotonic()
        request = next(requests, None)
        self.call.idle_since = None
        with self._changed:
            if request is None or self._ending:
                return False
            self._busy = True
        self._flushed_at = time.monotonic()
        work = self._admission.work_on(self.call, request, pb.ScoreStreamRequest.FromString)
        del request
        with work as parsed:
            for index, started in enumerate(self._score(self.call, parsed.groups, self._keep_alive)):
                size = 0
                if isinstance(started, Waiting):
                    size = parsed.groups[index].ByteSize() + _BYTES_TO_WAIT
                    started.when_ready(self._wake)
                self._results.append((started, size))
                if self._is_flush_due():
                    self._flush()
            del parsed
        if self._results:
            self._flush()
        with self._changed:
            self._busy = False
            return not self._ending

    def _keep_alive(self) -> None:
        """Never waits for the peer: in the middle of a group, others may be waiting for this thread."""
        if self._gone:
            raise Abandoned
        if self._outbox is None and self._is_flush_due():
            self._flush()

    def _is_flush_due(self) -> bool:
        return time.monotonic() - self._flushed_at > HEARTBEAT_SECONDS

    def _flush(self) -> None:
        """Waits for the previous response to be taken, so a peer that does not read stops the work."""
        with self._changed:
            self._changed.wait_for(lambda: self._outbox is None or self._gone)
            if self._gone:
                raise Abandoned
            self._outbox, self._results = self._results, []
            self._changed.notify_all()
        self._flushed_at = time.monotonic()

    def _hand_back(self, why: str) -> None:
        with self._changed:
            if not self._ending:
                self._ending, self._failure = True, HandedBack(why)
                self._changed.notify_all()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _abandon(self) -> None:
        with self._changed:
            self._gone, unwanted = True, [*self._held, *(self._outbox or ())]
            self._changed.notify_all()
        _cancel(unwanted)


def _is_ready(started: Started) -> bool:
    return not isinstance(started, Waiting) or started.is_ready


def _cancel(results: Sequence[tuple[Started, int]]) -> None:
    for started, _ in results:
        if isinstance(started, Waiting):
            started.cancel()
