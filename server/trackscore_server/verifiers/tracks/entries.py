"""The valid entries of many answers, as one set of arrays."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from trackscore_server.arrays import (
    GRID,
    GRID_SIZE,
    NONE,
    Bools,
    Floats,
    Ints,
    floats,
    integers,
)
from trackscore_server.verifiers.tracks.answers import Answer, Entry
from trackscore_server.verifiers.tracks.formats import format_of
from trackscore_server.verifiers.tracks.geometry import FARTHEST, MASKS, in_bounds
from trackscore_server.verifiers.tracks.masks import PredictedMasks
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.truth import Truth

_KEY_BITS = 20


class Entries:
    """Entries sorted by rollout, id and frame. Each answer is told which of its entries were invalid.

    A *track* is the entries of one id in one rollout; a *cell* is those of one track in one frame,
    in the order in which they were written.
    """

    def __init__(self, answers: Sequence[Answer], rollout_rows: Ints, truth: Truth, options: Options) -> None:
        width = options.task.geometry.width
        entries: list[Entry] = []
        for answer in answers:
            entries += answer.entries
        numbers: list[float] = []
        absent = (math.inf,) * width
        for entry in entries:
            numbers += entry.location or absent
        ids, frames = integers([entry.id for entry in entries]), integers([entry.frame for entry in entries])
        locations = floats(numbers, width=width)
        located = np.frombuffer(bytearray([entry.visible for entry in entries]), bool)
        has_location = locations[0] != math.inf
        rollouts = np.arange(len(answers)).repeat([len(answer.entries) for answer in answers])
        locations = place(locations, located=located, rollouts=rollouts, answers=answers, options=options)

        order = _in_order(rollouts, ids, frames)
        faults = _faults(located, has_location, locations, options)
        invalid = np.logical_or.reduce(list(faults.values()))
        if options.forgives_references:
            echoes = _repeated_references(truth, rollout_rows[rollouts], rollouts, ids, frames)
            if len(echoes):
                invalid[echoes] = False
                order = order[~np.isin(order, echoes)]
        if invalid.any():
            _report(answers, rollouts, invalid, faults)
            order = order[~invalid[order]]

        self.rollout_rows = rollout_rows
        self.silence_is_absence: Bools = np.array([answer.silence_is_absence for answer in answers], bool)
        """For each rollout."""
        self.rollouts: Ints = rollouts[order]
        self.frames: Ints = frames[order]
        self.located: Bools = located[order]
        self.locations: Floats = locations.take(order, axis=1)
        self._index(ids[order])
        self._truth, self._geometry, self._entries, self._order = truth, options.task.geometry, entries, order

    @cached_property
    def as_read(self) -> list[Entry]:
        """With what the arrays lack, such as labels."""
        return [self._entries[index] for index in self._order.tolist()]

    @cached_property
    def masks(self) -> PredictedMasks:
        return PredictedMasks(self.as_read, self._truth)

    def credit(self, targets: Ints, entries: Ints) -> Floats | Bools:
        """What each of these located entries earns on the visible target beside it."""
        if self._geometry is MASKS:
            return self.masks.ious(targets, entries)
        return self._truth.credit(targets, self.locations.take(entries, axis=1))

    def _index(self, ids: Ints) -> None:
        new_track = _changes(self.rollouts) | _changes(ids)
        new_cell = new_track | _changes(self.frames)
        track_starts = new_track.nonzero()[0]
        self.tracks: Ints = new_track.cumsum() - 1
        self.track_ids: Ints = ids[track_starts]
        self.track_rollouts: Ints = self.rollouts[track_starts]
        self._track_first_cells: Ints = new_track[new_cell].nonzero()[0]
        self.cell_starts: Ints = new_cell.nonzero()[0]
        self.cell_sizes: Ints = np.diff(self.cell_starts, append=len(ids))
        self.has_repeats = len(self.cell_starts) < len(ids)
        """Whether some cell has several entries."""

    def located_counts(self) -> Ints:
        """For each rollout."""
        return np.bincount(self.rollouts[self.located], minlength=len(self.rollout_rows))

    def by_cell(self, combine: np.ufunc, values: Floats) -> Floats:
        """Reduces rows of `values`, one an entry, to one a cell."""
        return combine.reduceat(values, self.cell_starts) if self.has_repeats else values

    def by_track(self, values: Floats | Ints | Bools) -> Floats:
        """Sums rows of `values`, one a cell, to one a track."""
        return np.add.reduceat(values.astype(np.float64, copy=False), self._track_first_cells)

    def first_of_cells(self, values: Ints) -> Ints:
        return values[self.cell_starts] if self.has_repeats else values

    def best_of_cells(self, values: Floats) -> Ints:
        """The entry of each cell with the greatest value, the first on a tie."""
        if not self.has_repeats:
            return self.cell_starts
        best: Ints = (values == self.by_cell(np.maximum, values).repeat(self.cell_sizes)).nonzero()[0]
        return best[best.searchsorted(self.cell_starts)]


def _repeated_references(truth: Truth, rows: Ints, rollouts: Ints, ids: Ints, frames: Ints) -> Ints:
    """Each rollout's first entry for each true object on the reference frame, unless that is a target."""
    there: Ints = (frames == truth.reference_frames[rows]).nonzero()[0]
    if not len(there):
        return there
    objects = truth.objects_with(rows[there], ids[there])
    is_spare = (objects != NONE) & (
        truth.table[truth.table_lines(rows[there], frames[there]), objects] == NONE
    )
    _, firsts = np.unique((rollouts[there] * (truth.width + 1) + objects)[is_spare], return_index=True)
    repeats: Ints = there[is_spare][firsts]
    return repeats


