"""What the models' own formats share: where the answer is, and how its mentions become entries."""

import json
import re
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

import msgspec

from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.answers.extraction import (
    NO_TAGS,
    Parts,
    fenced_blocks,
    read_leniently,
    unboxed,
    unfenced_parts,
)
from trackscore_server.answers.json_values import Int64
from trackscore_server.verifiers.tracks.answers import Answer, Entry, NamedEntry
from trackscore_server.verifiers.tracks.formats.base import AnswerFormat
from trackscore_server.verifiers.tracks.geometry import Location
from trackscore_server.verifiers.tracks.layout import Layout, TrackIds

_NUMBER = r"\s{0,40}-?[0-9]{1,20}(?:\.[0-9]{1,20})?\s{0,40}"
_CORNER = rf"[\[(]{_NUMBER},{_NUMBER}[\])]"
_GROUP = rf"(?<!not )(?<!not at )[\[(]{_NUMBER}(?:,{_NUMBER}){{1,15}}[\])]"
# By the count of numbers in a location. A box may also be written as its two corners.
_GROUPS = {2: re.compile(_GROUP), 4: re.compile(rf"{_CORNER}\s{{0,40}},\s{{0,40}}{_CORNER}|{_GROUP}")}
_ONE_NUMBER = re.compile(r"-?[0-9.]+")
_PYTHON_OBJECT = re.compile(r"[\[\s]*\{\s*'")
# The closing quotes are optional, so that no search fails and starts again.
_PYTHON_TOKEN = re.compile(
    r""""[^"\\]*(?:\\.[^"\\]*)*"?|'([^'\\]*(?:\\.[^'\\]*)*)('?)|True|False|None|[()]"""
)
NO_TIME = "it has no time, and the row has several frames"
_AS_JSON = {"True": "true", "False": "false", "None": "null", "(": "[", ")": "]"}


def bare_locations(text: str, width: int) -> list[Location | None]:
    """Each list of `width` numbers, and None for a list of another length. Empty if there is no such one.

    >>> bare_locations("It is at (1,2),(3,4) in the (640, 480) picture, or [5, 6, 7].", 4)
    [(1.0, 2.0, 3.0, 4.0), None]
    """
    # Numbers in JSON that is damaged or cut off are for `salvage` to find.
    if "{" in text or text.count("[") != text.count("]"):
        return []
    locations: list[Location | None] = []
    for group in _GROUPS[width].findall(text) or _GROUPS[width].findall(f"({text})"):
        numbers = tuple(map(float, _ONE_NUMBER.findall(group)))
        if len(numbers) == width or group[0] == "[":
            locations.append(numbers if len(numbers) == width else None)
    return locations if any(locations) else []


def as_json(text: str) -> str:
    """A Python literal of objects in JSON's spelling; any other text as it is.

    >>> as_json("[{'label': 'a 5\\" nail', 'at': (1, None)}]")
    '[{"label": "a 5\\\\" nail", "at": [1, null]}]'
    """
    return _PYTHON_TOKEN.sub(_json_token, text) if _PYTHON_OBJECT.match(text) else text


def _json_token(token: re.Match[str]) -> str:
    if token[2]:
        return json.dumps(token[1].replace("\\'", "'"), ensure_ascii=False)
    return _AS_JSON.get(token[0], token[0])


