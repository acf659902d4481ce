"""A worker that decodes answers and masks but compares nothing: the most that faster arithmetic could win."""

from collections.abc import Sequence

from trackscore.v1.scoring_pb2 import Score
from trackscore_server.service import worker
from trackscore_server.verifiers.tracks import batches
from trackscore_server.verifiers.tracks.answers import Answer


def _zeros(answers: Sequence[Answer], *_: object) -> list[Score]:
    return [Score(reward=0)] * len(answers)


if __name__ == "__main__":
    vars(batches)["score_answers"] = _zeros
    worker.main()
