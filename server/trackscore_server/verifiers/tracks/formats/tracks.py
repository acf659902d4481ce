"""NeMo Gym's form: `<answer>{"tracks": [{"point": 1, "frame": 2, "xy": [x, y]}, ...]}</answer>`."""

import json
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import msgspec

from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.answers import json_values
from trackscore_server.answers.extraction import (
    NO_TAGS,
    read_leniently,
    split_answer,
    tagged_answer,
    unfence,
)
from trackscore_server.answers.json_values import Int64, LooseInteger, LooseNumber, NotJson, Refused
from trackscore_server.arrays import GRID_SIZE
from trackscore_server.verifiers.tracks.answers import Answer, Entry, MaskEntry
from trackscore_server.verifiers.tracks.formats.base import (
    AnswerFormat,
    Prompt,
    Request,
    centre_instead,
    frame_captions,
    quoted_query,
    salvage_objects,
    scale_sentence,
)
from trackscore_server.verifiers.tracks.formats.segmenter import SegmenterPrompts
from trackscore_server.verifiers.tracks.geometry import BOXES, MASKS, POINTS, PROMPTS
from trackscore_server.verifiers.tracks.layout import Layout
from trackscore_server.verifiers.tracks.masks import mask_as_json, mask_entry
from trackscore_server.verifiers.tracks.options import Task

_GRID = (
    "Positions are whole numbers from 0 to 1000, whatever the size of the picture: "
    "[0,0] is its top left corner and [1000,1000] its bottom right corner, with x first."
)
_ENDING = (
    "Put whole numbers in place of N, F and the coordinates. You may reason first. End your reply like this, "
    'with your entries, separated by commas, in place of ENTRIES: <answer>{"tracks":[ENTRIES]}</answer>'
)
_PLACES = {
    POINTS: ("[X,Y]", "any point on it"),
    BOXES: ("[X1,Y1,X2,Y2]", "the tightest box round it, with X1 < X2 and Y1 < Y2"),
}


class Tracks(AnswerFormat):
    def read(self, text: str, layout: Layout) -> Answer:
        options = layout.options
        salvage = options.salvage
        required = not salvage if options.require_answer_tags is None else options.require_answer_tags
        if options.lenient:
            read = partial(_read_loosely, layout)
            answer = read_leniently(text, read, require_tags=required, salvage=salvage)
        elif (tagged := tagged_answer(text, innermost=False)) is not None:
            answer = _read_json(tagged, layout)
        else:
            answer = None if required else _read_json(text.strip(), layout)
        return answer or Answer(reason=pb.REASON_NO_ANSWER, reason_detail=NO_TAGS)

    def write(self, entries: Sequence[Entry], layout: Layout) -> str:
        task, items = layout.task, []
        for entry in entries:
            item: dict[str, object] = {_id_key(task): entry.id, "frame": entry.frame}
            if entry.location:
                item[task.geometry.key] = layout.written(entry.location)
            if task.has_reference or not entry.visible:
                item["visible"] = entry.visible
            items.append(item)
        return f"<answer>{_compact({'tracks': items})}</answer>"

    def prompt(self, request: Request, layout: Layout) -> Prompt:
        asked = _follow(request, layout) if layout.task.has_reference else _find(request, layout)
        scale = _GRID if layout.options.answer_size == GRID_SIZE else scale_sentence(layout)
        return Prompt(frame_captions(request), f"\n{scale}\n{asked}\n{_ENDING}")


class _Masks(Tracks):
    """`{"tracks": [{"id": 1, "frame": 2, "mask": {"size": [height, width], "counts": ...}}, ...]}`"""

    geometries = (MASKS,)

    def write(self, entries: Sequence[Entry], layout: Layout) -> str:
        items = [
            {"id": entry.id, "frame": entry.frame, "mask": mask_as_json(entry.mask)}
            if isinstance(entry, MaskEntry) and entry.mask is not None and entry.visible
            else {"id": entry.id, "frame": entry.frame, "visible": entry.visible}
            for entry in entries
        ]
        # Compressed counts may hold "<", and so by chance a tag.
        return "<answer>{}</answer>".format(_compact({"tracks": items}).replace("<", "\\u003c"))

    def prompt(self, request: Request, layout: Layout) -> Prompt:
        asked = (
            f"Segment {quoted_query(request)}, as object 1." if request.query else _marked(request, layout)
        )
        form = '{"id":N,"frame":F,"mask":{"size":[HEIGHT,WIDTH],"counts":"RUNS"}}'
        return Prompt(
            frame_captions(request),
            f"\n{asked}\nFor each object N and each frame F that shows it, give its COCO RLE: {form}\n"
            'End your reply with these entries in place of ENTRIES: <answer>{"tracks":[ENTRIES]}</answer>',
        )


