"""The credit over the frames that the truth or the answer has. On boxes this is the field's vIoU."""

import numpy as np

from trackscore_server.metrics.tubes import TubeOverlaps, compare_tubes
from trackscore_server.verifiers.tracks.arrays import Floats, Ints
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.rules.idf1 import Idf1
from trackscore_server.verifiers.tracks.truth import Truth


class Viou(Idf1):
    """credit / (frames with a visible target or a located entry + invalid entries)."""

    one_object = True

    def rewards(self, entries: Entries, *, totals: Floats, extras: Ints, invalid: Ints) -> Floats:
        return tube_overlaps(self._truth, entries).viou(invalid)


def tube_overlaps(truth: Truth, entries: Entries) -> TubeOverlaps:
    """All of each rollout's located entries, whatever their ids, against its row's first object."""
    rollouts, frames = entries.rollouts[entries.located], entries.frames[entries.located]
    targets = truth.table[truth.table_lines(entries.rollout_rows[rollouts], frames), 0]
    on_truth, credit = truth.visible[targets], np.zeros(len(targets))
    credit[on_truth] = truth.credit(targets[on_truth], entries.locations[:, entries.located][:, on_truth])
    true_frames = truth.visible_counts[entries.rollout_rows]
    return compare_tubes(
        tubes=rollouts, frames=frames, on_truth=on_truth, ious=credit, true_frames=true_frames
    )
