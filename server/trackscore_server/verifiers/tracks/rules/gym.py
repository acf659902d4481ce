"""The reward of NeMo Gym's `sav_tracks` server."""

import numpy as np

from trackscore_server.verifiers.tracks.arrays import Floats, Ints
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.rules.base import Rule, sum_objects
from trackscore_server.verifiers.tracks.truth import Truth


class Gym(Rule):
    """The mean over objects of their mean credit, times targets / (targets + extras)."""

    def __init__(self, truth: Truth, options: Options) -> None:
        self._truth, self._penalize = truth, options.penalize_extra_predictions
        self.absence_score = options.absence_score
        self.counted = truth.sizes
        self.object_weights: Floats = 1 / np.maximum(truth.sizes, 1)

    def cell_scores(self, entries: Entries, credit: Floats) -> Floats:
        return entries.by_cell(np.maximum, credit)

    def rewards(self, entries: Entries, *, totals: Floats, extras: Ints, invalid: Ints) -> Floats:
        truth, rows = self._truth, entries.rollout_rows
        objects, targets = truth.object_counts[rows], truth.target_counts[rows]
        mean = sum_objects(totals / np.maximum(truth.sizes[rows], 1)) / np.maximum(objects, 1)
        if self._penalize:
            mean *= targets / np.maximum(targets + extras, 1)
        return np.where(objects > 0, mean, extras == 0)
