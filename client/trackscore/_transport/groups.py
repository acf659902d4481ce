"""A caller's group, and the pieces in which it travels.

A group is one piece, unless it is too large for the server or keeps getting lost. It is then cut into pieces
that each have the row and some of the completions.
"""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

from trackscore._errors import LimitExceededError, ServerFaultError, ServerTooOldError, TrackscoreError
from trackscore._protocol import VERSION
from trackscore._protocol.details import detailed_targets
from trackscore._protocol.schema import SCHEMA_REVISION, exception_for
from trackscore._recording.recorder import PendingRecord
from trackscore._rows import Completion, add_predictions
from trackscore._transport.failures import BrokenStream
from trackscore.v1 import scoring_pb2 as pb

# Protobuf cannot encode 2 GB, so a huge group is cut before its size is ever asked for.
_PIECE_CHARACTERS = 1 << 25
# An error that ends with one of these goes away if the completions are sent fewer at a time.
_LIMITS_ON_COMPLETIONS = ("limits.max_completions)", "limits.max_detail_frames)")
_serial_numbers = itertools.count()


class PendingGroup:
    """One group, and in the end its scores or its error.

    Not a `Future`: Ctrl-C can leave one's lock held, which would stop the dispatcher for good.
    """

    def __init__(self, count: int, *, details: bool) -> None:
        self.count, self.details = count, details
        self.created_at = self.answered_at = time.monotonic()
        self.unanswered = count
        self.recoveries = 0
        """How often the client itself failed while this was open."""
        self.size_bytes = 0
        self.server_defaults = ""
        """As the worker that answered gave them, in JSON."""
        self.record: PendingRecord | None = None
        """Set if the client records."""
        self.is_over = False
        """It has its outcome, or its caller has withdrawn it."""
        self._listeners: list[Callable[[], object]] = []
        self._outcome: SimpleQueue[list[pb.Score] | TrackscoreError] = SimpleQueue()
        self._parts: dict[int, Sequence[pb.Score]] = {}

    def wait(self) -> list[pb.Score]:
        """The scores in order. Call it once."""
        outcome = self._outcome.get()
        if isinstance(outcome, TrackscoreError):
            raise outcome
        return outcome

    def when_over(self, loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
        """Has the loop call `callback` once the group has its outcome."""
        self._listeners.append(partial(loop.call_soon_threadsafe, callback))
        if self.is_over:
            self._tell()

    def withdraw(self) -> None:
        self.is_over = True

    def pieces(self, row: pb.Group, completions: Sequence[Completion]) -> list["Piece"]:
        """The group as messages. `row` is a group without predictions."""
        pieces = []
        for start, stop in _spans(completions):
            request = _request(row)
            add_predictions(request.groups[0], completions[start:stop])
            pieces.append(Piece(self, start, request))
        self.size_bytes = sum(len(piece.payload) for piece in pieces)
        return pieces

    def add(self, start: int, scores: Sequence[pb.Score]) -> None:
        self._parts[start] = scores
        self.unanswered, self.answered_at = self.unanswered - len(scores), time.monotonic()
        if not self.unanswered:
            self._end([score for key in sorted(self._parts) for score in self._parts[key]])

    def fail(self, error: TrackscoreError) -> None:
        self._end(error)

    def _end(self, outcome: list[pb.Score] | TrackscoreError) -> None:
        if not self.is_over:
            self._outcome.put(outcome)
            self.is_over = True
            self._tell()

    def _tell(self) -> None:
        # Two threads may get here at once, and only one gets the listener. Its loop may have been closed.
        with suppress(IndexError, RuntimeError):
            self._listeners.pop()()


class Piece:
    """The group's row with the completions from `start` on."""

    def __init__(
        self,
        pending: PendingGroup,
        start: int,
        request: pb.ScoreStreamRequest,
        breaks: tuple[BrokenStream, ...] = (),
    ) -> None:
        (group,) = request.groups
        self.pending, self.start, self.count = pending, start, len(group.predictions)
        self._id = group.id = str(next(_serial_numbers))
        self.payload = request.SerializeToString()
        """A request with this group alone. Joined payloads are a request with all their groups."""
        self.breaks = breaks
        """The streams that broke while it was on them."""
        self.ends_message = False
        """It is the last piece of the message in which it was sent."""
        self.kind = group.WhichOneof("row"), group.tracks.task
        """A worker scores the groups of one kind in a message together."""
        self._targets = detailed_targets(group)

    def fits(self, limits: pb.Limits) -> bool:
        return (
            len(self.payload) <= limits.max_message_bytes
            and self.count <= limits.max_completions
            and (self.count < 2 or self.count * self._targets <= limits.max_detail_frames)
        )

    def cut(self, limits: pb.Limits) -> list["Piece"]:
        """Smaller pieces in its place; none, with the group failed, when the row itself is too large."""
        row, predictions = self._unpack()
        row_bytes = row.ByteSize()
        if predictions and row_bytes < limits.max_message_bytes:
            if self.count > 1:
                return self._halve(row, predictions)
            size = predictions[0].tracks.ByteSize() or len(predictions[0].text.encode())
            if size > limits.max_completion_bytes:
                return [self._with(row, 0, [pb.Prediction(oversized_bytes=size)])]
        self.pending.fail(
            LimitExceededError(
                f"the row takes {row_bytes:,} bytes, and with a completion must fit in "
                f"{limits.max_message_bytes:,} (limits.max_message_bytes)"
            )
        )
        return []

    def halves(self) -> list["Piece"]:
        """Itself, if it has a single completion."""
        return self._halve(*self._unpack()) if self.count > 1 else [self]

    def answer(self, result: pb.GroupResult) -> list["Piece"]:
        """Gives the pieces to send in its place, if the server's limits were lower than expected."""
        scores = result.scores[:]
        if result.id != self._id:
            self.pending.fail(ServerFaultError("the server answered for another group"))
        elif result.schema_revision < SCHEMA_REVISION:
            self.pending.fail(
                ServerTooOldError(
                    f"the server gives other rewards: upgrade it to trackscore {VERSION} or later"
                )
            )
        elif result.HasField("error"):
            error = result.error
            if (
                self.count > 1
                and error.code == pb.ERROR_CODE_LIMIT_EXCEEDED
                and error.message.endswith(_LIMITS_ON_COMPLETIONS)
            ):
                return self.halves()
            self.pending.fail(exception_for(error))
        elif len(scores) != self.count or not all(score.HasField("reward") for score in scores):
            self.pending.fail(ServerFaultError("the server did not give one reward for each completion"))
        else:
            self.pending.add(self.start, scores)
        return []

    def _unpack(self) -> tuple[pb.Group, Sequence[pb.Prediction]]:
        (group,) = pb.ScoreStreamRequest.FromString(self.payload).groups
        row = _request(group).groups[0]
        row.ClearField("predictions")
        return row, group.predictions

    def _halve(self, row: pb.Group, predictions: Sequence[pb.Prediction]) -> list["Piece"]:
        half = len(predictions) // 2
        return [self._with(row, 0, predictions[:half]), self._with(row, half, predictions[half:])]

    def _with(self, row: pb.Group, offset: int, predictions: Iterable[pb.Prediction]) -> "Piece":
        request = _request(row)
        request.groups[0].predictions.extend(predictions)
        return Piece(self.pending, self.start + offset, request, self.breaks)


def _request(group: pb.Group) -> pb.ScoreStreamRequest:
    request = pb.ScoreStreamRequest()
    request.groups.add().CopyFrom(group)
    return request


def _spans(completions: Sequence[Completion]) -> Iterator[tuple[int, int]]:
    start = characters = 0
    for index, completion in enumerate(completions):
        if characters > _PIECE_CHARACTERS:
            yield start, index
            start, characters = index, 0
        if isinstance(completion, str):
            characters += len(completion)
    yield start, len(completions)
