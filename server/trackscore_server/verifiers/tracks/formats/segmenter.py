"""A prompt for a segmenter, as OneThinker and OraRL write it. Each format has its own key for the box.

`{"time": 2.5, "boxes": [x1, y1, x2, y2], "positive_points": [[x, y]], "negative_points": [[x, y]]}`
"""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.answers import json_values, times
from trackscore_server.answers.extraction import Parts
from trackscore_server.answers.json_values import LooseInteger, LooseNumber, NotJson, Refused
from trackscore_server.verifiers.tracks.answers import Answer, Entry, PromptEntry
from trackscore_server.verifiers.tracks.formats.base import (
    Prompt,
    Request,
    frame_captions,
    quoted_query,
    salvage_objects,
    scale_sentence,
    time_captions,
)
from trackscore_server.verifiers.tracks.formats.json_list import read_mention
from trackscore_server.verifiers.tracks.formats.native import NO_TIME, NativeFormat, is_one_picture, no_answer
from trackscore_server.verifiers.tracks.geometry import PROMPTS, Geometry, Location, swapped
from trackscore_server.verifiers.tracks.layout import Layout

_BOX_KEYS = ("boxes", "bbox", "bbox_2d", "box")
# Beside our own key, those of VisionReasoner, Gemini and Seg-Zero.
_POSITIVE_KEYS = ("positive_points", "point_2d", "point", "points", "points_1", "points_2")
_NO_POINT = (math.nan, math.nan)


class _Item(msgspec.Struct, gc=False):
    """A prompt as it was written. Nearly all decode straight into this."""

    box: Any
    time: Any = None
    frame: int | None = None
    positive_points: Sequence[tuple[LooseNumber, LooseNumber]] = ()
    negative_points: Sequence[tuple[LooseNumber, LooseNumber]] = ()


