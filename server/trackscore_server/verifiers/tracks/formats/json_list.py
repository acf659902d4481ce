"""What `qwen` and `gemini` share: a JSON list with an object for each point or box."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import msgspec

from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.answers import json_values, times
from trackscore_server.answers.extraction import Parts
from trackscore_server.answers.json_values import LooseNumber, NotJson, Refused
from trackscore_server.verifiers.tracks.answers import Answer, Entry
from trackscore_server.verifiers.tracks.formats.base import Request, centre_instead, salvage_objects
from trackscore_server.verifiers.tracks.formats.native import (
    Mention,
    NativeFormat,
    bare_locations,
    is_one_picture,
    no_answer,
)
from trackscore_server.verifiers.tracks.geometry import BOXES, POINTS, Geometry, Location, swapped
from trackscore_server.verifiers.tracks.layout import Layout

_LETTERS = {POINTS: ("X", "Y"), BOXES: ("X1", "Y1", "X2", "Y2")}
_OTHER_KEYS = {POINTS: ("position",), BOXES: ("bbox", "box", "position", "bounding_box", "bounding_box_2d")}


class JsonList(NativeFormat):
    def __init__(self, keys: Mapping[Geometry, str], *, y_first: bool) -> None:
        self.keys, self.y_first = keys, y_first

    def location_key(self, geometry: Geometry) -> str:
        return self.keys[geometry]

    def parse(self, text: str, parts: Parts, layout: Layout) -> Answer:
        answer = self._read_json(parts.json, layout) if parts.json else no_answer("the answer has no JSON")
        # JSON that parses and locates nothing may still have its entries deeper down, under a key.
        if answer.silence_is_absence or not layout.options.salvage:
            return answer
        return salvage_objects(
            answer,
            parts.body,
            keys=(*self.keys.values(), "time", "timestamp", "frame", *_OTHER_KEYS[layout.task.geometry]),
            read_json=lambda text: self._read_json(text, layout, must_locate=True),
            read_items=lambda items: self._read_items(items, layout),
        )

    def spell(self, entries: Sequence[Entry], layout: Layout) -> str:
        untimed = is_one_picture(entries, layout)
        items = (
            self._item(
                None if untimed else times.write_seconds(layout.seconds(entry.frame)),
                layout.written(entry.location or ()),
                entry.id,
                layout,
            )
            for entry in entries
        )
        return f"[{', '.join(items)}]"

    def form(self, request: Request, layout: Layout) -> str:
        """The answer with letters in place of its numbers."""
        time = "T" if len(request.frames) > 1 else None
        return f"[{self._item(time, _LETTERS[layout.task.geometry], 'N', layout)}, ...]"

    def references(self, request: Request, layout: Layout) -> str:
        places = {id_: self._list(layout.written(place)) for id_, place in request.references.items()}
        return "\n".join(f"object {id_}: {place}" for id_, place in places.items())

    def _item(self, time: str | None, place: Sequence[object], id_: object, layout: Layout) -> str:
        when = "" if time is None else f'"time": {time}, '
        return f'{{{when}"{self.keys[layout.task.geometry]}": {self._list(place)}, "label": "object {id_}"}}'

    def _list(self, place: Sequence[object]) -> str:
        return f"[{', '.join(map(str, swapped(place) if self.y_first else place))}]"

    def _read_json(self, text: str, layout: Layout, *, must_locate: bool = False) -> Answer:
        geometry = layout.task.geometry
        try:
            mentions = _typed_decoder(self.keys[geometry], geometry.width).decode(text)
        except msgspec.DecodeError:
            mentions = _loosely_typed(text, self.keys[geometry], geometry.width)
        if mentions is None:
            try:
                value = json_values.load(text)
            except NotJson as error:
                return Answer(reason=pb.REASON_INVALID_JSON, reason_detail=str(error))
            if not isinstance(value, list | dict):
                return Answer((), text, pb.REASON_NO_TRACKS, "the answer is neither a list nor an object")
            answer = self._read_items(value if isinstance(value, list) else [value], layout, text)
        elif not mentions:
            return no_answer("[] counts only when it is the whole answer")
        else:
            answer = self.resolve(mentions, layout, Answer(json_text=text))
        return no_answer("it locates nothing") if must_locate and not answer.silence_is_absence else answer

    def _read_items(self, items: list[Any], layout: Layout, text: str | None = None) -> Answer:
        geometry, options = layout.task.geometry, layout.options
        size = options.answer_size[::-1] if self.y_first else options.answer_size
        answer, mentions = Answer(json_text=text), []
        # Asked for reasoning and then an answer, some models make each a key.
        finals = [(item, _under_answer_key(item, geometry)) for item in items if isinstance(item, dict)]
        items = [{self.keys[geometry]: list(at), **item} for item, at in finals if at] or items
        for index, item in enumerate(items):
            if isinstance(mention := read_mention(item), str):
                answer.reject(index, mention)
                continue
            mention.location = json_values.numbers(self._location_in(item, geometry), geometry.width)
            if mention.location is None and options.salvage and geometry is POINTS:
                mention.location = centre_instead(self._location_in(item, BOXES), size, answer)
            mentions.append(mention)
        return self.resolve(mentions, layout, answer)

    def _location_in(self, item: dict[str, Any], geometry: Geometry) -> Any:
        if (own := item.get(self.keys[geometry])) is not None:
            return own[0] if isinstance(own, list) and len(own) == 1 else own
        keys = (self.keys[geometry], *_OTHER_KEYS[geometry])
        return next((v for key, v in item.items() if isinstance(v, list) and key.lower() in keys), None)


@cache
def _typed_decoder(key: str, width: int) -> msgspec.json.Decoder[Any]:
    """For an answer that needs no coercion, as nearly all do."""
    location: Any = tuple.__class_getitem__((float,) * width)
    item = msgspec.defstruct(
        "Item", [("location", location | None, None)], bases=(Mention,), rename={"location": key}
    )
    return msgspec.json.Decoder(list.__class_getitem__(item))


@cache
def _loose_decoder(key: str, width: int) -> msgspec.json.Decoder[Any]:
    """For one with quoted numbers or keys of its own. It refuses the keys that `_read_items` must see."""
    fields: list[Any] = [("location", tuple.__class_getitem__((LooseNumber,) * width) | None, None)]
    fields += [(name, Any, None) for name in ("time", "id", "frame")]
    fields += [("answer", Refused, ""), ("timestamp", Refused, "")]
    item = msgspec.defstruct(
        "Item", fields, bases=(Mention,), rename={"location": key}, forbid_unknown_fields=False
    )
    return msgspec.json.Decoder(list.__class_getitem__(item), strict=False)


def _loosely_typed(text: str, key: str, width: int) -> list[Mention] | None:
    """None for an answer in which anything is missing or wrong."""
    mentions = json_values.decode_loosely(text, _loose_decoder(key, width))
    for mention in mentions or ():
        if mention.location is None or _check_values(mention):
            return None
    return mentions


def _under_answer_key(item: dict[str, Any], geometry: Geometry) -> Location | None:
    locations = bare_locations(str(item["answer"]), geometry.width) if "answer" in item else []
    return locations[0] if len(locations) == 1 else None


def read_mention(item: object) -> Mention | str:
    """All but its location; or its fault, in words."""
    if not isinstance(item, dict):
        return "not an object"
    time, label = item.get("time", item.get("timestamp")), _as_text(item.get("label")) or ""
    mention = Mention(time=time, id=item.get("id"), label=label, frame=item.get("frame"))
    return _check_values(mention) or mention


def _check_values(mention: Mention) -> str | None:
    """Turns its id, frame and time from any JSON values into their types. Gives its fault, in words."""
    if mention.id is not None:
        mention.id = _as_text(mention.id)
    if mention.frame is not None:
        mention.frame, mention.time = json_values.integer(mention.frame), None
        return '"frame" is not a 64-bit integer' if mention.frame is None else None
    if mention.time is not None:
        mention.time = times.seconds(mention.time)
        return '"time" is not a time in seconds' if math.isnan(mention.time) else None
    return None


def _as_text(identity: object) -> str | None:
    if identity is None or isinstance(identity, str):
        return identity
    return json.dumps(int(identity) if isinstance(identity, float) and identity.is_integer() else identity)
