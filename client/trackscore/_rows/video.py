"""Tracking and temporal rows as messages. Types are checked here; the server judges the values."""

from typing import Any

from trackscore._errors import InvalidRowError
from trackscore._rows import values
from trackscore._rows.values import Fields, as_integer, as_list, as_mapping, as_number
from trackscore.v1 import tracks_pb2 as pb
from trackscore.v1.temporal_pb2 import TemporalRow

CHOICES = {
    "task": values.enum_choices(pb.Task),
    "reward_rule": values.enum_choices(pb.RewardRule),
    "parsing": values.enum_choices(pb.Parsing),
    "answer_format": values.enum_choices(pb.AnswerFormat),
    "benchmark_rules": values.enum_choices(pb.BenchmarkRules),
}
_TASKS_WITH_BOXES = (pb.TASK_UNSPECIFIED, pb.TASK_BOX, pb.TASK_REF_BOX)


def fill_tracks(message: pb.TracksRow, row: Fields) -> None:
    for name, choices in CHOICES.items():
        if (choice := values.get(row, name)) is not None:
            setattr(message, name, values.as_choice(choice, name, choices))
    for name in ("require_answer_tags", "penalize_extra_predictions"):
        if (flag := values.get(row, name)) is not None:
            setattr(message, name, values.as_boolean(flag, name))
    if (space := values.get(row, "coordinate_space")) is not None:
        values.as_choice(space, "coordinate_space", {"grid1000": None})
    if (absence_score := values.get(row, "absence_score")) is not None:
        message.absence_score = as_number(absence_score, "absence_score")
    elif isinstance(row.get("absence_score"), float):
        raise InvalidRowError("absence_score is NaN; if pandas wrote that for a gap, replace it with None")

    if (size := values.get(row, "answer_size")) is not None:
        sides = [as_number(side, "answer_size") for side in as_list(size, "answer_size", length=2)]
        message.answer_size.width, message.answer_size.height = sides
    if (frame := values.get(row, "reference_frame")) is not None:
        message.reference_frame = as_integer(frame, "reference_frame")
    if (times := values.get(row, "frame_times")) is not None:
        _add_frame_times(message, times)

    boxes = message.task in _TASKS_WITH_BOXES
    for index, item in enumerate(as_list(values.get(row, "objects"), "objects")):
        fields = as_mapping(item, f"objects[{index}]")
        track = message.objects.add(id=as_integer(fields.get("id"), f"objects[{index}]: id"))
        _add_targets(track, fields.get("targets"), boxes)


def _add_frame_times(message: pb.TracksRow, times: Any) -> None:
    for index, item in enumerate(as_list(times, "frame_times")):
        try:
            fields, time = as_mapping(item, "the item"), message.frame_times.add()
            time.frame = as_integer(fields.get("frame"), "frame")
            time.seconds = as_number(fields.get("seconds"), "seconds")
        except InvalidRowError as error:
            raise InvalidRowError(f"frame_times[{index}]: {error}") from None


def _add_targets(track: pb.Track, targets: Any, boxes: bool) -> None:
    add = track.frames.add
    for index, item in enumerate(as_list(targets, f"object {track.id}: targets")):
        frame = None
        try:
            fields, target = as_mapping(item, "the target"), add()
            target.frame = frame = as_integer(fields.get("frame"), "frame")
            visible = fields.get("visible")
            if visible is not True and _is_hidden(fields):
                target.hidden = True
            elif boxes:
                if (bbox := fields.get("bbox")) is not None:
                    box = target.box
                    box.x1, box.y1, box.x2, box.y2 = [
                        v if type(v) is float else as_number(v, "bbox")
                        for v in as_list(bbox, "bbox", length=4)
                    ]
            elif (mask := fields.get("mask")) is not None:
                fill_mask(target.mask, as_mapping(mask, "mask (COCO RLE)"))
        except InvalidRowError as error:
            where = f"targets[{index}]" if frame is None else f"frame {frame}"
            raise InvalidRowError(f"object {track.id}, {where}: {error}") from None


def _is_hidden(target: Fields) -> bool:
    visible = values.get(target, "visible")
    return visible is not None and not values.as_boolean(visible, "visible")


def fill_mask(mask: pb.Mask, fields: Fields) -> None:
    height, width = as_list(fields.get("size"), "mask size", length=2)
    mask.height, mask.width = as_integer(height, "mask size"), as_integer(width, "mask size")
    counts = fields.get("counts")
    if isinstance(counts, str):
        mask.counts = values.sendable(counts)
    elif isinstance(counts, bytes | bytearray | memoryview):
        mask.counts = bytes(counts).decode("latin-1")
    else:
        mask.runs.extend([as_integer(run, "mask counts") for run in as_list(counts, "mask counts")])


def fill_temporal(message: TemporalRow, row: values.Fields) -> None:
    if (parsing := values.get(row, "parsing")) is not None:
        message.parsing = values.as_choice(parsing, "parsing", CHOICES["parsing"])
    if (required := values.get(row, "require_answer_tags")) is not None:
        message.require_answer_tags = values.as_boolean(required, "require_answer_tags")
    for index, item in enumerate(values.as_list(values.get(row, "spans"), "spans")):
        name = f"spans[{index}]"
        start, end = (values.as_number(time, name) for time in values.as_list(item, name, length=2))
        message.spans.add(start_seconds=start, end_seconds=end)
