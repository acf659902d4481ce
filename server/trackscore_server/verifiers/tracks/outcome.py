"""What each rollout did on each target."""

from collections.abc import Callable

import numpy as np

from trackscore_server.verifiers.tracks.arrays import Bools, Floats, Ints
from trackscore_server.verifiers.tracks.assignment import assign
from trackscore_server.verifiers.tracks.credit import cell_extras, entry_credit
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.rules import Rule
from trackscore_server.verifiers.tracks.truth import Truth


class Outcome:
    """Arrays with a row for each rollout, and a column for each target unless they say otherwise."""

    def __init__(
        self, truth: Truth, entries: Entries, rule: Rule, *, free_ids: bool, keep_alive: Callable[[], None]
    ) -> None:
        rollouts = entries.rollout_count
        objects = (
            assign(truth, entries, rule, keep_alive) if free_ids else truth.objects_with(entries.track_ids)
        )
        # A spare last column takes the writes for -1.
        tracks = np.full((rollouts, truth.object_count + 1), -1)
        tracks[entries.track_rollouts, objects] = np.arange(len(objects))
        self.tracks: Ints = tracks[:, :-1]
        """For each object, the track that went to it, or -1."""

        entry_objects = objects[entries.tracks]
        targets = truth.table[truth.frame_rows(entries.frames), entry_objects][:, None]
        credit = entry_credit(truth, entries, targets, rule.absence_score)
        counted = entries.best_of_cells(credit[:, 0])
        cell_rollouts = entries.rollouts[counted]
        extras = np.where(
            entry_objects[counted] >= 0, cell_extras(entries, targets)[:, 0], entries.cell_sizes
        )
        self.extras: Ints = np.bincount(cell_rollouts, extras, rollouts).astype(np.int64)
        """For each rollout, its valid entries that are extras."""

        cells = np.full((rollouts, truth.target_count + 1), -1)
        cells[cell_rollouts, targets[counted, 0]] = np.arange(len(counted))
        cells = cells[:, :-1]
        visible, answered = truth.visible[:-1], cells >= 0
        self.says_visible: Bools = np.append(entries.located[counted], False)[cells]
        self.tested: Bools = self.says_visible & visible
        self.overlap: Floats = np.append(credit[counted, 0], 0)[cells] * visible
        """The counted entry's IoU, or its hit."""
        self.scores: Floats = np.append(rule.cell_scores(entries, credit), 0)[cells]
        self.matched: Bools = answered
        if free_ids:
            silent = (self.tracks >= 0)[:, truth.owners] & ~answered
            self.matched = answered | silent
            self.scores[silent & ~visible] = rule.absence_score
        self.visibility_right: Bools = self.matched & (self.says_visible == visible)
        self.totals: Floats = np.add.reduceat(self.scores, truth.starts, axis=1)
        """For each object, the sum of its targets' scores."""