class SegmenterPrompts(NativeFormat):
    """`wrapper` has `{}` where the prompts go, and `nothing` is the answer that the object is not there."""

    geometries, one_object = (PROMPTS,), True

    def __init__(
        self, key: str, wrapper: str, *, nothing: str, y_first: bool = False, has_times: bool = True
    ) -> None:
        self._key, self._wrapper, self._nothing = key, wrapper, nothing
        self.y_first, self.has_times = y_first, has_times
        self._decoder = _typed_decoder(key, has_times)

    def location_key(self, geometry: Geometry) -> str:
        return self._key

    def needs_tags(self, layout: Layout) -> bool:
        required = layout.options.require_answer_tags
        return not (self.has_times or layout.options.salvage) if required is None else required

    def parse(self, text: str, parts: Parts, layout: Layout) -> Answer:
        answer = self._read_json(parts.json, layout) if parts.json else no_answer("the answer has no JSON")
        if answer.silence_is_absence or not layout.options.salvage:
            return answer
        return salvage_objects(
            answer,
            parts.body,
            keys=(self._key, *_BOX_KEYS),
            read_json=lambda text: self._read_json(text, layout),
            read_items=lambda values: self._read_values(values, layout),
        )

    def spell(self, entries: Sequence[Entry], layout: Layout) -> str:
        items = []
        for entry in entries:
            item: dict[str, object] = {} if self.has_times else {"frame": entry.frame}
            if self.has_times and not is_one_picture(entries, layout):
                item["time"] = layout.seconds(entry.frame)
            item[self._key] = self._written(entry.location or (), layout)
            if isinstance(entry, PromptEntry):
                item["positive_points"] = [self._written(point, layout) for point in entry.positive]
                item["negative_points"] = [self._written(point, layout) for point in entry.negative]
            items.append(json.dumps(item))
        if len(items) > 1 and self._wrapper == "{}":
            return f"[{', '.join(items)}]"
        return self._wrapper.format(", ".join(items)) if items else self._nothing

    def prompt(self, request: Request, layout: Layout) -> Prompt:
        target, when, choose = quoted_query(request), "", "Give"
        if len(request.frames) > 1:
            when = '"time": T, ' if self.has_times else '"frame": F, '
            choose = f"Choose the {'time T' if self.has_times else 'frame F'} that shows most of it, and give"
        box, xy = ("Y1, X1, Y2, X2", "Y, X") if self.y_first else ("X1, Y1, X2, Y2", "X, Y")
        points = f'"positive_points": [[{xy}], ...], "negative_points": [[{xy}], ...]'
        form = self._wrapper.format(f'{{{when}"{self._key}": [{box}], {points}}}')
        tags = self.tags_sentence(layout)
        return Prompt(
            time_captions(request, layout) if self.has_times else frame_captions(request),
            f"\nWrite a prompt from which a segmenter can cut out {target}.\n{scale_sentence(layout)}\n"
            f"{choose} the tightest box round it. You may add positive points, which lie on it, and negative "
            f"points, which do not: {form}\nIf it is not there, give only {self._nothing}.{tags}",
        )

    def _written(self, place: Sequence[float], layout: Layout) -> list[float]:
        return swapped(layout.written(place)) if self.y_first else layout.written(place)

    def _read_json(self, text: str, layout: Layout) -> Answer:
        if items := self._typed_items(text):
            return self._resolve(items, layout, Answer(json_text=text))
        try:
            value = json_values.load(text)
        except NotJson as error:
            return Answer(reason=pb.REASON_INVALID_JSON, reason_detail=str(error))
        value = value.get("tracks", [value]) if isinstance(value, dict) else value
        if not isinstance(value, list):
            return Answer((), text, pb.REASON_NO_TRACKS, "the answer has no object with a box")
        if not value:
            return no_answer("an empty list counts only when it is the whole answer")
        return self._read_values(value, layout, text)

    def _typed_items(self, text: str) -> Sequence[_Item]:
        """Empty for an answer in which anything is missing or wrong."""
        typed = json_values.decode_loosely(text, self._decoder)
        items: Sequence[_Item] = (
            (typed,) if isinstance(typed, _Item) else getattr(typed, "tracks", typed or ())
        )
        for item in items:
            if item.time is not None:
                item.time = times.seconds(item.time)
                if math.isnan(item.time):
                    return ()
        return items

    def _read_values(self, values: list[Any], layout: Layout, text: str | None = None) -> Answer:
        answer, items = Answer(json_text=text), []
        if all(isinstance(value, dict) and value.get("visible") is False for value in values):
            return Answer(json_text=text, silence_is_absence=True)
        for index, (value, box) in enumerate(self._with_boxes(values)):
            if isinstance(mention := read_mention(value), str):
                answer.reject(index, mention)
                continue
            positive = [point for key in _POSITIVE_KEYS for point in _points(value.get(key))]
            negative = _points(value.get("negative_points"))
            if any(math.isnan(x + y) for x, y in (*positive, *negative)):
                # It costs what a wrong point does, and the box still counts.
                answer.reject(index, "a point is not 2 numbers", count=0)
            items.append(_Item(json_values.numbers(box, 4), mention.time, mention.frame, positive, negative))
        return self._resolve(items, layout, answer)

    def _with_boxes(self, values: list[Any]) -> Iterator[tuple[Any, Any]]:
        for value in values:
            keys = (key for key in (self._key, *_BOX_KEYS) if isinstance(value, dict) and key in value)
            box = next((value[key] for key in keys), None)
            if isinstance(box, dict) and len(box) == 1:
                # Keyed by its time, as in the other tasks of the `boxes` format.
                ((time, box),) = box.items()
                value = {"time": times.seconds(time), **value}
            yield value, box[0] if isinstance(box, list) and len(box) == 1 else box

    def _resolve(self, items: Sequence[_Item], layout: Layout, answer: Answer) -> Answer:
        entries = []
        for index, item in enumerate(items):
            if (frame := item.frame) is None:
                frame = layout.only_frame if item.time is None else layout.timeline[item.time]
            if frame is None:
                answer.reject(index, NO_TIME)
                continue
            entry = PromptEntry(0, frame, item.box, True, item.positive_points, item.negative_points)
            if self.y_first:
                entry.location = item.box and (*item.box[1::-1], *item.box[:1:-1])
                entry.positive = [point[::-1] for point in entry.positive]
                entry.negative = [point[::-1] for point in entry.negative]
            entries.append(entry)
            answer.silence_is_absence |= item.box is not None
        answer.entries = entries
        return answer


def _typed_decoder(key: str, has_times: bool) -> msgspec.json.Decoder[Any]:
    """It takes quoted numbers and skips unknown keys, but refuses those that `_read_values` must see."""
    box = tuple[LooseNumber, LooseNumber, LooseNumber, LooseNumber]
    fields: list[Any] = [("box", box), ("frame", LooseInteger, None)]
    fields += [(name, Refused, "") for name in (*_POSITIVE_KEYS[1:], "timestamp", "tracks", "visible")]
    item = msgspec.defstruct("Item", fields, bases=(_Item,), rename={"box": key})
    items: Any = list.__class_getitem__(item)
    answer = items | item if has_times else msgspec.defstruct("Tracks", [("tracks", items)])
    return msgspec.json.Decoder(answer, strict=False)


def _points(value: Any) -> list[Any]:
    """A list of points, or just one. NaN stands for what is no point."""
    if value is None:
        return []
    is_list = isinstance(value, list) and (not value or isinstance(value[0], list))
    points: list[Location | None] = [json_values.numbers(item, 2) for item in (value if is_list else [value])]
    return [point or _NO_POINT for point in points]