FORMAT = Tracks()
FORMAT.variants = {
    MASKS: _Masks(),
    PROMPTS: SegmenterPrompts("bbox", '{{"tracks": [{}]}}', nothing='{"tracks": []}', has_times=False),
}


def _id_key(task: Task) -> str:
    return "id" if task.free_ids or task.geometry is MASKS else task.geometry.noun


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


@cache
def _typed_decoder(task: Task) -> msgspec.json.Decoder[Any]:
    """Decodes an answer that needs no coercion, as nearly all do, four times faster than `json`."""
    location: Any = tuple.__class_getitem__((float,) * task.geometry.width)
    fields: list[Any] = [("id", Int64), ("frame", Int64), ("location", location | None, None)]
    names = {"id": _id_key(task), "location": task.geometry.key}
    entry = msgspec.defstruct("Entry", fields, bases=(Entry,), rename=names)
    tracks = [("tracks", list.__class_getitem__(entry))]
    return msgspec.json.Decoder(msgspec.defstruct("Answer", tracks, forbid_unknown_fields=True))


@cache
def _loose_decoder(task: Task) -> msgspec.json.Decoder[Any]:
    """Nearly as fast, for an answer with quoted numbers, keys of its own, or a bare list."""
    # A text is kept as it is, since msgspec would take "null" for null.
    location: Any = tuple.__class_getitem__((LooseNumber,) * task.geometry.width)
    fields: list[Any] = [("id", LooseInteger), ("frame", LooseInteger)]
    fields += [("location", location | str | None, None), ("visible", Any, True)]
    # A box may have to stand in for a point, so an answer that has one is refused.
    fields += [(BOXES.key, Refused, "")] * (task.geometry is POINTS)
    names = {"id": _id_key(task), "location": task.geometry.key}
    entry = msgspec.defstruct("Entry", fields, bases=(Entry,), rename=names, forbid_unknown_fields=False)
    entries: Any = list.__class_getitem__(entry)
    return msgspec.json.Decoder(msgspec.defstruct("Answer", [("tracks", entries)]) | entries, strict=False)


def _read_loosely(layout: Layout, text: str) -> Answer:
    answer = _read_json(unfence(text), layout)
    return _salvage(answer, text, layout) if layout.options.salvage and answer.unreadable else answer


def _read_json(text: str, layout: Layout) -> Answer:
    if layout.task.geometry is MASKS:
        return _read_any_json(text, layout)
    try:
        return Answer(_typed_decoder(layout.task).decode(text).tracks, text)
    except msgspec.DecodeError:
        return _read_loose_types(text, layout) or _read_any_json(text, layout)


def _read_loose_types(text: str, layout: Layout) -> Answer | None:
    value, lenient = json_values.decode_loosely(text, _loose_decoder(layout.task)), layout.options.lenient
    if (entries := value if lenient and type(value) is list else getattr(value, "tracks", None)) is None:
        return None
    for entry in entries:
        if type(entry.location) is str:
            return None
        if type(entry.visible) is not bool:
            entry.visible = not _says_hidden(entry.visible, lenient)
    return Answer(entries, text)


def _read_any_json(text: str, layout: Layout) -> Answer:
    try:
        value = json_values.load(text)
    except NotJson as error:
        return Answer(reason=pb.REASON_INVALID_JSON, reason_detail=str(error))
    items = value.get("tracks") if isinstance(value, dict) else value if layout.options.lenient else None
    if not isinstance(items, list):
        return Answer((), text, pb.REASON_NO_TRACKS, 'the answer is not an object with a "tracks" list')
    return _read_items(items, layout, text)


