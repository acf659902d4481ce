"""One streaming call.

gRPC's handler thread cannot be woken while it waits for a request, and cannot send while it scores.
So a second thread reads and scores, and the handler only sends. That leaves it free to end the call, and to
send heartbeats while one step of the scoring takes long.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc

from trackscore._protocol import wire
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.service.admission import Admission, AdmittedCall, HandedBack
from trackscore_server.service.threads import Threads
from trackscore_server.verifiers.base import Abandoned

HEARTBEAT_SECONDS = 0.25
# The largest completion takes a few seconds of CPU time to read. Work that goes on for this long without
# a word is stuck in a loop, and the client must get to see its silence.
_MOST_SILENT_CPU_SECONDS = 60.0
_LARGE_RESPONSE_BYTES = 1 << 20
ScoreGroups = Callable[[AdmittedCall, Sequence[pb.Group], Callable[[], None]], Iterator[pb.GroupResult]]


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
        self.call = AdmittedCall(self._hand_back, context.cancel)
        self._changed = threading.Condition()
        self._outbox: pb.ScoreStreamResponse | None = None
        self._results: list[pb.GroupResult] = []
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
        with self._changed:
            while not self._changed.wait_for(
                lambda: self._outbox is not None or self._gone or (self._ending and not self._busy),
                HEARTBEAT_SECONDS,
            ):
                if self._busy and self._cpu_watch and self._cpu_watch.is_computing():
                    return pb.ScoreStreamResponse()
            if self._cpu_watch:
                self._cpu_watch.note_response()
            response, self._outbox = self._outbox, None
            self._changed.notify_all()
            return response

    def _work(self, requests: Iterator[bytes]) -> None:
        failure: Exception | None = None
        self._cpu_watch = _CpuWatch()
        try:
            while self._answer_next(requests):
                pass
        except HandedBack as refusal:
            # The traceback would keep the request in memory for as long as the peer does not read.
            self._results, failure = [], HandedBack(*refusal.args)
        except (grpc.RpcError, Abandoned):
            self._abandon()
        except Exception as error:
            failure = error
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
            for result in self._score(self.call, parsed.groups, self._keep_alive):
                self._results.append(result)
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
        response, self._results = pb.ScoreStreamResponse(results=self._results), []
        with self._changed:
            self._changed.wait_for(lambda: self._outbox is None or self._gone)
            if self._gone:
                raise Abandoned
            self._outbox = response
            self._changed.notify_all()
        self._flushed_at = time.monotonic()

    def _hand_back(self, why: str) -> None:
        with self._changed:
            if not self._ending:
                self._ending, self._failure = True, HandedBack(why)
                self._changed.notify_all()

    def _abandon(self) -> None:
        with self._changed:
            self._gone = True
            self._changed.notify_all()
