"""One connection to a worker, and the streaming call on it."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import grpc

from trackscore._protocol import wire
from trackscore._protocol.security import Security
from trackscore._transport import forks
from trackscore._transport.groups import Piece
from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1.scoring_pb2_grpc import ScoringServiceStub

_stub: Callable[[grpc.Channel], Any] = ScoringServiceStub


class Connection:
    def __init__(self, address: str, name: str, security: Security) -> None:
        forks.keep_grpc_running()
        self.address = address
        self._metadata = security.metadata
        self._channel = security.channel(address, authority=name)
        self._stub = _stub(self._channel)
        self._score_stream: Any = self._channel.stream_stream(
            f"/{wire.SERVICE_NAME}/ScoreStream", None, pb.ScoreStreamResponse.FromString
        )
        self.info = pb.GetServerInfoResponse()
        self.stream: Stream | None = None
        self.retired = False
        """It gets no new work, and is closed once its stream has ended."""
        self.refusals = 0
        self.usable_at = 0.0

    def ask_info(self, timeout_seconds: float) -> None:
        request = pb.GetServerInfoRequest()
        self.info = self._stub.GetServerInfo(request, timeout=timeout_seconds, metadata=self._metadata)

    def call(self, requests: Any) -> Any:
        return self._score_stream(requests, metadata=self._metadata)

    def close(self) -> None:
        self._channel.close()


class Stream:
    """An open call. Its reading thread reports each response, and then the end, to the callbacks."""

    def __init__(
        self,
        connection: Connection,
        on_response: Callable[["Stream", pb.ScoreStreamResponse], None],
        on_end: Callable[["Stream", Any], None],
    ) -> None:
        self.connection = connection
        self.unanswered: deque[Piece] = deque()
        self.open_messages = 0
        self.active_at = time.monotonic()
        self.accepted = False
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._call = connection.call(iter(self._requests.get, None))
        self._callbacks = on_response, on_end
        self.thread = threading.Thread(target=self._read, name="trackscore-stream", daemon=True)
        self.thread.start()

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
        self.open_messages -= piece.ends_message
        return piece

    def end(self) -> None:
        if self.unanswered:
            self._call.cancel()
        self._requests.put(None)

    def _read(self) -> None:
        on_response, on_end = self._callbacks
        try:
            self.accepted = any(key == wire.ACCEPTED_HEADER for key, _ in self._call.initial_metadata() or ())
            for response in self._call:
                on_response(self, response)
        except (grpc.RpcError, ValueError):
            # The call itself holds the status. ValueError comes from reading on a closed channel.
            pass
        on_end(self, self._call)