def _read_items(items: list[Any], layout: Layout, text: str | None = None) -> Answer:
    options, geometry, id_key = layout.options, layout.task.geometry, _id_key(layout.task)
    lenient, takes_boxes = options.lenient, options.salvage and geometry is POINTS
    entries: list[Entry] = []
    answer = Answer(entries, text)
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            answer.reject(index, "not an object")
        elif (track_id := json_values.integer(item.get(id_key))) is None:
            answer.reject(index, f'"{id_key}" is missing or not a 64-bit integer')
        elif (frame := json_values.integer(item.get("frame"))) is None:
            answer.reject(index, '"frame" is missing or not a 64-bit integer')
        elif geometry is MASKS:
            visible = not _says_hidden(item.get("visible"), lenient)
            if isinstance(entry := mask_entry(track_id, frame, item.get("mask"), visible=visible), str):
                answer.reject(index, entry)
            else:
                entries.append(entry)
        else:
            location = json_values.numbers(item.get(geometry.key), geometry.width)
            visible = not _says_hidden(item.get("visible"), lenient)
            if takes_boxes and visible and location is None:
                location = centre_instead(item.get(BOXES.key), options.answer_size, answer)
            entries.append(Entry(track_id, frame, location, visible))
    return answer


def _salvage(failed: Answer, text: str, layout: Layout) -> Answer:
    parts = split_answer(text)
    answer = _read_json(parts.json, layout)
    # Brackets in prose, such as [] or [1], are no answer.
    if not answer.unreadable and (answer.entries or parts.json.startswith("{") or parts.json == parts.core):
        return answer
    if not parts.json and "{" not in text:
        failed = Answer(reason=pb.REASON_NO_ANSWER, reason_detail="the answer has no JSON")
    return salvage_objects(
        failed,
        parts.body,
        keys=("frame", POINTS.key, BOXES.key),
        read_json=lambda text: _read_json(text, layout),
        read_items=lambda items: _read_items(items, layout),
    )


def _says_hidden(visible: object, lenient: bool) -> bool:
    if not lenient:
        return visible is False
    return visible.lower() == "false" if isinstance(visible, str) else visible == 0


def _follow(request: Request, layout: Layout) -> str:
    noun, key, last = layout.task.geometry.noun, layout.task.geometry.key, request.frames[-1]
    given = "\n".join(
        f"{noun} {id_}: {_compact(layout.written(at))}" for id_, at in request.references.items()
    )
    place, meaning = _PLACES[layout.task.geometry]
    frames = f"each frame F from 1 to {last}" if last > 1 else "frame F = 1"
    return (
        f"Each {noun} below marks one object in frame 0. Follow that object.\n{given}\n"
        f"Write exactly one entry for each {noun} N and {frames}.\n"
        f"Where the object can be seen, give {meaning}: "
        f'{{"{noun}":N,"frame":F,"{key}":{place},"visible":true}}\n'
        "Where it is hidden or out of the picture, give no position: "
        f'{{"{noun}":N,"frame":F,"visible":false}}'
    )


def _marked(request: Request, layout: Layout) -> str:
    given = "\n".join(
        f"object {id_}: {_compact(layout.written(at))}" for id_, at in request.references.items()
    )
    return f"{scale_sentence(layout)}\nEach box below is round one object, where it first appears.\n{given}"


def _find(request: Request, layout: Layout) -> str:
    place, meaning = _PLACES[layout.task.geometry]
    which, numbers, each, otherwise = (
        ("the one object", "Give it the number N = 1 in all frames.", "Write", "")
        if layout.asks_for_one
        else (
            "every object",
            "There may be one, several or none. Give each a number N of its own, and keep it in all frames.",
            "For each object, write",
            " If nothing fits, leave the list of tracks empty.",
        )
    )
    return (
        f"Find {which} that fits this description: {quoted_query(request)}\n{numbers}\n"
        f"{each} one entry for each frame F in which it can be seen, with {meaning}: "
        f'{{"id":N,"frame":F,"{layout.task.geometry.key}":{place}}}\n'
        f"Write no entry where it cannot be seen.{otherwise}"
    )
