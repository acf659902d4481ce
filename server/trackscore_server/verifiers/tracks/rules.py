"""The two ways in which credits add up to a reward."""

from typing import Protocol

import numpy as np

from trackscore_server.verifiers.tracks.arrays import Floats, Ints
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.truth import Truth


class Rule(Protocol):
    absence_score: float
    """What a hidden target earns for an absence claim or, in `ref`, for silence."""
    counted: Ints
    """counted[row, object] is the number of targets that its mean score is taken over."""
    object_weights: Floats
    """What one credit on each [row, object] adds to the sum that the assignment makes greatest."""

    def cell_scores(self, entries: Entries, credit: Floats) -> Floats:
        """One score for each cell, from its entries' credit."""

    def rewards(self, entries: Entries, *, totals: Floats, extras: Ints, invalid: Ints) -> Floats:
        """One reward for each rollout. `totals` holds each rollout's summed score for each object."""


class Gym:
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
        mean = _sum_objects(totals / np.maximum(truth.sizes[rows], 1)) / np.maximum(objects, 1)
        if self._penalize:
            mean *= targets / np.maximum(targets + extras, 1)
        return np.where(objects > 0, mean, extras == 0)


class Idf1:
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
        located = np.bincount(entries.rollouts[entries.located], minlength=len(invalid))
        denominator = self._truth.visible_counts[entries.rollout_rows] + located + invalid
        return np.where(denominator > 0, 2 * _sum_objects(totals) / np.maximum(denominator, 1), 1.0)


def _sum_objects(values: Floats) -> Floats:
    """Strictly in order, so that the padding for other rows cannot change the rounding."""
    return values.cumsum(axis=1)[:, -1] if values.shape[1] else np.zeros(len(values))


def rule_for(truth: Truth, options: Options) -> Rule:
    return Idf1(truth, options) if options.reward_rule == "idf1" else Gym(truth, options)
