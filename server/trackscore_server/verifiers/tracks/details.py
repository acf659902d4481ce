"""One rollout's outcome, object by object and frame by frame."""

from trackscore.v1.tracks_pb2 import TrackFigures
from trackscore_server.verifiers.tracks.arrays import NONE
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.outcome import Outcome
from trackscore_server.verifiers.tracks.rules import Rule
from trackscore_server.verifiers.tracks.tasks import Task
from trackscore_server.verifiers.tracks.truth import Truth


def add_object_scores(
    figures: TrackFigures,
    rollout: int,
    truth: Truth,
    entries: Entries,
    outcome: Outcome,
    rule: Rule,
    task: Task,
) -> None:
    row, masks = entries.rollout_rows[rollout], task.geometry.needs_masks
    first_target, first_slot = truth.first_targets[row], outcome.slots.starts[rollout]
    for index, object_id in enumerate(truth.ids[row]):
        size, track = int(truth.sizes[row, index]), int(outcome.tracks[rollout, index])
        targets, slots = slice(first_target, first_target + size), slice(first_slot, first_slot + size)
        first_target, first_slot = targets.stop, slots.stop
        item = figures.object_scores.add(
            id=object_id,
            matched=track != NONE,
            assigned_prediction_id=int(entries.track_ids[track]) if track != NONE and task.free_ids else None,
            mean_score=float(outcome.totals[rollout, index] / max(rule.counted[row, index], 1)),
            visibility_correct=int(outcome.visibility_right[slots].sum()),
            visibility_total=size,
            missing_frames=truth.frames[targets][~outcome.matched[slots]].tolist(),
        )
        by_slot = outcome.scores, outcome.overlap, outcome.tested, outcome.matched, outcome.says_visible
        for frame, visible, score, overlap, tested, matched, says_visible in zip(
            truth.frames[targets].tolist(),
            truth.visible[targets].tolist(),
            *(array[slots].tolist() for array in by_slot),
            strict=True,
        ):
            item.frame_scores.add(
                frame=frame,
                score=score,
                iou=0 if masks else overlap,
                in_mask=bool(overlap) if tested and masks else None,
                gt_visible=visible,
                matched=matched,
                predicted_visible=says_visible if matched else None,
            )
