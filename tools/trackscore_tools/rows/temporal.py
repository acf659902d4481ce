"""A valid temporal row, and the answers to it that need no model."""

import math
from contextlib import suppress

from trackscore._rows import InvalidRowError, values
from trackscore.v1.temporal_pb2 import TemporalRow
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.temporal.answers import write_spans
from trackscore_server.verifiers.temporal.verifier import SpanTruth


class SpanRow:
    """`message` is the encoding of `fields`, and the scorer has accepted it."""

    def __init__(self, fields: values.Fields, message: TemporalRow, settings: ScoringSettings) -> None:
        self.fields, self.truth = fields, SpanTruth.of(message, settings)
        self.duration = _positive(values.get(fields, "duration"))
        """In seconds, if the row gives it."""

    @property
    def picture_seconds(self) -> list[float]:
        """The time of each picture in the prompt, if the row's metadata gives them."""
        with suppress(InvalidRowError):
            metadata = values.as_mapping(self.fields.get("metadata"), "metadata")
            listed = values.as_list(metadata.get("frame_seconds"), "frame_seconds")
            return [time for item in listed if math.isfinite(time := values.as_number(item, "a time"))]
        return []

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


def _positive(value: object) -> float | None:
    with suppress(InvalidRowError):
        if 0 < (number := values.as_number(value, "duration")) < math.inf:
            return number
    return None
