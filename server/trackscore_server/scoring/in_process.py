"""Scores in the caller's own process, for tools that look at single rows."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from trackscore._protocol.schema import exception_for
from trackscore._rows import Encoder, values
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.scoring.scorer import Scorer
from trackscore_server.verifiers.base import Verifier
from trackscore_server.verifiers.rows import ValidRow
from trackscore_server.verifiers.settings import ScoringSettings


class InProcessScorer(AbstractContextManager["InProcessScorer"]):
    def __init__(self, settings: ScoringSettings | None = None, encoder: Encoder | None = None) -> None:
        self.settings, self.encoder = settings or ScoringSettings(), encoder or Encoder()
        self._scorer = Scorer(self.settings)

    def __exit__(self, *exception: object) -> None:
        self._scorer.close()

    def row(self, fields: values.Fields, *, check: bool = True) -> ValidRow:
        """Raises `InvalidRowError`. The check can be left out for a row that a server has accepted."""
        group = self.encoder.group(fields)
        if check:
            self.scores(group)
        return (self._scorer.verifier_for(group) or Verifier).ROW(fields, group, self)

    def scores(self, group: pb.Group) -> Sequence[pb.Score]:
        """Raises `InvalidRowError`."""
        result = self._scorer.score(group)
        if result.HasField("error"):
            raise exception_for(result.error)
        return result.scores