def _in_order(rollouts: Ints, ids: Ints, frames: Ints) -> Ints:
    """The order by rollout, id and frame. One key sorts far faster than three, since most is in order."""
    # Viewed as unsigned, a negative number is large too.
    if (ids | frames).view(np.uint64).max(initial=0) >= 1 << _KEY_BITS:
        return np.lexsort((frames, ids, rollouts))
    return ((rollouts << _KEY_BITS | ids) << _KEY_BITS | frames).argsort(kind="stable")


def _changes(values: Ints) -> Bools:
    changes = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return changes


def _faults(located: Bools, has_location: Bools, locations: Floats, options: Options) -> dict[str, Bools]:
    """Each fault in words, with the entries that have it. An entry is reported under the first."""
    geometry = options.task.geometry
    key = format_of(options).location_key(geometry)
    extent = "0 to 1000" if options.answer_size == GRID_SIZE else "{:g} x {:g}".format(*options.answer_size)
    extent = f"{FARTHEST:,} of the origin" if options.unclipped else extent
    faults = {
        f"{key} is missing": located & ~has_location,
        f"{key} is not {geometry.width} numbers within {extent}": located
        & ~in_bounds(locations, unclipped=options.unclipped),
        **{f"{key} {words}": located & wrong for words, wrong in geometry.faults(locations).items()},
    }
    if not options.lenient:
        faults[f"{key} is given though visible is false"] = ~located & has_location
    return faults


def _report(answers: Sequence[Answer], rollouts: Ints, invalid: Bools, faults: dict[str, Bools]) -> None:
    indices = invalid.nonzero()[0]
    for rollout, first, count in zip(
        *np.unique(rollouts[indices], return_index=True, return_counts=True), strict=True
    ):
        index = indices[first]
        fault = next(words for words, wrong in faults.items() if wrong[index])
        # This counts only the entries that reading kept. If it dropped an earlier one, the number is too
        # low, but then that earlier fault is the one that `reject` reports.
        answers[rollout].reject(int(index - rollouts.searchsorted(rollout)), fault, int(count))


def place(
    locations: Floats, *, located: Bools, rollouts: Ints, answers: Sequence[Answer], options: Options
) -> Floats:
    """`locations` has a column for each entry. Under `salvage`, each answer that is mended is told so."""
    finite = np.isfinite(locations)
    locations = to_grid(locations, rollouts=rollouts, answers=answers, options=options)
    if options.salvage:
        mended = np.where(finite, locations if options.unclipped else locations.clip(0, GRID), np.nan)
        clamped = (mended != locations).any(axis=0)
        mended, swapped = options.task.geometry.put_in_order(mended)
        for changed, words in ((clamped, "coordinates were clamped"), (swapped, "corners were swapped")):
            for rollout in np.unique(rollouts[changed & located]).tolist():
                answers[rollout].mend(words)
        return mended
    return locations


def to_grid(locations: Floats, *, rollouts: Ints, answers: Sequence[Answer], options: Options) -> Floats:
    if options.answer_size == GRID_SIZE:
        return locations
    sides = np.array(options.answer_size * (len(locations) // 2))[:, None]
    with np.errstate(over="ignore"):
        scaled = locations * GRID / sides
    # Rounding must not push the very edge off the grid.
    scaled[locations == sides] = GRID
    return np.where(np.array([answer.is_on_grid for answer in answers])[rollouts], locations, scaled)
