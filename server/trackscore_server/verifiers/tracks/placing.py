"""Brings the locations in answers onto the grid."""

from collections.abc import Sequence

import numpy as np

from trackscore_server.verifiers.tracks.answers import Answer
from trackscore_server.verifiers.tracks.arrays import GRID, GRID_SIZE, Bools, Floats, Ints
from trackscore_server.verifiers.tracks.options import Options


def place(
    locations: Floats, *, located: Bools, rollouts: Ints, answers: Sequence[Answer], options: Options
) -> Floats:
    """`locations` has a column for each entry. Under `salvage`, each answer that is mended is told so."""
    finite = np.isfinite(locations)
    if options.answer_size != GRID_SIZE:
        sides = np.array(options.answer_size * (len(locations) // 2))[:, None]
        with np.errstate(over="ignore"):
            scaled = locations * GRID / sides
        # Rounding must not push the very edge off the grid.
        scaled[locations == sides] = GRID
        locations = np.where(np.array([answer.is_on_grid for answer in answers])[rollouts], locations, scaled)
    if options.salvage:
        mended = np.where(finite, locations.clip(0, GRID), np.nan)
        clamped = (mended != locations).any(axis=0)
        mended, swapped = options.task.geometry.put_in_order(mended)
        for changed, words in ((clamped, "coordinates were clamped"), (swapped, "corners were swapped")):
            for rollout in np.unique(rollouts[changed & located]).tolist():
                answers[rollout].mend(words)
        return mended
    return locations
