"""A caller's group, and the pieces in which it travels."""

import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from trackscore._errors import InvalidRowError, LimitExceededError, ServerFaultError, TrackscoreError
from trackscore._rows import Completion, add_predictions
from trackscore.v1 import scoring_pb2 as pb

# What a request adds round a group.
_FRAMING_BYTES = 16
# Protobuf cannot encode 2 GB, so a huge group is cut before its size is ever asked for.
_PIECE_CHARACTERS = 1 << 25
_ERRORS = {pb.ERROR_CODE_INVALID_ROW: InvalidRowError, pb.ERROR_CODE_LIMIT_EXCEEDED: LimitExceededError}


class Job:
    """One group. `future` gives its scores in order, or raises; cancelling it withdraws the group."""

    def __init__(self, count: int, *, details: bool) -> None:
        self.count, self.details = count, details
        self.future: Future[list[pb.Score]] = Future()
        self.created_at = time.monotonic()
        self.size_bytes = 0
        self._parts: dict[int, Sequence[pb.Score]] = {}
        self._answered = 0

    def pieces(self, row: pb.Group, completions: Sequence[Completion]) -> list["Piece"]:
        """The job as messages. `row` is a group without predictions, which this takes over."""
        spans = list(_spans(completions))
        groups = [row, *(_copy(row) for _ in spans[1:])]
        for group, (start, stop) in zip(groups, spans, strict=True):
            add_predictions(group, completions[start:stop])
        pieces = [Piece(self, start, group) for group, (start, _) in zip(groups, spans, strict=True)]
        self.size_bytes = sum(piece.size_bytes for piece in pieces)
        return pieces

    def add(self, start: int, scores: Sequence[pb.Score]) -> None:
        self._parts[start] = scores
        self._answered += len(scores)
        if self._answered == self.count:
            with suppress(InvalidStateError):
                self.future.set_result([score for key in sorted(self._parts) for score in self._parts[key]])

    def fail(self, error: TrackscoreError) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)


class Piece:
    """The job's row with the completions from `start` on."""

    def __init__(self, job: Job, start: int, group: pb.Group, losses: int = 0) -> None:
        self.job, self.start, self.group = job, start, group
        self.size_bytes = group.ByteSize() + _FRAMING_BYTES
        self.losses = losses
        """How often a worker vanished with it."""
        self.ends_message = False

    def fits(self, limits: pb.Limits) -> bool:
        count = len(self.group.predictions)
        if self.size_bytes > limits.max_message_bytes or count > limits.max_completions:
            return False
        if count < 2 or not self.group.details:
            return True
        return (
            count * sum(len(track.frames) for track in self.group.tracks.objects) <= limits.max_detail_frames
        )

    def cut(self, limits: pb.Limits) -> list["Piece"]:
        """Smaller pieces in its place; none, with the job failed, when the row itself is too large."""
        predictions = self.group.predictions
        row = _copy(self.group)
        row.ClearField("predictions")
        row_bytes = row.ByteSize()
        if row_bytes + _FRAMING_BYTES < limits.max_message_bytes:
            if half := len(predictions) // 2:
                return [self._with(row, 0, predictions[:half]), self._with(row, half, predictions[half:])]
            size = predictions[0].tracks.ByteSize() or len(predictions[0].text.encode())
            if size > limits.max_completion_bytes:
                return [self._with(row, 0, [pb.Prediction(oversized_bytes=size)])]
        self.job.fail(
            LimitExceededError(
                f"the row takes {row_bytes:,} bytes, and with a completion must fit in "
                f"{limits.max_message_bytes:,} (limits.max_message_bytes)"
            )
        )
        return []

    def answer(self, result: pb.GroupResult) -> None:
        scores = result.scores[:]
        if result.HasField("error"):
            self.job.fail(_ERRORS.get(result.error.code, ServerFaultError)(result.error.message))
        elif len(scores) != len(self.group.predictions) or not all(
            score.HasField("reward") for score in scores
        ):
            self.job.fail(ServerFaultError("the server did not give one reward for each completion"))
        else:
            self.job.add(self.start, scores)

    def _with(self, row: pb.Group, offset: int, predictions: Iterable[pb.Prediction]) -> "Piece":
        group = _copy(row)
        group.predictions.extend(predictions)
        return Piece(self.job, self.start + offset, group, self.losses)


def _copy(group: pb.Group) -> pb.Group:
    copy = pb.Group()
    copy.CopyFrom(group)
    return copy


def _spans(completions: Sequence[Completion]) -> Iterator[tuple[int, int]]:
    start = characters = 0
    for index, completion in enumerate(completions):
        if characters > _PIECE_CHARACTERS:
            yield start, index
            start, characters = index, 0
        if isinstance(completion, str):
            characters += len(completion)
    yield start, len(completions)
