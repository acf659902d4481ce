"""A worker that scores nothing, to show what the transport alone costs."""

from collections.abc import Sequence

from trackscore.v1.scoring_pb2 import Score
from trackscore_server.scoring.registry import VERIFIERS
from trackscore_server.service import worker
from trackscore_server.verifiers.base import Context, Prediction


class IdleVerifier:
    def score(self, *, row: object, predictions: Sequence[Prediction], context: Context) -> list[Score]:
        return [Score(reward=0)] * len(predictions)

    def close(self) -> None:
        """There is nothing to stop."""


if __name__ == "__main__":
    VERIFIERS.update(dict.fromkeys(VERIFIERS, lambda settings: IdleVerifier()))
    worker.main()
