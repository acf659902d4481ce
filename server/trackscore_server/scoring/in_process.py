"""Scores answers to single rows in this process, for tools that need the row's message as well."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from trackscore._protocol.schema import exception_for
from trackscore._rows import Encoder, Row, add_predictions
from trackscore._rows.video import CHOICES
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.scoring.scorer import Scorer
from trackscore_server.verifiers.settings import ScoringSettings


def is_full(reward: float) -> bool:
    """Whether a reward is 1, rounding aside."""
    return reward > 1 - 1e-9


class InProcessScorer(AbstractContextManager["InProcessScorer"]):
    def __init__(self, settings: ScoringSettings | None = None, encoder: Encoder | None = None) -> None:
        self.settings, self.encoder = settings or ScoringSettings(), encoder or Encoder()
        self._scorer = Scorer(self.settings)

    def __exit__(self, *exception: object) -> None:
        self._scorer.close()

    def read(self, row: Row) -> pb.Group:
        """The row as a group without predictions. Raises `InvalidRowError`."""
        group = self.encoder.group(row)
        self.rewards(group, [])
        return group

    def rewards(self, row: pb.Group, completions: Sequence[str], *, rule: str | None = None) -> list[float]:
        """`rule` overrides a tracking row's own reward rule. Raises `InvalidRowError`."""
        group = pb.Group()
        group.CopyFrom(row)
        if rule:
            group.tracks.reward_rule = CHOICES["reward_rule"][rule]
        add_predictions(group, completions)
        return [score.reward for score in self.scores(group)]

    def scores(self, group: pb.Group) -> Sequence[pb.Score]:
        """Raises `InvalidRowError`."""
        result = self._scorer.score(group)
        if result.HasField("error"):
            raise exception_for(result.error)
        return result.scores
