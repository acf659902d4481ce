"""Scores points or boxes that follow objects through a video.

batches.py reads the answers, outcome.py lays them on the truth, and rules.py adds up their credit.
"""

from collections.abc import Sequence

from trackscore.v1.scoring_pb2 import Score
from trackscore.v1.tracks_pb2 import TracksRow
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction, Verifier, register
from trackscore_server.verifiers.tracks.batches import score_groups
from trackscore_server.verifiers.tracks.row import TrackingRow


@register("tracks")
class TracksVerifier(Verifier):
    ROW = TrackingRow

    def score(self, *, row: TracksRow, predictions: Sequence[Prediction], context: Context) -> list[Score]:
        (outcome,) = self.score_together([(row, predictions)], context)
        if isinstance(outcome, InvalidRow):
            raise outcome
        return outcome

    def score_together(
        self, groups: Sequence[tuple[TracksRow, Sequence[Prediction]]], context: Context
    ) -> list[list[Score] | InvalidRow]:
        return score_groups(groups, self.settings, context)
