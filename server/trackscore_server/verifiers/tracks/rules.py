"""The reward rules: the ways in which credits add up to a reward."""

from abc import ABC, abstractmethod

import numpy as np

from trackscore_server.arrays import Floats, Ints
from trackscore_server.metrics.grounding import TubeOverlaps, compare_tubes
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.truth import Truth


class Rule(ABC):
    """Made for the rows of one `Truth`."""

    one_object = False
    """Whether it is only for rows with at most one object, which then gets every entry, whatever its id."""
    absence_score: float
    """What a hidden target earns for an absence claim or, in `ref`, for silence."""
    counted: Ints
    """counted[row, object] is the number of targets that its mean score is taken over."""
    object_weights: Floats
    """What one credit on each [row, object] adds to the sum that the assignment makes greatest."""

    @abstractmethod
    def __init__(self, truth: Truth, options: Options) -> None: ...

    @abstractmethod
    def cell_scores(self, entries: Entries, credit: Floats) -> Floats:
        """One score for each cell, from its entries' credit."""

    @abstractmethod
    def rewards(self, entries: Entries, *, totals: Floats, extras: Ints, invalid: Ints) -> Floats:
        """One reward for each rollout. `totals` holds each rollout's summed score for each object."""


def sum_objects(values: Floats) -> Floats:
    """Strictly in order, so that the padding for other rows cannot change the rounding."""
    return values.cumsum(axis=1)[:, -1] if values.shape[1] else np.zeros(len(values))


class Idf1(Rule):
    """Identity F1 (Ristani et al., 2016), with the credit as the similarity.

    2 * credit / (visible targets + located entries + invalid entries).
    """

    absence_score = 0.0

    def __init__(self, truth: Truth, options: Options) -> None:
        self._truth = truth
        self.counted = truth.sizes - truth.hidden_counts
        self.object_weights: Floats = np.ones(truth.sizes.shape)

    def cell_scores(self, entries: Entries, credit: Floats) -> Floats:
        if not entries.has_repeats:
            return credit
        guesses = entries.by_cell(np.add, entries.located.astype(np.float64))
        mean: Floats = entries.by_cell(np.add, credit) / np.maximum(guesses, 1)[:, None]
        return mean

    def rewards(self, entries: Entries, *, totals: Floats, extras: Ints, invalid: Ints) -> Floats:
        denominator = self._truth.visible_counts[entries.rollout_rows] + entries.located_counts() + invalid
        return np.where(denominator > 0, 2 * sum_objects(totals) / np.maximum(denominator, 1), 1.0)


class Viou(Idf1):
    """On boxes this is the vIoU of spatio-temporal grounding.

    credit / (frames with a visible target or a located entry + invalid entries).
    """

    one_object = True

    def rewards(self, entries: Entries, *, totals: Floats, extras: Ints, invalid: Ints) -> Floats:
        return tube_overlaps(self._truth, entries).viou(invalid)


def tube_overlaps(truth: Truth, entries: Entries) -> TubeOverlaps:
    """All of each rollout's located entries, whatever their ids, against its row's first object."""
    rollouts, frames = entries.rollouts[entries.located], entries.frames[entries.located]
    targets = truth.table[truth.table_lines(entries.rollout_rows[rollouts], frames), 0]
    on_truth, credit = truth.visible[targets], np.zeros(len(targets))
    credit[on_truth] = entries.credit(targets[on_truth], entries.located.nonzero()[0][on_truth])
    true_frames = truth.visible_counts[entries.rollout_rows]
    return compare_tubes(
        tubes=rollouts, frames=frames, on_truth=on_truth, ious=credit, true_frames=true_frames
    )


class Gym(Rule):
    """NeMo Gym's: the mean over objects of their mean credit, times targets / (targets + extras)."""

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


RULES: dict[str, type[Rule]] = {"gym": Gym, "idf1": Idf1, "viou": Viou}
