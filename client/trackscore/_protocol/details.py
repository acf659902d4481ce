"""A tracking score's details in their packed form, whose layout the schema gives at `TrackFigures`.

A step has tens of thousands of frames, and a message for each takes longer to build and read than all
of the scoring. So the server writes them as fixed records, which a client reads in bulk.
"""

import struct
from itertools import islice

from trackscore.v1.scoring_pb2 import Group
from trackscore.v1.tracks_pb2 import TrackFigures

OBJECT_FIELDS = {
    "id": "q",
    "matched": "?",
    "has_assigned_id": "?",
    "assigned_prediction_id": "q",
    "mean_score": "d",
    "visibility_correct": "I",
    "visibility_total": "I",
}
FRAME_FIELDS = {
    "frame": "q",
    "score": "d",
    "iou": "d",
    "in_mask": "B",
    "gt_visible": "?",
    "matched": "?",
    "predicted_visible": "B",
}
"""Each field in order, with its code in `struct` and numpy."""
OBJECT, FRAME = (struct.Struct("<" + "".join(fields.values())) for fields in (OBJECT_FIELDS, FRAME_FIELDS))
OPTIONAL_BOOLS = (False, True, None)
"""What the byte of an optional field stands for."""
ABSENT = OPTIONAL_BOOLS.index(None)


def detailed_targets(group: Group) -> int:
    """How many frames of detail each of the group's scores will have."""
    return sum(len(track.frames) for track in group.tracks.objects[:]) if group.details else 0


def spell_out(figures: TrackFigures) -> None:
    """Turns the packed details into `object_scores`."""
    frames = FRAME.iter_unpack(figures.packed_frames)
    for id_, matched, has_assigned, assigned, mean, right, total in OBJECT.iter_unpack(
        figures.packed_objects
    ):
        item = figures.object_scores.add()
        item.id, item.matched, item.mean_score = id_, matched, mean
        item.visibility_correct, item.visibility_total = right, total
        if has_assigned:
            item.assigned_prediction_id = assigned
        for number, score, iou, in_mask, is_visible, is_matched, says_visible in islice(frames, total):
            # Not by keyword, which takes protobuf twice as long.
            frame = item.frame_scores.add()
            frame.frame, frame.score, frame.iou, frame.gt_visible = number, score, iou, is_visible
            if in_mask != ABSENT:
                frame.in_mask = bool(in_mask)
            if is_matched:
                frame.matched, frame.predicted_visible = True, bool(says_visible)
            else:
                item.missing_frames.append(number)
    figures.packed_objects = figures.packed_frames = b""
