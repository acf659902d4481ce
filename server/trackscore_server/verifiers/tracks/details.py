"""One rollout's outcome, object by object and frame by frame."""

from trackscore.v1.tracks_pb2 import TrackFigures
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.outcome import Outcome
from trackscore_server.verifiers.tracks.rules import Rule
from trackscore_server.verifiers.tracks.truth import Truth


def add_object_scores(
    figures: TrackFigures,
    rollout: int,
    truth: Truth,
    entries: Entries,
    outcome: Outcome,
    rule: Rule,
    task: str,
) -> None:
    frames, visible, counted = truth.frames.tolist(), truth.visible.tolist(), rule.counted.tolist()
    scores, overlap, tested, matched, says_visible, right = (
        array[rollout].tolist()
        for array in (
            outcome.scores,
            outcome.overlap,
            outcome.tested,
            outcome.matched,
            outcome.says_visible,
            outcome.visibility_right,
        )
    )
    for index, (start, size) in enumerate(zip(truth.starts.tolist(), truth.sizes.tolist(), strict=True)):
        stop, track = start + size, int(outcome.tracks[rollout, index])
        item = figures.object_scores.add(
            id=int(truth.ids[index]),
            matched=track >= 0,
            assigned_prediction_id=int(entries.track_ids[track]) if track >= 0 and task == "ref" else None,
            mean_score=float(outcome.totals[rollout, index]) / max(sum(counted[start:stop]), 1),
            visibility_correct=sum(right[start:stop]),
            visibility_total=size,
            missing_frames=[frames[target] for target in range(start, stop) if not matched[target]],
        )
        for target in range(start, stop):
            item.frame_scores.add(
                frame=frames[target],
                score=scores[target],
                iou=overlap[target] if task == "box" else 0,
                in_mask=bool(overlap[target]) if tested[target] and task != "box" else None,
                gt_visible=visible[target],
                matched=matched[target],
                predicted_visible=says_visible[target] if matched[target] else None,
            )
