"""Scores time spans by the share of time on which they agree with the true ones."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import ClassVar, NamedTuple

import msgspec

from trackscore._rows import InvalidRowError, values
from trackscore.v1.scoring_pb2 import Group, Score
from trackscore.v1.temporal_pb2 import TemporalRow
from trackscore_server.metrics.grounding import Span, area_under_iou, merge, set_iou, tiou
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction, Verifier, check_limit, register
from trackscore_server.verifiers.defaults import options_for
from trackscore_server.verifiers.rows import GroupScorer, Json, PromptPictures, Scored, ValidRow, metadata_of
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.temporal.answers import SpanAnswer, read_spans, write_spans
from trackscore_server.verifiers.temporal.readings import SpanRereading
from trackscore_server.verifiers.text import texts_of
from trackscore_server.verifiers.workspace import workspace

_MOST_DRAWN = 200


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

    def score(self, answer: SpanAnswer) -> Score:
        # Invalid spans alone must not pass for the empty answer.
        is_zeroed = answer.reason and (self.parsing == "strict" or not answer.spans)
        score = Score()
        score.reward = reward = 0 if is_zeroed else set_iou(truth=self.merged, predicted=merge(answer.spans))
        if answer.reason:
            score.reason, score.reason_detail = answer.reason, answer.reason_detail
        else:
            score.format_ok, score.gave_up = True, bool(self.spans) and not answer.spans
        if answer.spans or not answer.reason:
            score.extracted_answer = msgspec.json.encode(answer.spans).decode()
        figures = score.figures
        # The reward again, since `format_weight` may go on to change that.
        figures["iou"] = reward
        figures["first_iou"] = (
            max([tiou(answer.spans[0], span) for span in self.spans]) if reward and answer.spans else 0
        )
        return score

    def first_iop(self, answer: SpanAnswer) -> float:
        """The share of the first span that lies in one true span, as NExT-GQA measures evidence.

        It is never a reward, since any instant inside the truth has 1.
        """
        if (instant := answer.first_instant) is not None:
            return float(any(start <= instant <= end for start, end in self.spans))
        if not answer.spans:
            return 0
        start, end = answer.spans[0]
        return max([0, *(min(end, stop) - max(start, begin) for begin, stop in self.spans)]) / (end - start)


class SpanRow(ValidRow):
    WARNINGS: ClassVar[Mapping[str, str]] = {"late_span": "a span ends after its video"}
    REREADING = SpanRereading
    TRUTH_FIELDS = ("spans",)

    def __init__(self, fields: values.Fields, group: Group, scorer: GroupScorer) -> None:
        super().__init__(fields, group, scorer)
        self.truth = SpanTruth.of(self.message, scorer.settings)
        self.duration: float | None = None
        """In seconds, if the row gives it."""
        self.picture_seconds: list[float] = []
        """The time of each picture in the prompt, if the row's metadata gives them."""
        with suppress(InvalidRowError):
            if 0 < (duration := values.as_number(values.get(fields, "duration"), "duration")) < math.inf:
                self.duration = duration
        with suppress(InvalidRowError):
            listed = values.as_list(metadata_of(fields).get("frame_seconds"), "frame_seconds")
            self.picture_seconds = [*filter(math.isfinite, (values.as_number(t, "a time") for t in listed))]

    def perfect_answer(self) -> str:
        return write_spans(self.truth.spans)

    def blind_answers(self) -> dict[str, str]:
        """By policy. Each is told the video's length and nothing else."""
        answers = {"always_none": write_spans([])}
        if length := self.duration:
            answers["whole_video"] = write_spans([(0, length)])
            for name, part in (("first_third", 0), ("middle_third", 1), ("last_third", 2)):
                answers[name] = write_spans([(part * length / 3, (part + 1) * length / 3)])
        return answers

    def warnings(self) -> Iterator[tuple[str, str]]:
        last = max((end for _, end in self.truth.spans), default=0)
        if self.duration and last > self.duration:
            yield "late_span", f"it ends at {last:g} s, and the video at {self.duration:g} s"

    @classmethod
    def figures(cls, of_score: Mapping[str, float]) -> Mapping[str, float]:
        """Those that papers report, under their names there."""
        first, iou = of_score["first_iou"], of_score["iou"]
        recalls = {f"R@{least}": float(first >= least) for least in (0.3, 0.5, 0.7)}
        return {"mIoU": first, **recalls, "IoU": iou, "IoU AUC": area_under_iou(iou)}

    def drawing(self, pictures: PromptPictures) -> Json:
        shown = zip_longest(pictures.links, self.picture_seconds[: len(pictures.shown)])
        return {
            "style": "timeline",
            "spans": self.truth.spans[:_MOST_DRAWN],
            "duration": self.duration,
            "moments": [{"picture": link, "seconds": time} for link, time in shown if link is not None],
        }

    def answer_drawing(self, completion: str, score: Scored) -> Json:
        spans = msgspec.json.decode(score.extracted_answer or "[]")
        return {"spans": spans[:_MOST_DRAWN], "spansLeftOut": len(spans[_MOST_DRAWN:])}


@register("temporal")
class TemporalVerifier(Verifier):
    ROW = SpanRow

    def score(self, *, row: TemporalRow, predictions: Sequence[Prediction], context: Context) -> list[Score]:
        check_limit(len(row.spans), "spans", limit=self.settings.limits.max_targets, key="max_targets")
        with workspace(predictions, context.keep_alive, rows=[row]):
            truth, scores = SpanTruth.of(row, self.settings), []
            for text in texts_of(predictions):
                context.keep_alive()
                scores.append(truth.score(answer := truth.read(text)))
                if context.is_part:
                    scores[-1].figures["first_iop"] = truth.first_iop(answer)
        return scores
