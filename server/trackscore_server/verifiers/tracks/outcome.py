"""What each rollout did on each target of its row.

Take a row whose objects A and B both have targets in frames 1 and 2, and a rollout that writes id 7 for
frames 1, 2 and 9, always on B:

1. Id 7 is one *track*, and it goes to object B.
2. Its entries land on the *targets* (B, 1) and (B, 2), and earn their credit. The third has no target.
3. That third entry is an *extra*.
4. The rollout has four *slots*, one for each target. Their scores are 0, 0, 1 and 1.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from trackscore_server.arrays import NONE, Bools, Floats, Ints
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.options import Task
from trackscore_server.verifiers.tracks.rules import Rule
from trackscore_server.verifiers.tracks.truth import Truth

# Entries times objects worked on at once; each pair takes some 100 bytes.
PAIR_BUDGET = 1 << 18
# Sums of credit closer than this are equal, and the fewest extras decide.
_TIE = 1e-9


def entry_credit(truth: Truth, entries: Entries, targets: Ints, absence_score: float) -> Floats:
    """IoU or a hit for a location on a visible target, and `absence_score` for a right absence claim.

    `targets` has a row for each entry and a column for each object that the entry is tried on. `NONE` marks
    a frame that is not among that object's targets.
    """
    located = entries.located[:, None]
    credit = np.zeros(targets.shape)
    if absence_score and not located.all():
        credit[truth.hidden[targets] & ~located] = absence_score
    tested = (truth.visible[targets] & located).ravel().nonzero()[0]
    credit.ravel()[tested] = entries.credit(targets.ravel()[tested], tested // targets.shape[1])
    return credit


def cell_extras(entries: Entries, targets: Ints) -> Ints:
    """For an id that has an object: each entry beyond the first on a target, and one for any other frame."""
    return np.where(entries.first_of_cells(targets) != NONE, entries.cell_sizes[:, None] - 1, 1)


def assign(truth: Truth, entries: Entries, rule: Rule, keep_alive: Callable[[], None]) -> Ints:
    """Pairs the ids that a policy chose with the true objects: gives the object of each track, or `NONE`.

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
        chosen, columns = scipy.optimize.linear_sum_assignment(gains, maximize=True)
        objects[tracks[chosen]] = columns
        return objects

    costs = -np.hstack(list(blocks))
    bounds = entries.track_rollouts.searchsorted(np.arange(len(object_counts) + 1)).tolist()
    for (start, stop), count in zip(pairwise(bounds), object_counts, strict=True):
        chosen, columns = scipy.optimize.linear_sum_assignment(costs[start:stop, :count])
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


class Slots:
    """Numbers every (rollout, target) pair: the first rollout's targets in order, then the second's."""

    def __init__(self, truth: Truth, rollout_rows: Ints) -> None:
        sizes = truth.target_counts[rollout_rows]
        self.starts: Ints = sizes.cumsum() - sizes
        """Each rollout's first slot."""
        self._slot_minus_target = self.starts - truth.first_targets[rollout_rows]
        self.rollouts: Ints = np.arange(len(sizes)).repeat(sizes)
        self.targets: Ints = np.arange(len(self.rollouts)) - self._slot_minus_target.repeat(sizes)

    def find(self, rollouts: Ints, targets: Ints) -> Ints:
        return np.where(targets != NONE, targets + self._slot_minus_target[rollouts], NONE)

    def spread(self, slots: Ints, values: NDArray[Any]) -> NDArray[Any]:
        """An array with `values` at `slots`, and zero or false elsewhere. A value for `NONE` is dropped."""
        by_slot = np.zeros(len(self.targets) + 1, values.dtype)
        by_slot[slots] = values
        return by_slot[:-1]

    def sum_by_rollout(self, values: NDArray[Any]) -> list[float]:
        sums: list[float] = np.bincount(self.rollouts, values, len(self.starts)).tolist()
        return sums


@dataclass(frozen=True)
class Outcome:
    slots: Slots
    tracks: Ints
    """tracks[rollout, object] is the track that went to the object, or `NONE`."""
    totals: Floats
    """totals[rollout, object] is the sum of the object's scores."""
    extras: Ints
    """For each rollout, how many of its valid entries are extras."""

    # Each of the rest has one item for each slot.
    scores: Floats
    matched: Bools
    """The target has an entry, or a silence that counts as "not visible"."""
    says_visible: Bools
    tested: Bools
    """The target is visible, and was given a location."""
    overlap: Floats
    """That location's IoU, or 1 for a hit."""
    visibility_right: Bools


def find_outcome(
    truth: Truth, entries: Entries, rule: Rule, task: Task, keep_alive: Callable[[], None]
) -> Outcome:
    rows = entries.rollout_rows

    # 1. Give each track to an object, or to none.
    if task.free_ids:
        track_objects = assign(truth, entries, rule, keep_alive)
    else:
        track_objects = truth.objects_with(rows[entries.track_rollouts], entries.track_ids)
    tracks = np.full((len(rows), truth.width + 1), NONE)
    tracks[entries.track_rollouts, track_objects] = np.arange(len(track_objects))

    # 2. Find each entry's target and credit.
    # `entry_credit` takes a column for each object, and here there is one.
    objects = track_objects[entries.tracks]
    targets = truth.table[truth.table_lines(rows[entries.rollouts], entries.frames), objects][:, None]
    credit = entry_credit(truth, entries, targets, rule.absence_score)
    # Where a track has several entries for one frame, the best one counts.
    counted = entries.best_of_cells(credit[:, 0])
    counted_rollouts = entries.rollouts[counted]

    # 3. Count the extras. A track without an object has nothing else.
    extras = np.where(objects[counted] != NONE, cell_extras(entries, targets)[:, 0], entries.cell_sizes)

    # 4. Move from entries to slots, where unanswered targets have a place too.
    slots = Slots(truth, rows)
    answered = slots.find(counted_rollouts, targets[:, 0][counted])
    visible = truth.visible[slots.targets]
    # Each slot's (rollout, object), as a place in `tracks` when that is flattened.
    owners = slots.rollouts * tracks.shape[1] + truth.owners[slots.targets]
    scores = slots.spread(answered, rule.cell_scores(entries, credit)[:, 0])
    says_visible = slots.spread(answered, entries.located[counted])
    matched = slots.spread(answered, np.ones(len(answered), bool))

    # 5. Where silence means "not visible", pay it as that claim. A free id speaks only for its own object.
    if task.free_ids or entries.silence_is_absence.any():
        speaks = (
            tracks.ravel()[owners] != NONE if task.free_ids else entries.silence_is_absence[slots.rollouts]
        )
        silent = ~matched & speaks
        scores[silent & ~visible] = rule.absence_score
        matched |= silent

    totals = np.bincount(owners, scores, tracks.size).astype(np.float64, copy=False).reshape(tracks.shape)
    return Outcome(
        slots,
        tracks,
        totals=totals[:, :-1],
        extras=np.bincount(counted_rollouts, extras, len(rows)).astype(np.int64),
        scores=scores,
        matched=matched,
        says_visible=says_visible,
        tested=says_visible & visible,
        overlap=slots.spread(answered, credit[:, 0][counted]) * visible,
        visibility_right=matched & (says_visible == visible),
    )
