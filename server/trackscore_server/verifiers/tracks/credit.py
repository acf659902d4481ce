"""What entries earn and cost on targets.

`targets` has a row for each entry and a column for each object that the entry is tried on; `NONE` marks
a frame that is not among that object's targets.
"""

import numpy as np

from trackscore_server.verifiers.tracks.arrays import NONE, Floats, Ints
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.truth import Truth


def entry_credit(truth: Truth, entries: Entries, targets: Ints, absence_score: float) -> Floats:
    """IoU or a hit for a location on a visible target, and `absence_score` for a right absence claim."""
    located = entries.located[:, None]
    credit = np.zeros(targets.shape)
    if absence_score and not located.all():
        credit[truth.hidden[targets] & ~located] = absence_score
    tested = (truth.visible[targets] & located).ravel().nonzero()[0]
    locations = entries.locations.take(tested // targets.shape[1], axis=1)
    credit.ravel()[tested] = truth.credit(targets.ravel()[tested], locations)
    return credit


def cell_extras(entries: Entries, targets: Ints) -> Ints:
    """For an id that has an object: each entry beyond the first on a target, and one for any other frame."""
    return np.where(entries.first_of_cells(targets) != NONE, entries.cell_sizes[:, None] - 1, 1)
