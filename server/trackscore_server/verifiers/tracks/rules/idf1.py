"""Identity F1 (Ristani et al., 2016), with the credit as the similarity."""

import numpy as np

from trackscore_server.verifiers.tracks.arrays import Floats, Ints
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.rules.base import Rule, sum_objects
from trackscore_server.verifiers.tracks.truth import Truth


class Idf1(Rule):
    """2 * credit / (visible targets + located entries + invalid entries)."""

    absence_score = 0.0

    def __init__(self, truth: Truth, options: Options) -> None:
        self._truth = truth
        self.counted = truth.sizes - truth.hidden_counts
        self.object_weights: Floats = np.ones(truth.sizes.shape)

    def cell_scores(self, entries: Entries, credit: Floats) -> Floats:
        if not entries.repeats:
            return credit
        guesses = entries.by_cell(np.add, entries.located.astype(np.float64))
        mean: Floats = entries.by_cell(np.add, credit) / np.maximum(guesses, 1)[:, None]
        return mean

    def rewards(self, entries: Entries, *, totals: Floats, extras: Ints, invalid: Ints) -> Floats:
        denominator = self._truth.visible_counts[entries.rollout_rows] + entries.located_counts() + invalid
        return np.where(denominator > 0, 2 * sum_objects(totals) / np.maximum(denominator, 1), 1.0)
