"""What the verifiers of text answers share."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from trackscore._rows.reasoning import answer_text, facts_of
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.answers.extraction import CUT_OFF
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction

Item = TypeVar("Item", bound=Hashable)

NO_FINAL_ANSWER = 'no answer in <answer> tags or a \\boxed{}, after "Answer:", or on its own'
SEVERAL_ANSWERS = "the answer names several candidates"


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
        # A plug-in gets whole completions, and equal texts may have ended differently.
        key = (item, *facts_of(item)) if isinstance(item, str) else item
        if item is None:
            scores.append(pb.Score(reward=0, reason=pb.REASON_CUT_OFF, reason_detail=CUT_OFF))
        elif key in known:
            scores.append(pb.Score())
            scores[-1].CopyFrom(known[key])
        else:
            context.keep_alive()
            known[key] = score(item)
            scores.append(known[key])
    return scores


def answered(*, right: bool, extracted: str | None = None) -> pb.Score:
    return pb.Score(reward=float(right), format_ok=True, extracted_answer=extracted)


def unanswered(detail: str) -> pb.Score:
    return pb.Score(reward=0, reason=pb.REASON_NO_ANSWER, reason_detail=detail)
