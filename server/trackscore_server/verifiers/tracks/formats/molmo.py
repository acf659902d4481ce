"""Molmo2's form: `<tracks coords="0.0 1 200 100 2 200 800;0.5 1 210 095">ducks</tracks>`, or in `<points>`.

Each group is a time in seconds, and then an id, an x and a y for each point. Shown separate pictures, the
model writes a picture's number, from 1, in place of the time. In `<points>` its ids only count the points.
"""

import math
import re
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from trackscore_server.answers import json_values, times
from trackscore_server.answers.extraction import Parts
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
from trackscore_server.verifiers.tracks.geometry import POINTS, Geometry, Location
from trackscore_server.verifiers.tracks.layout import Layout

_TAG = re.compile(r'<(tracks|points)(?=\s)[^<]*?(?<=\s)coords="([^"<>]*)(.?)')
# 18 digits always fit 64 bits. Longer ids could be chosen to collide in the tables that are keyed by them.
_SAFE_DIGITS = 18
_NOTHING = "No tracks available."


class Molmo(NativeFormat):
    geometries = (POINTS,)

    def location_key(self, geometry: Geometry) -> str:
        return "the point"

    def parse(self, text: str, parts: Parts, layout: Layout) -> Answer:
        answer, mentions = Answer(), list[Mention]()
        damaged = cut_off = False
        pictures = _pictures(layout)
        for name, coords, after in _TAG.findall(text):
            if after != '"':
                if not layout.options.salvage:
                    return no_answer("the tag's coords are never closed")
                damaged, cut_off = True, not after
            # Checkpoints differ in what they put between groups.
            groups = coords.replace("\t", ";").replace(":", ";").replace(",", ";").split(";")
            if not after:
                groups[-1] = _complete_part(groups[-1])
            is_numbered = _numbers_pictures(name, groups, len(pictures), layout)
            start, frames = len(mentions), pictures if is_numbered else {}
            for group in groups:
                _read_group(group.split(), frames, mentions, answer)
            if name == "points":
                _link_counted_points(mentions[start:])
        if not mentions and not answer.invalid_count:
            return no_answer("the answer has no <tracks> or <points> tag with a point in its coords")
        resolve(mentions, layout, answer)
        if damaged:
            mark_incomplete(answer, cut_off=cut_off)
        return answer

    def spell(self, entries: Sequence[Entry], layout: Layout) -> str:
        if not entries:
            return _NOTHING
        # In a picture the time's place has the picture's number.
        name, when = (
            ("points", "{:.0f}".format)
            if is_one_picture(entries, layout)
            else ("tracks", times.write_seconds)
        )
        in_order = sorted(entries, key=lambda entry: (layout.seconds(entry.frame), entry.id))
        groups = (
            " ".join([when(layout.seconds(frame)), *(_point(e.id, e.location or (), layout) for e in points)])
            for frame, points in groupby(in_order, attrgetter("frame"))
        )
        return f'<{name} coords="{";".join(groups)}">objects</{name}>'

    def prompt(self, request: Request, layout: Layout) -> Prompt:
        form = '<tracks coords="T N X Y N X Y;T N X Y">objects</tracks>'
        meaning = "each time T, then the number N and a point of each object that can be seen at that time"
        if layout.task.has_reference:
            points = " ".join(_point(id_, place, layout) for id_, place in request.references.items())
            given = f'<points coords="{times.write_seconds(layout.seconds(0))} {points}">objects</points>'
            asked = f"Track the objects at {given} through the later frames, keeping their numbers."
        elif len(request.frames) > 1:
            asked = f"Track {quoted_query(request)}."
        else:
            asked = f"Point to {quoted_query(request)}."
            form, meaning = (
                '<points coords="1 N X Y N X Y">objects</points>',
                "a number N and a point for each",
            )
        return Prompt(
            time_captions(request, layout),
            f"\n{asked}\n{scale_sentence(layout)}\nGive {meaning}: {form}\n"
            f"If there are none, say only: {_NOTHING}{self.tags_sentence(layout)}",
        )


FORMAT = Molmo()


def _point(id_: int, place: Sequence[float], layout: Layout) -> str:
    return " ".join([str(id_), *(f"{value:03}" for value in layout.written(place))])


def _complete_part(group: str) -> str:
    """Of the group in which the text ends. Its last number may lack digits, unless a space follows."""
    words = group.split()
    whole = len(words) - (not group[-1:].isspace())
    points = (whole - 1) // 3
    return " ".join(words[: 1 + 3 * points]) if points > 0 else ""


def _pictures(layout: Layout) -> dict[float, int]:
    """Each picture's frame, by its number. Without `frame_times`, a number is read as the frame's own."""
    frames = sorted(layout.frame_times, key=layout.frame_times.__getitem__)
    if frames and layout.task.has_reference and frames[0] in layout.target_frames:
        # The reference is the first picture, though a row need not give its time.
        frames.insert(0, max(frames[0] - 1, json_values.INT64_MIN))
    return dict(enumerate(frames, 1))


def _numbers_pictures(tag: str, groups: list[str], count: int, layout: Layout) -> bool:
    """Whether each group starts with the number of one of `count` pictures, and not with a time.

    Molmo2 writes every time with a decimal point. Other models may not, so in `<tracks>` whole numbers
    stay times if each is the time of a frame.
    """
    numbers = set()
    for word in (word for group in groups for word in group.split(maxsplit=1)[:1]):
        if not (word.isdecimal() and 1 <= float(word) <= count):
            return False
        numbers.add(float(word))
    return tag == "points" or not all(layout.timeline[number] in layout.frame_times for number in numbers)


def _link_counted_points(mentions: list[Mention]) -> None:
    """Ids that run on from group to group follow no object, so the n-th point of each group is track n."""
    if all(mention.id == count for count, mention in enumerate(mentions, 1)):
        for _, group in groupby(mentions, attrgetter("time")):
            for id_, mention in enumerate(group, 1):
                mention.id = id_


def _read_group(words: list[str], frames: dict[float, int], mentions: list[Mention], answer: Answer) -> None:
    if not words:
        return
    count, left_over = divmod(len(words) - 1, 3)
    try:
        time = float(words[0])
    except ValueError:
        time = times.seconds(words[0])
    if not math.isfinite(time):
        answer.reject(len(mentions), "its group does not start with a time", max(count, 1))
        return
    frame = frames.get(time)
    for at in range(1, 3 * count, 3):
        word = words[at]
        # Models that are prompted into this form write ids as 1.0.
        id_ = int(word) if word.isdecimal() and len(word) <= _SAFE_DIGITS else json_values.integer(word)
        if id_ is None:
            answer.reject(len(mentions), "its id is not a whole number of 64 bits")
            continue
        try:
            point: Location | None = float(words[at + 1]), float(words[at + 2])
        except ValueError:
            point = json_values.numbers(words[at + 1 : at + 3], 2)
        mentions.append(Mention(point, time, id_, "", frame))
    if left_over:
        answer.reject(len(mentions), "it is not an id, an x and a y")
