"""Scores as NeMo Gym's `math_with_judge` does with its judge off."""

import reprlib
from collections.abc import Sequence

from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1.text_pb2 import NumericRow
from trackscore_server.sandbox.lanes import Sandbox
from trackscore_server.sandbox.process import CallFailed, OutOfTime
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.text.latex import NO_BOX, last_box
from trackscore_server.verifiers.text.scores import answered, required_gold, score_each, texts_of, unanswered


class NumericVerifier:
    def __init__(self, settings: ScoringSettings) -> None:
        numeric = settings.numeric
        # Half to parse and half to compare, as the library's own limits of 5 s each have it.
        self._step_seconds = numeric.timeout_seconds / 2
        self._sandbox = Sandbox(
            f"{__package__}.symbolic", width=numeric.processes, memory_bytes=numeric.max_memory_bytes
        )

    def score(
        self, *, row: NumericRow, predictions: Sequence[Prediction], context: Context
    ) -> list[pb.Score]:
        gold, seconds = _without_delimiters(required_gold(row.expected_answer)), self._step_seconds
        call = self._sandbox.caller(context.keep_alive)
        unparsable = f"the gold answer {reprlib.repr(row.expected_answer)} does not parse as LaTeX"
        try:
            if not call("gold_parses", gold, seconds, cpu_seconds=seconds):
                raise InvalidRow(unparsable)
        except CallFailed as failure:
            raise InvalidRow(f"{unparsable}: {failure}") from None

        def score_text(text: str) -> pb.Score:
            box = last_box(text)
            if box is None or not box.strip():
                return unanswered(NO_BOX if box is None else "the last \\boxed{} is blank")
            try:
                verdict = call("compare", gold, text, seconds, cpu_seconds=3 * seconds)
            except OutOfTime:
                reason, detail = (
                    pb.REASON_TIMEOUT,
                    f"parsing or comparing took over {seconds:g} s of CPU time",
                )
            except CallFailed as failure:
                reason, detail = pb.REASON_EVALUATION_FAILED, f"math-verify failed: {failure}"
            else:
                if verdict is None:
                    return unanswered("math-verify finds no expression in the completion")
                right, extracted = verdict
                return answered(right=right, extracted=extracted)
            return pb.Score(reward=0, reason=reason, reason_detail=detail)

        return score_each(texts_of(predictions), score_text, context)

    def close(self) -> None:
        self._sandbox.close()


def _without_delimiters(gold: str) -> str:
    gold = gold.strip()
    for opening, closing in (("\\(", "\\)"), ("$", "$")):
        if gold.startswith(opening) and gold[len(opening) :].endswith(closing):
            gold = gold[len(opening) : -len(closing)].strip()
    return gold
