"""The interface of a reward rule."""

from abc import ABC, abstractmethod

import numpy as np

from trackscore_server.verifiers.tracks.arrays import Floats, Ints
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
