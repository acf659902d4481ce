"""The other readings of temporal answers."""

import random
from collections.abc import Iterator
from itertools import product
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from trackscore_server.arrays import Floats
from trackscore_server.metrics.grounding import Span
from trackscore_server.verifiers.base import apply_format_weight
from trackscore_server.verifiers.readings import LOOSEST, Case, Change, Reading, Rereading, values_of
from trackscore_server.verifiers.temporal.answers import SpanAnswer

if TYPE_CHECKING:
    from trackscore_server.verifiers.temporal.verifier import SpanRow

# The rate at which Qwen-VL samples, and those at which videos are filmed.
_FRAME_RATES = (2, 24, 25, 30, 60)
_UNITS = [
    Change("unit", unit, f"in {words}", "ask for seconds in the prompt, and show the frames' times")
    for unit, words in (
        (("per second", 1000), "milliseconds"),
        (("per video", 1), "fractions of the duration"),
        (("per video", 100), "percent of the duration"),
        *((("per second", rate), f"frames at {rate} a second") for rate in _FRAME_RATES),
        *((("picture", first), f"the numbers of the frames shown, from {first}") for first in (0, 1)),
    )
]


class SpanRereading(Rereading):
    def readings(self) -> Iterator[Reading]:
        units: list[Reading] = [(), *((unit,) for unit in _UNITS)]
        return ((*unit, *loose) for unit, loose in product(units, [(), LOOSEST]))

    def rewards(self, reading: Reading, *, by_chance: bool = False) -> Floats:
        """`by_chance` moves each answer to a random time, and keeps its lengths."""
        chosen, rng = values_of(reading), random.Random(0) if by_chance else None
        return np.array([_mean(case, chosen, rng) for case in self.cases])


def _mean(case: Case, chosen: dict[str, Any], rng: random.Random | None) -> float:
    row: SpanRow = case.row
    truth = row.truth._replace(**{aspect: chosen[aspect] for aspect in chosen.keys() & row.truth._fields})
    scores = []
    for text in case.completions:
        answer = truth.read(text)
        spans = _in_seconds(answer.spans, row, *chosen["unit"]) if "unit" in chosen else answer.spans
        spans = _moved(spans, row, rng.random()) if rng and spans else spans
        scores.append(truth.score(SpanAnswer(spans, answer.reason, answer.reason_detail)))
    apply_format_weight(scores, row.format_weight)
    return fmean(score.reward for score in scores)


def _in_seconds(spans: list[Span], row: "SpanRow", kind: str, number: int) -> list[Span]:
    """As they are, if the row does not say enough to convert them."""
    if kind == "picture" and len(times := row.picture_seconds) > 1:
        origin, step = times[0] - number * (times[1] - times[0]), times[1] - times[0]
    elif kind == "per video" and row.duration:
        origin, step = 0, row.duration / number
    elif kind == "per second":
        origin, step = 0, 1 / number
    else:
        return spans
    return [(origin + start * step, origin + end * step) for start, end in spans]


def _moved(spans: list[Span], row: "SpanRow", share: float) -> list[Span]:
    """To that share of the room that the video leaves them."""
    first, last = min(start for start, _ in spans), max(end for _, end in spans)
    # Without a duration, the truth is taken to end halfway through the video.
    length = row.duration or 2 * max((end for _, end in row.truth.spans), default=0)
    by = share * (length - (last - first)) - first
    return [(start + by, end + by) for start, end in spans]
