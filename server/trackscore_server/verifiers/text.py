"""What the verifiers of text answers share."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TypeVar

from trackscore._rows.reasoning import answer_text
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.answers.extraction import CUT_OFF
from trackscore_server.answers.final import bare_gold
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction
from trackscore_server.verifiers.defaults import options_for
from trackscore_server.verifiers.rows import ValidRow, is_full

Item = TypeVar("Item", bound=Hashable)

NO_FINAL_ANSWER = 'no answer in <answer> tags or a \\boxed{}, after "Answer:", or on its own'
SEVERAL_ANSWERS = "the answer names several candidates"


class QuestionRow(ValidRow):
    """A row whose truth is one gold answer."""

    @property
    def is_original(self) -> bool:
        return bool(options_for("", self.message, self.scorer.settings)["original_rewards"])

    def plain_gold(self) -> str:
        """As an answer would give it."""
        return self.gold.strip() if self.is_original else bare_gold(self.gold)

    def forms(self) -> list[tuple[str, str]]:
        """What may stand before and after an answer."""
        return [("\\boxed{", "}"), ("Answer: ", ""), ("<answer>", "</answer>"), ("", "")]

    @cached_property
    def working_form(self) -> tuple[str, str] | None:
        """Rows differ in where they look for the answer. This is the first form in which the gold earns 1."""
        gold = self.plain_gold()
        return next((form for form in self.forms() if is_full(self.rewards([gold.join(form)])[0])), None)

    def written(self, answer: str) -> str:
        return answer.join(self.working_form or self.forms()[0])

    def perfect_answer(self) -> str | None:
        return self.written(self.plain_gold())


def required_gold(expected_answer: str) -> str:
    if not expected_answer.strip():
        raise InvalidRow("the gold answer (expected_answer or reward_model.ground_truth) is missing or blank")
    return expected_answer


def texts_of(predictions: Sequence[Prediction]) -> list[str]:
    """Structured tracks hold no answer to a question, just like the empty text."""
    return [prediction if isinstance(prediction, str) else "" for prediction in predictions]


def answer_texts(predictions: Sequence[Prediction], *, original: bool = False) -> list[str | None]:
    """None for one that ends before its answer. The original rewards read the reasoning too."""
    return [str(text) if original else answer_text(text) for text in texts_of(predictions)]


def score_each(
    items: Sequence[Item | None], score: Callable[[Item], pb.Score], context: Context
) -> list[pb.Score]:
    """Scores equal items once. Each gets a message of its own, since the scorer may amend one.

    None stands for a completion that ends before its answer.
    """
    known: dict[Hashable, pb.Score] = {}
    scores = []
    for item in items:
        if item is None:
            scores.append(pb.Score(reward=0, reason=pb.REASON_CUT_OFF, reason_detail=CUT_OFF))
        elif item in known:
            scores.append(pb.Score())
            scores[-1].CopyFrom(known[item])
        else:
            context.keep_alive()
            known[item] = score(item)
            scores.append(known[item])
    return scores


def answered(*, right: bool, extracted: str | None = None) -> pb.Score:
    return pb.Score(reward=float(right), format_ok=True, extracted_answer=extracted)


def unanswered(detail: str) -> pb.Score:
    return pb.Score(reward=0, reason=pb.REASON_NO_ANSWER, reason_detail=detail)
