"""Pairs the ids that a policy chose with the true objects, one to one."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

from trackscore_server.verifiers.tracks.arrays import Floats, Ints
from trackscore_server.verifiers.tracks.credit import cell_extras, entry_credit
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.rules import Rule
from trackscore_server.verifiers.tracks.truth import Truth

# Entries times objects worked on at once; each pair takes some 100 bytes.
PAIR_BUDGET = 1 << 18
# Sums of credit closer than this are equal, and the fewest extras decide.
_TIE = 1e-9


def assign(truth: Truth, entries: Entries, rule: Rule, keep_alive: Callable[[], None]) -> Ints:
    """The object of each track, or -1.

    Tracks are sorted by id, so ties never depend on the order of entries.
    """
    objects = np.full(len(entries.track_ids), -1)
    if not len(objects) or not truth.object_count:
        return objects
    bounds = entries.track_rollouts.searchsorted(np.arange(entries.rollout_count + 1)).tolist()
    blocks = _gains(truth, entries, rule, keep_alive)
    if entries.rollout_count == 1 and len(objects) > truth.object_count:
        tracks, gains = _shortlist(blocks, truth.object_count)
        chosen, columns = linear_sum_assignment(gains, maximize=True)
        objects[tracks[chosen]] = columns
        return objects

    gains = np.hstack(list(blocks))
    for start, stop in pairwise(bounds):
        chosen, columns = linear_sum_assignment(gains[start:stop], maximize=True)
        objects[start:stop][chosen] = columns
    return objects


def _gains(truth: Truth, entries: Entries, rule: Rule, keep_alive: Callable[[], None]) -> Iterator[Floats]:
    """What giving each track (a row) to each object (a column) is worth, some columns at a time."""
    silence = truth.hidden * rule.absence_score
    silent_totals = np.add.reduceat(silence[:-1], truth.starts)
    # However many extras an assignment saves, they stay below one _TIE.
    extra_cost = _TIE / (1 + np.bincount(entries.rollouts)[entries.track_rollouts])
    frame_rows = truth.frame_rows(entries.frames)
    step = max(1, PAIR_BUDGET // len(frame_rows))
    for first in range(0, truth.object_count, step):
        keep_alive()
        block = slice(first, min(first + step, truth.object_count))
        targets = truth.table[:, block].take(frame_rows, axis=0)
        scores = rule.cell_scores(entries, entry_credit(truth, entries, targets, rule.absence_score))
        # An entry takes the place of the silence that an object with an id is otherwise paid for.
        scores -= silence[targets[entries.cell_starts]]
        totals = np.add.reduceat(scores, entries.track_first_cells) + silent_totals[block]
        # Every entry of a track without an object is an extra.
        saved = entries.cell_sizes[:, None] - cell_extras(entries, targets)
        saved = np.add.reduceat(saved, entries.track_first_cells)
        yield totals * rule.object_weights[block] + saved * extra_cost[:, None]


def _shortlist(blocks: Iterator[Floats], object_count: int) -> tuple[Ints, Floats]:
    """The tracks that may win an object, and their gains, without holding every track's.

    With n objects, an optimal assignment gives each object one of its n best tracks.
    """
    best, best_gains = [], []
    for gains in blocks:
        for column in gains.T:
            top = column.argpartition(-object_count)[-object_count:].copy()
            best.append(top)
            best_gains.append(column[top])
    tracks = np.unique(best)
    gains = np.full((len(tracks), object_count), -1.0)
    gains[tracks.searchsorted(best), np.arange(object_count)[:, None]] = best_gains
    return tracks, gains
