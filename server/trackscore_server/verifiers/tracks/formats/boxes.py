"""One object's boxes, keyed by seconds: `{"boxes": {"9": [x1, y1, x2, y2], "10": [...]}}`.

OneThinker, EasyVideoR1 and OraRL train on this form. For a picture it is `{"boxes": [x1, y1, x2, y2]}`.
"""

import json
import math
import re
from collections.abc import Iterable, Sequence

import msgspec

from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.answers import json_values, times
from trackscore_server.answers.extraction import Parts
from trackscore_server.answers.json_values import LooseNumber, NotJson, is_unfinished, json_amid_prose
from trackscore_server.verifiers.tracks.answers import Answer, Entry
from trackscore_server.verifiers.tracks.formats.base import (
    Prompt,
    Request,
    mark_incomplete,
    quoted_query,
    scale_sentence,
    time_captions,
)
from trackscore_server.verifiers.tracks.formats.native import (
    Mention,
    NativeFormat,
    is_one_picture,
    no_answer,
    resolve,
)
from trackscore_server.verifiers.tracks.formats.segmenter import SegmenterPrompts
from trackscore_server.verifiers.tracks.geometry import BOXES, PROMPTS, Geometry, Location
from trackscore_server.verifiers.tracks.layout import Layout

_KEYS = ("boxes", "bbox", "box", "bbox_2d")
# A key that starts like a time, and what follows it up to the next key or the end of its list.
_KEYED_LIST = re.compile(r'"([-.0-9][^"]{0,40})"\s*:\s*([^"\]]*\]?)')


class _Typed(msgspec.Struct):
    """An answer in which every box is four numbers, quoted or not, as nearly all are."""

    boxes: dict[str, tuple[LooseNumber, LooseNumber, LooseNumber, LooseNumber]]


_TYPED = msgspec.json.Decoder(_Typed, strict=False)


class KeyedBoxes(NativeFormat):
    geometries, one_object = (BOXES,), True

    def location_key(self, geometry: Geometry) -> str:
        return "the box"

    def parse(self, text: str, parts: Parts, layout: Layout) -> Answer:
        answer = _read_json(parts.json, parts, layout) if parts.json else no_answer("the answer has no JSON")
        return _salvage(answer, parts, layout) if answer.unreadable and layout.options.salvage else answer

    def spell(self, entries: Sequence[Entry], layout: Layout) -> str:
        places = [layout.written(entry.location or ()) for entry in entries]
        if len(entries) == 1 and is_one_picture(entries, layout):
            return json.dumps({"boxes": places[0]})
        return json.dumps({"boxes": dict(zip((_key(e.frame, layout) for e in entries), places, strict=True))})

    def prompt(self, request: Request, layout: Layout) -> Prompt:
        form = 'its box at each time T at which it can be seen: {"boxes": {"T": [X1, Y1, X2, Y2], ...}}'
        if layout.task.has_reference:
            (box,) = request.references.values()
            asked = f"In the first frame an object is at {layout.written(box)}. Track it in the later ones."
        else:
            asked = f"Locate {quoted_query(request)}."
            form = form if len(request.frames) > 1 else 'its box: {"boxes": [X1, Y1, X2, Y2]}'
        return Prompt(
            time_captions(request, layout),
            f"\n{asked}\n{scale_sentence(layout)}\nGive {form}\n"
            f'If it cannot be seen at all, give only {{"boxes": {{}}}}.{self.tags_sentence(layout)}',
        )


FORMAT = KeyedBoxes()
FORMAT.variants = {PROMPTS: SegmenterPrompts("boxes", "{}", nothing='{"boxes": []}')}


def _key(frame: int, layout: Layout) -> str:
    return times.write_seconds(layout.seconds(frame)).removesuffix(".0")


def _read_json(text: str, parts: Parts, layout: Layout) -> Answer:
    keyed: list[tuple[str | None, Location | None]]
    if typed := json_values.decode_loosely(text, _TYPED):
        keyed = list(typed.boxes.items())
    else:
        try:
            value = json_values.load(text)
        except NotJson as error:
            return Answer(reason=pb.REASON_INVALID_JSON, reason_detail=str(error))
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        given = [value[key] for key in _KEYS if key in value] if isinstance(value, dict) else []
        boxes = given[0] if given else None
        if not isinstance(boxes, dict | list):
            return Answer((), text, pb.REASON_NO_TRACKS, 'the answer is not an object with "boxes"')
        pairs = boxes.items() if isinstance(boxes, dict) else [(None, boxes)] * bool(boxes)
        keyed = [(key, json_values.numbers(box, 4)) for key, box in pairs]
    if keyed:
        return _resolve(keyed, layout, Answer(json_text=text))
    if text == parts.core:
        return Answer(json_text=text, silence_is_absence=True)
    return no_answer('an empty "boxes" counts only when it is the whole answer')


def _resolve(keyed: Iterable[tuple[str | None, Location | None]], layout: Layout, answer: Answer) -> Answer:
    mentions = []
    for index, (key, box) in enumerate(keyed):
        time = None if key is None else times.seconds(key)
        if time is not None and math.isnan(time):
            answer.reject(index, "its key is not a time in seconds")
        else:
            mentions.append(Mention(box, time))
    return resolve(mentions, layout, answer)


def _salvage(failed: Answer, parts: Parts, layout: Layout) -> Answer:
    text = json_amid_prose(parts.body, ["boxes"])
    if text and not (answer := _read_json(text, parts, layout)).unreadable:
        return answer
    rest = parts.body.rpartition('"boxes"')[2] if '"boxes"' in parts.body else ""
    keyed: list[tuple[str | None, Location | None]] = []
    for found in _KEYED_LIST.finditer(rest):
        try:
            keyed.append((found[1], json_values.numbers(json_values.load(found[2]), 4)))
        except NotJson:
            if found.end() < len(rest) or found[2].endswith("]"):
                keyed.append((found[1], None))
    if not any(box for _, box in keyed):
        return failed
    answer = _resolve(keyed, layout, Answer())
    mark_incomplete(answer, cut_off=is_unfinished(parts.body))
    return answer
