"""Scores a final answer by its value. Under the original rewards, `math` is verl's and `numeric` is Gym's."""

import reprlib
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1.text_pb2 import MathRow, NumericRow
from trackscore_server.answers.final import LONGEST_LINE, NO_BOX, bare_gold, last_box
from trackscore_server.sandbox.lanes import Sandbox
from trackscore_server.sandbox.process import CallFailed, OutOfTime
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction, Verifier, register
from trackscore_server.verifiers.defaults import options_for
from trackscore_server.verifiers.math.by_value import Gold
from trackscore_server.verifiers.math.verl import read_box, verl_scorer
from trackscore_server.verifiers.rows import Json, Scored, shorten
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.text import (
    NO_FINAL_ANSWER,
    SEVERAL_ANSWERS,
    QuestionRow,
    answer_texts,
    answered,
    required_gold,
    score_each,
    unanswered,
)
from trackscore_server.verifiers.workspace import workspace


class SumRow(QuestionRow):
    def answer_drawing(self, completion: str, score: Scored) -> Json:
        # verl's original reward does not send what it read.
        if isinstance(self.message, MathRow) and score.format_ok and score.extracted_answer is None:
            return {"extracted": shorten(read_box(completion) or "")}
        return super().answer_drawing(completion, score)


@register("math")
@register("numeric")
class MathVerifier(Verifier):
    ROW = SumRow

    def __init__(self, settings: ScoringSettings) -> None:
        super().__init__(settings)
        numeric = settings.numeric
        # Half to parse and half to compare, as the library's own limits of 5 s each have it.
        self._step_seconds = numeric.timeout_seconds / 2
        self._sandbox = Sandbox(
            f"{__package__}.symbolic", width=numeric.processes, memory_bytes=numeric.max_memory_bytes
        )

    def score(
        self, *, row: MathRow | NumericRow, predictions: Sequence[Prediction], context: Context
    ) -> list[pb.Score]:
        gold, call = required_gold(row.expected_answer), self._sandbox.caller(context.keep_alive)
        if not options_for("math", row, self.settings)["original_rewards"]:
            return self._by_value(Gold(required_gold(bare_gold(gold))), predictions, call, context)
        texts = answer_texts(predictions, original=True)
        if isinstance(row, NumericRow):
            return score_each(texts, self._within_limits(self._gym_scorer(gold, call)), context)
        with workspace(predictions, context.keep_alive, rows=[row]):
            return score_each(texts, verl_scorer(gold), context)

    def close(self) -> None:
        self._sandbox.close()

    def _by_value(
        self, gold: Gold, predictions: Sequence[Prediction], call: Callable[..., Any], context: Context
    ) -> list[pb.Score]:
        def symbolic(gold: str, answer: str, scale: Fraction, tolerance: Fraction) -> bool:
            seconds = self._step_seconds
            return bool(call("same_value", gold, answer, scale, tolerance, seconds, cpu_seconds=3 * seconds))

        def score(candidates: tuple[str, ...]) -> pb.Score:
            if not candidates:
                return unanswered(NO_FINAL_ANSWER)
            right = gold.is_given_by(candidates, symbolic)
            if len(candidates) > 1 and not right:
                return unanswered(SEVERAL_ANSWERS)
            return answered(right=right, extracted=candidates[-1][:LONGEST_LINE])

        answers: list[tuple[str, ...] | None] = []
        with workspace(predictions, context.keep_alive):
            for text in answer_texts(predictions):
                context.keep_alive()
                answers.append(None if text is None else gold.final_answers(text))
        return score_each(answers, self._within_limits(score), context)

    def _gym_scorer(self, given: str, call: Callable[..., Any]) -> Callable[[str], pb.Score]:
        """As NeMo Gym's `math_with_judge` with its judge off. Raises `InvalidRow`."""
        gold, seconds = _without_delimiters(given), self._step_seconds
        unparsable = f"the gold answer {reprlib.repr(given)} does not parse as LaTeX"
        try:
            if not call("gold_parses", gold, seconds, cpu_seconds=seconds):
                raise InvalidRow(unparsable)
        except CallFailed as failure:
            raise InvalidRow(f"{unparsable}: {failure}") from None

        def score(text: str) -> pb.Score:
            box = last_box(text)
            if box is None or not box.strip():
                return unanswered(NO_BOX if box is None else "the last \\boxed{} is blank")
            if (verdict := call("compare", gold, text, seconds, cpu_seconds=3 * seconds)) is None:
                return unanswered("math-verify finds no expression in the completion")
            return answered(right=verdict[0], extracted=verdict[1])

        return score

    def _within_limits(self, score: Callable[[Any], pb.Score]) -> Callable[[Any], pb.Score]:
        """An answer that takes sympy past its time or memory earns 0, with the reason."""

        def guarded(answer: Any) -> pb.Score:
            try:
                return score(answer)
            except OutOfTime:
                detail = f"parsing or comparing took over {self._step_seconds:g} s of CPU time"
                return pb.Score(reward=0, reason=pb.REASON_TIMEOUT, reason_detail=detail)
            except CallFailed as failure:
                detail = f"math-verify failed: {failure}"
                return pb.Score(reward=0, reason=pb.REASON_EVALUATION_FAILED, reason_detail=detail)

        return guarded


def _without_delimiters(gold: str) -> str:
    gold = gold.strip()
    for opening, closing in (("\\(", "\\)"), ("$", "$")):
        if gold.startswith(opening) and gold[len(opening) :].endswith(closing):
            gold = gold[len(opening) : -len(closing)].strip()
    return gold
