"""A worker that scores nothing, to show what the transport alone costs."""

from collections.abc import Sequence

from trackscore.v1.scoring_pb2 import Score
from trackscore_server.scoring.registry import built_in_verifiers
from trackscore_server.service import worker
from trackscore_server.verifiers.base import Context, Prediction, Verifier


class IdleVerifier(Verifier):
    def score(self, *, row: object, predictions: Sequence[Prediction], context: Context) -> list[Score]:
        return [Score(reward=0)] * len(predictions)


if __name__ == "__main__":
    built_in_verifiers().update(dict.fromkeys(built_in_verifiers(), IdleVerifier))
    worker.main()
