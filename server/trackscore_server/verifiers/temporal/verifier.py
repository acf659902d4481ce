"""Scores time spans by the share of time on which they agree with the true ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from trackscore.v1.scoring_pb2 import Score
from trackscore.v1.temporal_pb2 import TemporalRow
from trackscore_server.metrics.grounding import Span, merge, set_iou, tiou
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction, check_limit
from trackscore_server.verifiers.defaults import options_for
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.temporal.answers import SpanAnswer, read_spans
from trackscore_server.verifiers.text import texts_of


class SpanTruth(NamedTuple):
    """A valid row, with the options in force for it."""

    spans: list[Span]
    merged: list[Span]
    parsing: str
    require_answer_tags: bool

    @classmethod
    def of(cls, row: TemporalRow, settings: ScoringSettings) -> "SpanTruth":
        """Raises `InvalidRow`."""
        spans = []
        for index, span in enumerate(row.spans):
            start, end = span.start_seconds, span.end_seconds
            if not (-math.inf < start < end and 0 < end < math.inf):
                raise InvalidRow(
                    f"spans[{index}] is [{start:g}, {end:g}]: "
                    "it must be finite, and end after both 0 and its start"
                )
            # Annotation tools let a span start a little before its video.
            spans.append((max(start, 0.0), end))
        options = options_for("temporal", row, settings)
        return cls(spans, merge(spans), options["parsing"], options["require_answer_tags"])

    def read(self, completion: str) -> SpanAnswer:
        return read_spans(
            completion, require_tags=self.require_answer_tags, salvage=self.parsing == "salvage"
        )

    def reward(self, answer: SpanAnswer) -> float:
        # Invalid spans alone must not pass for the empty answer.
        if answer.reason and (self.parsing == "strict" or not answer.spans):
            return 0.0
        return set_iou(truth=self.merged, predicted=merge(answer.spans))


class TemporalVerifier:
    def __init__(self, settings: ScoringSettings) -> None:
        self._settings, self._most_spans = settings, settings.limits.max_targets

    def score(self, *, row: TemporalRow, predictions: Sequence[Prediction], context: Context) -> list[Score]:
        check_limit(len(row.spans), "spans", limit=self._most_spans, key="max_targets")
        truth, scores = SpanTruth.of(row, self._settings), []
        for text in texts_of(predictions):
            context.keep_alive()
            scores.append(score_answer(truth, truth.read(text)))
        return scores

    def close(self) -> None:
        """There is nothing to stop."""


def score_answer(truth: SpanTruth, answer: SpanAnswer) -> Score:
    score = Score()
    score.reward = reward = truth.reward(answer)
    if answer.reason:
        score.reason, score.reason_detail = answer.reason, answer.reason_detail
    else:
        score.format_ok, score.gave_up = True, bool(truth.spans) and not answer.spans
    if answer.spans or not answer.reason:
        score.extracted_answer = msgspec.json.encode(answer.spans).decode()
    figures = score.figures
    # The reward again, since `format_weight` may go on to change that.
    figures["iou"] = reward
    figures["first_iou"] = (
        max([tiou(answer.spans[0], s) for s in truth.spans]) if reward and answer.spans else 0
    )
    return score
