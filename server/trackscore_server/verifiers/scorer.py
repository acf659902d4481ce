"""Turns a group into its result, whichever verifier it needs."""

import logging
from collections.abc import Callable

from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.verifiers.base import (
    Abandoned,
    Context,
    InvalidRow,
    LimitExceeded,
    Prediction,
    Verifier,
    check_limit,
)
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.tracks.verifier import TracksVerifier

log = logging.getLogger(__name__)

# Keyed by the field's name in `Group.row`.
VERIFIERS: dict[str, Callable[[ScoringSettings], Verifier]] = {
    "tracks": TracksVerifier,
}


class Scorer:
    """Scores groups, from any number of threads. Close it when done."""

    def __init__(self, settings: ScoringSettings | None = None) -> None:
        settings = settings or ScoringSettings()
        self._limits = settings.limits
        self._verifiers = {name: make(settings) for name, make in VERIFIERS.items()}

    def score(self, group: pb.Group, keep_alive: Callable[[], None] = lambda: None) -> pb.GroupResult:
        """The group's scores or its error. This is the one place where exceptions become results."""
        try:
            return pb.GroupResult(id=group.id, scores=self._scores(group, Context(group.details, keep_alive)))
        except Abandoned:
            raise
        except LimitExceeded as error:
            code, message = pb.ERROR_CODE_LIMIT_EXCEEDED, str(error)
        except InvalidRow as error:
            code, message = pb.ERROR_CODE_INVALID_ROW, str(error)
        except Exception as error:
            log.exception("scoring a group failed")
            code, message = pb.ERROR_CODE_SERVER_FAULT, f"{type(error).__name__}: {error}"
        # A message can hold millions of empty predictions, so a group over the limit gets no scores.
        count = len(group.predictions)
        scores = [pb.Score()] * (count if count <= self._limits.max_completions else 0)
        return pb.GroupResult(id=group.id, scores=scores, error=pb.GroupError(code=code, message=message))

    def close(self) -> None:
        for verifier in self._verifiers.values():
            verifier.close()

    def _scores(self, group: pb.Group, context: Context) -> list[pb.Score]:
        name = group.WhichOneof("row")
        if name not in self._verifiers:
            raise InvalidRow(group.unreadable_row or "the group has no row of a kind that this server knows")
        check_limit(
            len(group.predictions),
            "completions in a group",
            limit=self._limits.max_completions,
            key="max_completions",
        )
        predictions: list[Prediction] = []
        oversized: dict[int, int] = {}
        for index, message in enumerate(group.predictions):
            prediction, size = _unpack(message)
            if size > self._limits.max_completion_bytes or message.oversized_bytes:
                oversized[index], prediction = size, ""
            predictions.append(prediction)

        scores = self._verifiers[name].score(
            row=getattr(group, name), predictions=predictions, context=context
        )
        for index, size in oversized.items():
            # The empty text that stood in for it earns 0 from every verifier.
            scores[index].reason = pb.REASON_TOO_LARGE
            scores[
                index
            ].reason_detail = (
                f"the completion has {size:,} bytes: the limit is {self._limits.max_completion_bytes:,}"
            )
        return scores


def _unpack(message: pb.Prediction) -> tuple[Prediction, int]:
    """The prediction and its size in bytes."""
    if message.HasField("tracks"):
        return message.tracks, message.tracks.ByteSize()
    text = message.text
    return text, message.oversized_bytes or len(text if text.isascii() else text.encode())
