"""One connection to a worker, and the streaming call on it."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import grpc

from trackscore._protocol import wire
from trackscore._protocol.security import Security
from trackscore._transport.failures import BrokenStream, WorkerReport
from trackscore._transport.groups import Piece
from trackscore._transport.lifetime import keep_grpc_running
from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1.scoring_pb2_grpc import ScoringServiceStub

_stub: Callable[[grpc.Channel], Any] = ScoringServiceStub


class Connection:
    def __init__(self, address: str, name: str, security: Security) -> None:
        keep_grpc_running()
        self.address, self.metadata, self.pems = address, security.metadata, security.pems
        # The address is resolved already. Without a scheme, gRPC would still start a DNS library for each
        # channel, on a thread of its own, which reads the environment while Python may be changing it.
        scheme = "ipv6" if address.startswith("[") else "ipv4"
        self._channel = security.channel(f"{scheme}:{address}", authority=name)
        self._stub = _stub(self._channel)
        # Not the stub's method, since the requests are serialized already.
        self.score_stream: Any = self._channel.stream_stream(
            f"/{wire.SERVICE_NAME}/ScoreStream", None, pb.ScoreStreamResponse.FromString
        )
        self.info, self.report = pb.GetServerInfoResponse(), WorkerReport()
        self.stream: Stream | None = None
        self.retired = False
        """It gets no new work, and is closed once its stream has ended."""
        self.refusals = 0
        """How many streams in a row the worker has handed back for want of room."""
        self.usable_at = 0.0

    def ask_info(self, timeout_seconds: float) -> None:
        asked_at = time.monotonic()
        self.info, call = self._stub.GetServerInfo.with_call(
            pb.GetServerInfoRequest(), timeout=timeout_seconds, metadata=self.metadata
        )
        said = dict(call.trailing_metadata() or ())
        self.report = WorkerReport(
            asked_at,
            worker_id=said.get(wire.WORKER_KEY, ""),
            dead_workers=frozenset(said.get(wire.DEAD_WORKERS_TRAILER, "").split(",")),
            server_started_at=asked_at - float(said.get(wire.AGE_TRAILER, "inf")),
        )

    def close(self) -> None:
        self._channel.close()


class Stream:
    """An open call. Its reading thread reports each response, and then the end, to the callbacks."""

    def __init__(
        self,
        connection: Connection,
        guard: Callable[[], AbstractContextManager[None]],
        on_response: Callable[["Stream", pb.ScoreStreamResponse], None],
        on_end: Callable[["Stream", Any], None],
    ) -> None:
        self.connection = connection
        self.unanswered: deque[Piece] = deque()
        self.open_messages = 0
        self.active_at = time.monotonic()
        self.accepted, self.server_defaults = False, ""
        self._worker_id = connection.report.worker_id
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._call = connection.score_stream(iter(self._requests.get, None), metadata=connection.metadata)

        def read() -> None:
            with guard():
                for response in self._responses():
                    on_response(self, response)
                on_end(self, self._call)

        self.thread = threading.Thread(target=read, name="trackscore-stream", daemon=True)
        try:
            self.thread.start()
        except RuntimeError:
            # gRPC has already started a thread for the call, which would wait for a request for ever.
            self._requests.put(None)
            raise

    def send(self, pieces: Sequence[Piece]) -> None:
        if not self.unanswered:
            self.active_at = time.monotonic()
        for piece in pieces:
            piece.ends_message = piece is pieces[-1]
        self.unanswered += pieces
        self.open_messages += 1
        self._requests.put(b"".join([piece.payload for piece in pieces]))

    def take_answered(self) -> Piece:
        piece = self.unanswered.popleft()
        piece.pending.server_defaults = self.server_defaults
        self.open_messages -= piece.ends_message
        return piece

    def detach(self) -> list[Piece]:
        """Ends the stream, and gives the pieces that it leaves unanswered."""
        self.connection.stream = None
        if self.unanswered:
            self._call.cancel()
        self._requests.put(None)
        return list(self.unanswered)

    def broken(self, cause: str, *, worker_died: bool | None = None) -> BrokenStream:
        return BrokenStream(cause, self._worker_id, self.active_at, worker_died)

    def _responses(self) -> Iterator[pb.ScoreStreamResponse]:
        # The call itself holds the status. ValueError comes from reading on a closed channel.
        with suppress(grpc.RpcError, ValueError):
            headers = dict(self._call.initial_metadata() or ())
            if wire.ACCEPTED_HEADER in headers:
                # The channel may have reconnected to another worker since it was probed.
                self.accepted, self._worker_id = True, headers.get(wire.WORKER_KEY, "")
                self.server_defaults = headers.get(wire.DEFAULTS_HEADER, "")
            yield from self._call
