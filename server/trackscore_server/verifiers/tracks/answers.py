"""Reads a prediction into entries with plain types. `entries.py` then judges their locations."""

import json
import math
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1.tracks_pb2 import TrackSet
from trackscore_server.verifiers.base import Prediction
from trackscore_server.verifiers.tracks.extraction import find_answer
from trackscore_server.verifiers.tracks.options import Options

MAX_DEPTH = 100
_INT64_MIN, _INT64_MAX = -(1 << 63), (1 << 63) - 1
_Int64 = Annotated[int, msgspec.Meta(ge=_INT64_MIN, le=_INT64_MAX)]


class Entry(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    id: int
    frame: int
    location: tuple[float, ...] | None = None
    """NaN stands for what was given but is not a finite number; there are no infinities."""
    visible: bool = True


class Answer(msgspec.Struct, gc=False):
    entries: Sequence[Entry] = ()
    json_text: str | None = None
    """The answer's text, if it was JSON."""
    reason: pb.Reason = pb.REASON_UNSPECIFIED
    reason_detail: str = ""
    invalid_count: int = 0
    first_invalid: int = 0

    @property
    def unreadable(self) -> bool:
        return self.reason not in (pb.REASON_UNSPECIFIED, pb.REASON_INVALID_ENTRY)

    def reject(self, index: int, fault: str, count: int = 1) -> None:
        """Counts invalid entries, and keeps the earliest one's fault as the reason."""
        if not self.invalid_count or index < self.first_invalid:
            self.reason, self.reason_detail = pb.REASON_INVALID_ENTRY, f"entry {index + 1}: {fault}"
            self.first_invalid = index
        self.invalid_count += count

    def canonical_json(self) -> str | None:
        if self.json_text is None:
            return None
        return json.dumps(json.loads(self.json_text), sort_keys=True, separators=(",", ":"))


class Dialect:
    """How one task's entries are written."""

    def __init__(self, id_key: str, location_key: str, width: int) -> None:
        self.id_key, self.location_key, self.width = id_key, location_key, width
        self.not_numbers = (math.nan,) * width
        numbers: Any = tuple.__class_getitem__((float,) * width)
        fields: list[Any] = [("id", _Int64), ("frame", _Int64), ("location", numbers | None, None)]
        entry = msgspec.defstruct(
            "Entry", fields, bases=(Entry,), rename={"id": id_key, "location": location_key}
        )
        answer = msgspec.defstruct(
            "Answer", [("tracks", list.__class_getitem__(entry))], forbid_unknown_fields=True
        )
        # Decodes an answer that needs no coercion, as nearly all do, four times faster than `json`.
        self.plain_decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(answer)


DIALECTS = {"pt": Dialect("point", "xy", 2), "box": Dialect("box", "bbox", 4), "ref": Dialect("id", "xy", 2)}


def read_answer(prediction: Prediction, options: Options) -> Answer:
    dialect = DIALECTS[options.task]
    if not isinstance(prediction, str):
        return _read_tracks(prediction, boxes=options.task == "box")
    text = find_answer(prediction, require_tags=options.require_answer_tags, lenient=options.lenient)
    if text is None:
        where = " after the reasoning" if options.lenient else ""
        return Answer(reason=pb.REASON_NO_ANSWER, reason_detail=f"no <answer>...</answer> pair{where}")
    try:
        return Answer(dialect.plain_decoder.decode(text).tracks, text)
    except msgspec.DecodeError:
        return _read_any_json(text, dialect, lenient=options.lenient)


def _read_tracks(track_set: TrackSet, *, boxes: bool) -> Answer:
    entries = []
    for track in track_set.tracks:
        for frame in track.frames:
            location: tuple[float, ...] | None = None
            if boxes and frame.HasField("box"):
                box = frame.box
                location = tuple(map(_number, (box.x1, box.y1, box.x2, box.y2)))
            elif not boxes and frame.HasField("point"):
                location = (_number(frame.point.x), _number(frame.point.y))
            entries.append(Entry(track.id, frame.frame, location, not frame.hidden))
    return Answer(entries)


def _read_any_json(text: str, dialect: Dialect, *, lenient: bool) -> Answer:
    try:
        value = json.loads(text)
        too_deep = _depth(text) > MAX_DEPTH
    except RecursionError:
        too_deep = True
    except ValueError as error:
        # Python refuses integers of more than 4,300 digits with a plain ValueError.
        fault = error if isinstance(error, json.JSONDecodeError) else "an integer is too long"
        return Answer(reason=pb.REASON_INVALID_JSON, reason_detail=f"the answer is not JSON: {fault}")
    if too_deep:
        return Answer(
            reason=pb.REASON_INVALID_JSON, reason_detail=f"the answer nests deeper than {MAX_DEPTH}"
        )

    items = value.get("tracks") if isinstance(value, dict) else value if lenient else None
    if not isinstance(items, list):
        return Answer((), text, pb.REASON_NO_TRACKS, 'the answer is not an object with a "tracks" list')
    entries: list[Entry] = []
    answer = Answer(entries, text)
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            answer.reject(index, "not an object")
        elif (track_id := _integer(item.get(dialect.id_key))) is None:
            answer.reject(index, f'"{dialect.id_key}" is missing or not a 64-bit integer')
        elif (frame := _integer(item.get("frame"))) is None:
            answer.reject(index, '"frame" is missing or not a 64-bit integer')
        else:
            location = _location(item.get(dialect.location_key), dialect)
            entries.append(Entry(track_id, frame, location, not _says_hidden(item.get("visible"), lenient)))
    return answer


def _depth(valid_json: str) -> int:
    """Measured on the text, because a repeated key hides its earlier values from the parsed result."""
    outside_strings = "".join(valid_json.replace("\\\\", "").replace('\\"', "").split('"')[::2])
    codes = np.frombuffer(outside_strings.encode(), np.uint8)
    opens, closes = (codes == ord("[")) | (codes == ord("{")), (codes == ord("]")) | (codes == ord("}"))
    return int((opens.view(np.int8) - closes.view(np.int8)).cumsum(dtype=np.int32).max(initial=0))


def _says_hidden(visible: object, lenient: bool) -> bool:
    if not lenient:
        return visible is False
    return visible.lower() == "false" if isinstance(visible, str) else visible == 0


def _number(value: object) -> float:
    """NaN for what is not a finite number."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return math.nan
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return math.nan
    return number if math.isfinite(number) else math.nan


def _integer(value: object) -> int | None:
    if type(value) is not int:
        number = _number(value)
        if not number.is_integer():
            return None
        value = int(number)
    return value if _INT64_MIN <= value <= _INT64_MAX else None


def _location(value: object, dialect: Dialect) -> tuple[float, ...] | None:
    if isinstance(value, list) and len(value) == dialect.width:
        return tuple(map(_number, value))
    return None if value is None else dialect.not_numbers
