"""Turns groups into their results, whichever verifiers they need."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.verifiers.base import (
    Abandoned,
    BatchVerifier,
    Context,
    InvalidRow,
    LimitExceeded,
    Prediction,
    Verifier,
    check_limit,
)
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.text.math import MathVerifier
from trackscore_server.verifiers.text.mcqa.verifier import McqaVerifier
from trackscore_server.verifiers.text.numeric.verifier import NumericVerifier
from trackscore_server.verifiers.tracks.verifier import TracksVerifier

log = logging.getLogger(__name__)

# Keyed by the field's name in `Group.row`.
VERIFIERS: dict[str, Callable[[ScoringSettings], Verifier]] = {
    "tracks": TracksVerifier,
    "mcqa": McqaVerifier,
    "math": MathVerifier,
    "numeric": NumericVerifier,
}
_GROUPS_TOGETHER = 32
KeepAlive = Callable[[], None]


class Scorer:
    """Scores groups, from any number of threads. Close it when done."""

    def __init__(self, settings: ScoringSettings | None = None) -> None:
        settings = settings or ScoringSettings()
        self._limits = settings.limits
        self._verifiers = {name: make(settings) for name, make in VERIFIERS.items()}
        self._batching = {name: v for name, v in self._verifiers.items() if isinstance(v, BatchVerifier)}

    def score(self, group: pb.Group, keep_alive: KeepAlive = lambda: None) -> pb.GroupResult:
        """The group's scores or its error. This is the one place where exceptions become results."""
        try:
            name = group.WhichOneof("row")
            if name not in self._verifiers:
                raise InvalidRow(
                    group.unreadable_row or "the group has no row of a kind that this server knows"
                )
            predictions, oversized = self._unpack(group)
            context = Context(group.details, keep_alive)
            scores = self._verifiers[name].score(
                row=getattr(group, name), predictions=predictions, context=context
            )
            return self._pack(group, scores, oversized)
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

    def score_all(
        self, groups: Sequence[pb.Group], keep_alive: KeepAlive = lambda: None
    ) -> Iterator[pb.GroupResult]:
        """The same results as `score` gives, lazily and faster."""
        for start in range(0, len(groups), _GROUPS_TOGETHER):
            window = groups[start : start + _GROUPS_TOGETHER]
            results: dict[int, pb.GroupResult] = {}
            for name, verifier in self._batching.items():
                # Detail is large and slow to build, so such groups go one by one.
                batch = {i: g for i, g in enumerate(window) if g.WhichOneof("row") == name and not g.details}
                # After any failure the groups are scored one by one, which finds the one at fault.
                with suppress(Exception):
                    together = self._together(name, verifier, [*batch.values()], keep_alive)
                    results.update(zip(batch, together, strict=True))
            for index, group in enumerate(window):
                keep_alive()
                yield results[index] if index in results else self.score(group, keep_alive)

    def close(self) -> None:
        for verifier in self._verifiers.values():
            verifier.close()

    def _together(
        self, name: str, verifier: BatchVerifier, groups: Sequence[pb.Group], keep_alive: KeepAlive
    ) -> Iterator[pb.GroupResult]:
        unpacked = [self._unpack(group) for group in groups]
        pairs = [
            (getattr(group, name), predictions)
            for group, (predictions, _) in zip(groups, unpacked, strict=True)
        ]
        scores = verifier.score_together(pairs, Context(keep_alive=keep_alive))
        return map(self._pack, groups, scores, [oversized for _, oversized in unpacked])

    def _unpack(self, group: pb.Group) -> tuple[list[Prediction], dict[int, int]]:
        """The predictions, and the sizes by index of the oversized ones, which become the empty text."""
        limits = self._limits
        check_limit(
            len(group.predictions),
            "completions in a group",
            limit=limits.max_completions,
            key="max_completions",
        )
        predictions: list[Prediction] = []
        oversized: dict[int, int] = {}
        for message in group.predictions[:]:
            prediction: Prediction
            if text := message.text:
                prediction, size = text, len(text if text.isascii() else text.encode())
            elif message.HasField("tracks"):
                prediction, size = message.tracks, message.tracks.ByteSize()
            else:
                prediction, size = "", message.oversized_bytes
            if size > limits.max_completion_bytes or (size and prediction == ""):
                oversized[len(predictions)], prediction = size, ""
            predictions.append(prediction)
        return predictions, oversized

    def _pack(self, group: pb.Group, scores: list[pb.Score], oversized: dict[int, int]) -> pb.GroupResult:
        # Every verifier gives the empty text 0, so only the reason is left to set.
        for index, size in oversized.items():
            scores[index].reason = pb.REASON_TOO_LARGE
            scores[
                index
            ].reason_detail = (
                f"the completion has {size:,} bytes: the limit is {self._limits.max_completion_bytes:,}"
            )
        return pb.GroupResult(id=group.id, scores=scores)
