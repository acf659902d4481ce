"""What each rollout did on each target of its row."""

from collections.abc import Callable

import numpy as np

from trackscore_server.verifiers.tracks.arrays import Bools, Floats, Ints
from trackscore_server.verifiers.tracks.assignment import assign
from trackscore_server.verifiers.tracks.credit import cell_extras, entry_credit
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.rules import Rule
from trackscore_server.verifiers.tracks.truth import Truth


class Outcome:
    """A *slot* is one target for one rollout. Arrays have an item a slot, unless they say otherwise."""

    def __init__(
        self, truth: Truth, entries: Entries, rule: Rule, *, free_ids: bool, keep_alive: Callable[[], None]
    ) -> None:
        rows, count, width = entries.rollout_rows, len(entries.rollout_rows), truth.width + 1
        if free_ids:
            objects = assign(truth, entries, rule, keep_alive)
        else:
            objects = truth.objects_with(rows[entries.track_rollouts], entries.track_ids)
        self.tracks: Ints = np.full((count, width), -1)
        """tracks[rollout, object] is the track that went to it, or -1. The last column is spare."""
        self.tracks[entries.track_rollouts, objects] = np.arange(len(objects))

        entry_objects = objects[entries.tracks]
        targets = truth.table[truth.table_lines(rows[entries.rollouts], entries.frames), entry_objects][
            :, None
        ]
        credit = entry_credit(truth, entries, targets, rule.absence_score)
        counted = entries.best_of_cells(credit[:, 0])
        cell_rollouts, cell_targets = entries.rollouts[counted], targets[:, 0][counted]
        extras = np.where(
            entry_objects[counted] >= 0, cell_extras(entries, targets)[:, 0], entries.cell_sizes
        )
        self.extras: Ints = np.bincount(cell_rollouts, extras, count).astype(np.int64)
        """For each rollout, its valid entries that are extras."""

        sizes = truth.target_counts[rows]
        self.first_slots: Ints = sizes.cumsum() - sizes
        """For each rollout, where its slots start."""
        shift = self.first_slots - truth.first_targets[rows]
        self._rollouts = np.arange(count).repeat(sizes)
        slot_count = len(self._rollouts)
        slot_targets = np.arange(slot_count) - shift.repeat(sizes)
        cell_slots = np.where(cell_targets >= 0, cell_targets + shift[cell_rollouts], -1)

        def by_slot(cell_values: Floats | Bools | bool, dtype: type) -> np.ndarray:
            values: np.ndarray = np.zeros(slot_count + 1, dtype)
            values[cell_slots] = cell_values
            return values[:-1]

        visible, answered = truth.visible[slot_targets], by_slot(True, bool)
        self.says_visible: Bools = by_slot(entries.located[counted], bool)
        self.tested: Bools = self.says_visible & visible
        self.overlap: Floats = by_slot(credit[:, 0][counted], float) * visible
        """The counted entry's IoU, or its hit."""
        self.scores: Floats = by_slot(rule.cell_scores(entries, credit)[:, 0], float)
        self.matched: Bools = answered
        slot_objects = self._rollouts * width + truth.owners[slot_targets]
        if free_ids:
            silent = (self.tracks.ravel()[slot_objects] >= 0) & ~answered
            self.matched = answered | silent
            self.scores[silent & ~visible] = rule.absence_score
        self.visibility_right: Bools = self.matched & (self.says_visible == visible)
        totals = np.bincount(slot_objects, self.scores, count * width).astype(np.float64, copy=False)
        self.totals: Floats = totals.reshape(count, width)[:, :-1]
        """totals[rollout, object] is the sum of its targets' scores."""

    def sum_by_rollout(self, values: np.ndarray) -> list[float]:
        sums: list[float] = np.bincount(self._rollouts, values, len(self.first_slots)).tolist()
        return sums
