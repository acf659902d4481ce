"""Pairs the ids that a policy chose with the true objects, one to one."""

from collections.abc import Callable, Iterator
from itertools import chain, islice, pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

from trackscore_server.verifiers.tracks.arrays import NONE, Floats, Ints
from trackscore_server.verifiers.tracks.credit import cell_extras, entry_credit
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.rules import Rule
from trackscore_server.verifiers.tracks.truth import Truth

# Entries times objects worked on at once; each pair takes some 100 bytes.
PAIR_BUDGET = 1 << 18
# Sums of credit closer than this are equal, and the fewest extras decide.
_TIE = 1e-9


def assign(truth: Truth, entries: Entries, rule: Rule, keep_alive: Callable[[], None]) -> Ints:
    """The object of each track, or `NONE`.

    Tracks are sorted by id, so ties never depend on the order of entries.
    """
    objects = np.full(len(entries.track_ids), NONE)
    if not len(objects) or not truth.width:
        return objects
    object_counts = truth.object_counts[entries.rollout_rows].tolist()
    blocks = _gains(truth, entries, rule, keep_alive)
    # A rollout this large is always alone. Going by its own size keeps its ties the same in any batch.
    count = object_counts[0]
    if len(object_counts) == 1 and len(objects) > count and len(objects) * count > PAIR_BUDGET:
        tracks, gains = _shortlist(blocks, count)
        chosen, columns = linear_sum_assignment(gains, maximize=True)
        objects[tracks[chosen]] = columns
        return objects

    costs = -np.hstack(list(blocks))
    bounds = entries.track_rollouts.searchsorted(np.arange(len(object_counts) + 1)).tolist()
    for (start, stop), count in zip(pairwise(bounds), object_counts, strict=True):
        chosen, columns = linear_sum_assignment(costs[start:stop, :count])
        objects[start:stop][chosen] = columns
    return objects


def _gains(truth: Truth, entries: Entries, rule: Rule, keep_alive: Callable[[], None]) -> Iterator[Floats]:
    """What giving each track (a row) to each object (a column) is worth, some columns at a time."""
    rows = entries.rollout_rows[entries.track_rollouts]
    lines = truth.table_lines(rows[entries.tracks], entries.frames)
    # However many extras an assignment saves, they stay below one _TIE.
    extra_cost = _TIE / (1 + np.bincount(entries.rollouts)[entries.track_rollouts])
    step = max(1, PAIR_BUDGET // len(lines))
    for first in range(0, truth.width, step):
        keep_alive()
        block = slice(first, min(first + step, truth.width))
        targets = truth.table[:, block].take(lines, axis=0)
        cell_targets = entries.first_of_cells(targets)
        totals = entries.by_track(
            rule.cell_scores(entries, entry_credit(truth, entries, targets, rule.absence_score))
        )
        # An object with an id is paid for the hidden targets that it is silent on.
        silent = truth.hidden_counts[rows, block] - entries.by_track(truth.hidden[cell_targets])
        # Every entry of a track without an object is an extra.
        saved = entries.by_track(entries.cell_sizes[:, None] - cell_extras(entries, targets))
        totals += silent * rule.absence_score
        yield totals * rule.object_weights[rows, block] + saved * extra_cost[:, None]


def _shortlist(blocks: Iterator[Floats], object_count: int) -> tuple[Ints, Floats]:
    """The tracks that may win an object, and their gains, without holding every track's.

    With n objects, an optimal assignment gives each object one of its n best tracks.
    """
    best, best_gains = [], []
    for column in islice(chain.from_iterable(gains.T for gains in blocks), object_count):
        top = column.argpartition(-object_count)[-object_count:].copy()
        best.append(top)
        best_gains.append(column[top])
    tracks = np.unique(best)
    gains = np.full((len(tracks), object_count), -1.0)
    gains[tracks.searchsorted(best), np.arange(object_count)[:, None]] = best_gains
    return tracks, gains
