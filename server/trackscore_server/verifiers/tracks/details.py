"""Each rollout's outcome, object by object and frame by frame."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from trackscore.v1.scoring_pb2 import Score
from trackscore.v1.tracks_pb2 import ObjectScore
from trackscore_server.verifiers.base import Context
from trackscore_server.verifiers.tracks.arrays import NONE
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.outcome import Outcome
from trackscore_server.verifiers.tracks.rules import Rule
from trackscore_server.verifiers.tracks.tasks import Task
from trackscore_server.verifiers.tracks.truth import Truth

# Frame, visible, score, overlap, tested, matched and says visible, as in `Outcome`.
_Slot = tuple[int, bool, float, float, bool, bool, bool]


def add_object_scores(
    scores: Sequence[Score],
    truth: Truth,
    entries: Entries,
    outcome: Outcome,
    rule: Rule,
    task: Task,
    context: Context,
) -> None:
    """Every array becomes a list once, for all rollouts: slicing numpy's for each object costs far more."""
    rows, targets, masks = entries.rollout_rows, outcome.slots.targets, task.geometry.needs_masks
    of_truth = truth.frames[targets], truth.visible[targets]
    of_answer = outcome.scores, outcome.overlap, outcome.tested, outcome.matched, outcome.says_visible
    slots = zip(*(array.tolist() for array in (*of_truth, *of_answer)), strict=True)
    sizes, track_ids = truth.sizes.tolist(), entries.track_ids.tolist()
    means = outcome.totals / np.maximum(rule.counted[rows], 1)
    for score, row, tracks, row_means in zip(
        scores, rows.tolist(), outcome.tracks.tolist(), means.tolist(), strict=True
    ):
        context.keep_alive()
        add = score.tracks.object_scores.add
        # The last three are padded to the widest row.
        for object_id, size, track, mean in zip(truth.ids[row], sizes[row], tracks, row_means, strict=False):
            item = add()
            item.id, item.mean_score, item.visibility_total = object_id, mean, size
            if track != NONE:
                item.matched = True
                if task.free_ids:
                    item.assigned_prediction_id = track_ids[track]
            _add_frames(item, islice(slots, size), masks)


def _add_frames(item: ObjectScore, slots: Iterator[_Slot], masks: bool) -> None:
    """Sets only what is not the default, and not by keyword, which takes protobuf twice as long."""
    add, right = item.frame_scores.add, 0
    for number, visible, score, overlap, tested, matched, says_visible in slots:
        frame = add()
        frame.frame = number
        if visible:
            frame.gt_visible = True
        if score:
            frame.score = score
        if not matched:
            item.missing_frames.append(number)
            continue
        frame.matched, frame.predicted_visible = True, says_visible
        right += says_visible == visible
        if tested and masks:
            frame.in_mask = bool(overlap)
        elif tested:
            frame.iou = overlap
    item.visibility_correct = right
