"""The two ways in which credits add up to a reward."""

from typing import Protocol

import numpy as np

from trackscore_server.verifiers.tracks.arrays import Bools, Floats, Ints
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.truth import Truth


class Rule(Protocol):
    absence_score: float
    """What a hidden target earns for an absence claim or, in `ref`, for silence."""
    counted: Bools
    """The targets that an object's mean score is taken over."""
    object_weights: Floats
    """What one credit on each object adds to the sum that the assignment makes greatest."""

    def cell_scores(self, entries: Entries, credit: Floats) -> Floats:
        """One score for each cell, from its entries' credit."""

    def rewards(self, entries: Entries, *, totals: Floats, extras: Ints, invalid: Ints) -> Floats:
        """One reward for each rollout. `totals` holds each rollout's summed score for each object."""


class Gym:
    """The mean over objects of their mean credit, times targets / (targets + extras)."""

    def __init__(self, truth: Truth, options: Options) -> None:
        self._truth, self._penalize = truth, options.penalize_extra_predictions
        self.absence_score = options.absence_score
        self.counted = np.ones(truth.target_count, np.bool_)
        self.object_weights: Floats = 1 / truth.sizes

    def cell_scores(self, entries: Entries, credit: Floats) -> Floats:
        return entries.by_cell(np.maximum, credit)

    def rewards(self, entries: Entries, *, totals: Floats, extras: Ints, invalid: Ints) -> Floats:
        truth = self._truth
        if not truth.object_count:
            return np.where(extras, 0.0, 1.0)
        mean: Floats = (totals / truth.sizes).sum(axis=1) / truth.object_count
        return mean * (truth.target_count / (truth.target_count + extras)) if self._penalize else mean


class Idf1:
    """2 * credit / (visible targets + located entries + invalid entries)."""

    absence_score = 0.0

    def __init__(self, truth: Truth, options: Options) -> None:
        self.counted = truth.visible[:-1]
        self.object_weights: Floats = np.ones(truth.object_count)

    def cell_scores(self, entries: Entries, credit: Floats) -> Floats:
        if not entries.repeats:
            return credit
        guesses = entries.by_cell(np.add, entries.located.astype(np.float64))
        mean: Floats = entries.by_cell(np.add, credit) / np.maximum(guesses, 1)[:, None]
        return mean

    def rewards(self, entries: Entries, *, totals: Floats, extras: Ints, invalid: Ints) -> Floats:
        located = np.bincount(entries.rollouts[entries.located], minlength=entries.rollout_count)
        denominator = self.counted.sum() + located + invalid
        return np.where(denominator > 0, 2 * totals.sum(axis=1) / np.maximum(denominator, 1), 1.0)


def rule_for(truth: Truth, options: Options) -> Rule:
    return Idf1(truth, options) if options.reward_rule == "idf1" else Gym(truth, options)