class Mention(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """An entry as it was written, before it has a frame and an id."""

    location: Location | None = None
    time: float | None = None
    """Finite."""
    id: Int64 | str | None = None
    label: str = ""
    frame: Int64 | None = None


class NativeFormat(AnswerFormat):
    """It names times and not frames, and has no way to say "not visible" but silence."""

    has_times = True
    y_first = False

    @abstractmethod
    def parse(self, text: str, parts: Parts, layout: Layout) -> Answer:
        """`text` is the answer, without reasoning or tags. `resolve` does the last step."""

    @abstractmethod
    def spell(self, entries: Sequence[Entry], layout: Layout) -> str:
        """The answer without tags. Every entry is located."""

    def needs_tags(self, layout: Layout) -> bool:
        return bool(layout.options.require_answer_tags)

    def tags_sentence(self, layout: Layout) -> str:
        """For the end of a prompt."""
        return " Put the answer between <answer> and </answer>." if self.needs_tags(layout) else ""

    def read(self, text: str, layout: Layout) -> Answer:
        required, salvage = self.needs_tags(layout), layout.options.salvage
        answer = read_leniently(text, partial(self._read, layout), require_tags=required, salvage=salvage)
        return answer or no_answer(NO_TAGS)

    def resolve(self, mentions: list[Mention], layout: Layout, answer: Answer) -> Answer:
        """Like this module's `resolve`, for locations that are still in the format's own order."""
        if self.y_first:
            for mention in mentions:
                if at := mention.location:
                    mention.location = (at[1], at[0]) if len(at) == 2 else (at[1], at[0], at[3], at[2])
        return resolve(mentions, layout, answer)

    def _read(self, layout: Layout, text: str) -> Answer:
        text = unboxed(text)
        blocks = fenced_blocks(text)
        if len(blocks) > 1:
            answers = [self._read_part(block.body, block, layout) for block in blocks]
            readable = [answer for answer in answers if _was_read(answer)]
            # A damaged last block may have been meant to replace the others.
            ends_damaged = answers[-1].reason == pb.REASON_INVALID_JSON and blocks[-1].body[:1] in "[{"
            if readable and not ends_damaged:
                return _added_up(readable, layout)
        return self._read_part(text, blocks[-1] if blocks else unfenced_parts(text), layout)

    def _read_part(self, text: str, parts: Parts, layout: Layout) -> Answer:
        if nothing := parts.nothing_there:
            return Answer(json_text=nothing[1], silence_is_absence=True)
        if "'" in parts.json and (respelt := as_json(parts.json)) != parts.json:
            parts = Parts(respelt, parts.is_fenced, respelt, 0)
        answer = self.parse(text, parts, layout)
        if _was_read(answer):
            return answer
        if not (locations := bare_locations(parts.body, layout.task.geometry.width)):
            return answer
        return self.resolve(
            [Mention(location) for location in locations], layout, Answer(json_text=answer.json_text)
        )

    def write(self, entries: Sequence[Entry], layout: Layout) -> str:
        text = self.spell([entry for entry in entries if entry.visible], layout)
        return f"<answer>{text}</answer>" if self.needs_tags(layout) else text


def no_answer(detail: str) -> Answer:
    return Answer(reason=pb.REASON_NO_ANSWER, reason_detail=detail)


def is_one_picture(entries: Sequence[Entry], layout: Layout) -> bool:
    """Whether to write these as a model does for a picture, with no times."""
    frames = {entry.frame for entry in entries}
    return not layout.task.has_reference and not layout.frame_times and frames == layout.target_frames == {1}


def resolve(mentions: Sequence[Mention], layout: Layout, answer: Answer) -> Answer:
    """Gives `answer` an entry for each mention, and returns it."""
    timeline, free_ids = layout.timeline, layout.task.free_ids
    object_ids, track_ids = layout.object_ids, TrackIds()
    uses: dict[tuple[str, int], int] = {}
    # With one object, there is nothing that a label could tell it from.
    labels = {
        label: " ".join(label.casefold().split()) if len(layout.ids) > 1 else ""
        for label in ({mention.label for mention in mentions} if free_ids else ())
    }
    entries = []
    for index, mention in enumerate(mentions):
        if (frame := mention.frame) is None:
            if mention.time is not None:
                frame = timeline[mention.time]
            elif (frame := layout.only_frame) is None:
                answer.reject(index, NO_TIME)
                continue

        if not free_ids:
            id_ = object_ids[mention.label if mention.id is None else mention.id]
        elif mention.id is not None:
            id_ = track_ids[mention.id]
        else:
            # Two ducks in one frame are two objects, where one id twice is a repeat.
            key = (label := labels[mention.label]), frame
            uses[key] = use = uses.get(key, 0) + 1
            id_ = track_ids[label if use == 1 else (label, use)]
        entries.append(NamedEntry(id_, frame, mention.location, True, mention))
    # A text such as [1] locates nothing, and must not pass for the claim that every object is hidden.
    answer.entries, answer.silence_is_absence = entries, any(mention.location for mention in mentions)
    answer.track_ids = track_ids
    return answer


def _was_read(answer: Answer) -> bool:
    """Whether it is whole, or `salvage` has kept a location from it."""
    return answer.silence_is_absence or any(entry.location for entry in answer.entries)


def _added_up(blocks: Sequence[Answer], layout: Layout) -> Answer:
    """One answer from several. Where two speak of one track in one frame, the later replaces the earlier."""
    total, shared_ids = Answer(silence_is_absence=True), TrackIds()
    cells: dict[tuple[int, int], list[Entry]] = {}
    for block in blocks:
        if not block.entries and len(layout.target_frames) <= 1:
            # In a video, an empty block may be about one moment. Of a picture, it takes back the others.
            cells.clear()
        identities = {id_: identity for identity, id_ in (block.track_ids or {}).items()}
        own: dict[tuple[int, int], list[Entry]] = {}
        for entry in block.entries:
            entry.id = shared_ids[identities[entry.id]] if entry.id in identities else entry.id
            own.setdefault((entry.id, entry.frame), []).append(entry)
        cells |= own
        total.silence_is_absence &= block.silence_is_absence
        total.invalid_count += block.invalid_count
        if block.reason and total.reason != pb.REASON_INVALID_ENTRY:
            total.reason, total.reason_detail = block.reason, block.reason_detail
    total.entries = [entry for cell in cells.values() for entry in cell]
    total.json_text = blocks[0].json_text if len(blocks) == 1 else None
    return total
