"""The interface of an answer format, and what all formats share: salvage, and sentences for prompts."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from trackscore_server.answers import json_values
from trackscore_server.answers.json_values import json_amid_prose, recover_objects
from trackscore_server.answers.times import write_seconds
from trackscore_server.arrays import GRID_SIZE
from trackscore_server.verifiers.tracks.answers import Answer, Entry
from trackscore_server.verifiers.tracks.geometry import BOXES, POINTS, Geometry, Location
from trackscore_server.verifiers.tracks.layout import Layout

CUT_OFF, DAMAGED = "the answer is cut off", "the answer is damaged"


@dataclass(frozen=True)
class Request:
    """What a prompt is about."""

    frames: range
    """The number of each picture."""
    references: Mapping[int, Sequence[float]]
    """Where each id is in frame 0, on the grid. Empty where a text describes the objects."""
    query: str | None
    """The text that describes the objects, for the other tasks."""


class Prompt(NamedTuple):
    captions: list[str]
    """The text before each picture."""
    instruction: str
    """The text after the last one."""


class AnswerFormat(ABC):
    """One way of writing an answer. The scorer, the builder, the blind policies and the demo all use it."""

    geometries: Sequence[Geometry] = (POINTS, BOXES)
    """What it can give."""
    variants: Mapping[Geometry, "AnswerFormat"] = {}
    """The forms, under its name, that give what it cannot: a segmenter's prompt, or masks."""
    one_object = False
    """Whether it can follow only one."""
    has_times = False
    """Whether it tells frames by their times, so that a built row needs `frame_times`."""

    @abstractmethod
    def read(self, text: str, layout: Layout) -> Answer:
        """For any text that follows the reasoning, in linear time. A fault is the answer's `reason`."""

    @abstractmethod
    def write(self, entries: Sequence[Entry], layout: Layout) -> str:
        """A completion that says this, exactly as `prompt` asks for it. The locations are on the grid."""

    @abstractmethod
    def prompt(self, request: Request, layout: Layout) -> Prompt:
        """Its forms have letters where numbers go, so that a copy of one never earns a reward."""

    def giving(self, geometry: Geometry) -> "AnswerFormat | None":
        """Itself or one of its variants. None if it has no way to say that."""
        return self if geometry in self.geometries else self.variants.get(geometry)

    def location_key(self, geometry: Geometry) -> str:
        """What the format calls a location, for messages."""
        return geometry.key


def salvage_objects(
    failed: Answer,
    body: str,
    *,
    keys: Collection[str],
    read_json: Callable[[str], Answer],
    read_items: Callable[[list[Any]], Answer],
) -> Answer:
    """A second try at the `body` of an answer that was unreadable. An entry has one of the `keys`."""
    if (text := json_amid_prose(body, keys)) and not (answer := read_json(text)).unreadable:
        return answer
    objects, damaged, cut_off = recover_objects(body, keys)
    if not objects:
        return failed
    answer = read_items(objects)
    for index, count in damaged:
        answer.reject(index, "damaged", count)
    mark_incomplete(answer, cut_off=cut_off)
    return answer


def mark_incomplete(answer: Answer, *, cut_off: bool) -> None:
    # Were its silence a claim that objects are hidden, stopping early would pay.
    answer.silence_is_absence = False
    answer.mend(CUT_OFF if cut_off else DAMAGED)


def centre_instead(box: object, size: tuple[float, float], answer: Answer) -> Location | None:
    """The centre of a box that was given where a point is due. `size` is in the order of its coordinates."""
    if (corners := json_values.numbers(box, 4)) is None:
        return None
    answer.mend("a box stands for its centre")
    a1, b1, a2, b2 = (min(max(value, 0), side) for value, side in zip(corners, size * 2, strict=True))
    return ((a1 + a2) / 2, (b1 + b2) / 2) if a1 != a2 and b1 != b2 else (math.nan, math.nan)


def quoted_query(request: Request) -> str:
    return json.dumps(request.query, ensure_ascii=False)


def scale_sentence(layout: Layout) -> str:
    if (size := layout.options.answer_size) == GRID_SIZE:
        return "Coordinates are whole numbers from 0 to 1000, from the top left corner to the bottom right."
    return "Coordinates count from the top left corner, and the picture is {:g} wide and {:g} high.".format(
        *size
    )


def frame_captions(request: Request) -> list[str]:
    first, last = request.frames[0], request.frames[-1]
    opening = (
        f"The pictures are frames {first} to {last} of one video, in order."
        if last > first
        else f"The picture is frame {first} of a video."
    )
    return [f"{opening * (frame == first)}\nFrame {frame}: " for frame in request.frames]


def time_captions(request: Request, layout: Layout) -> list[str]:
    """A lone picture has no time."""
    if len(request.frames) == 1:
        return [""]
    return [f"\nAt {write_seconds(layout.seconds(frame))} s: " for frame in request.frames]
