"""Scores points, boxes or masks that follow objects through a video, and prompts for a segmenter.

batches.py reads the answers, outcome.py lays them on the truth, and rules.py adds up their credit.
prompts.py stands in for the last two in the `seg` task.
"""

from collections.abc import Sequence
from typing import Any

from trackscore._rows.values import Fields
from trackscore.v1.scoring_pb2 import Group, Score
from trackscore.v1.tracks_pb2 import TracksRow
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction, Verifier, register
from trackscore_server.verifiers.rows import GroupScorer
from trackscore_server.verifiers.tracks.batches import score_groups
from trackscore_server.verifiers.tracks.row import TrackingRow
from trackscore_server.verifiers.tracks.segmentation import row_for


class _RowOfAnyTask(TrackingRow):
    """A verifier has one class of row, so this one makes whichever the task needs."""

    def __new__(cls, fields: Fields, group: Group, scorer: GroupScorer) -> Any:
        return row_for(fields, group, scorer)


@register("tracks")
class TracksVerifier(Verifier):
    ROW = _RowOfAnyTask

    def score(self, *, row: TracksRow, predictions: Sequence[Prediction], context: Context) -> list[Score]:
        (outcome,) = self.score_together([(row, predictions)], context)
        if isinstance(outcome, InvalidRow):
            raise outcome
        return outcome

    def score_together(
        self, groups: Sequence[tuple[TracksRow, Sequence[Prediction]]], context: Context
    ) -> list[list[Score] | InvalidRow]:
        return score_groups(groups, self.settings, context)
