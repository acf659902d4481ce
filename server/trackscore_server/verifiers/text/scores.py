"""What the verifiers of text answers share."""

from collections.abc import Callable, Sequence

from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction


def required_gold(expected_answer: str) -> str:
    if not expected_answer.strip():
        raise InvalidRow("the gold answer (expected_answer or reward_model.ground_truth) is missing or blank")
    return expected_answer


def texts_of(predictions: Sequence[Prediction]) -> list[str]:
    """Structured tracks hold no answer to a question, just like the empty text."""
    return [prediction if isinstance(prediction, str) else "" for prediction in predictions]


def score_each(texts: Sequence[str], score: Callable[[str], pb.Score], context: Context) -> list[pb.Score]:
    """Scores equal texts once. Each gets a message of its own, since the scorer may amend one."""
    known: dict[str, pb.Score] = {}
    scores = []
    for text in texts:
        if text in known:
            scores.append(pb.Score())
            scores[-1].CopyFrom(known[text])
        else:
            context.keep_alive()
            known[text] = score(text)
            scores.append(known[text])
    return scores


def answered(*, right: bool, extracted: str | None = None) -> pb.Score:
    return pb.Score(reward=float(right), format_ok=True, extracted_answer=extracted)


def unanswered(detail: str) -> pb.Score:
    return pb.Score(reward=0, reason=pb.REASON_NO_ANSWER, reason_detail=detail)
