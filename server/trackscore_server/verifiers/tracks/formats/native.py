"""What the models' own formats share: where the answer is, and how its mentions become entries."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

import msgspec

from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.verifiers.extraction import Parts, read_leniently, split_answer, why_no_answer
from trackscore_server.verifiers.json_values import Int64
from trackscore_server.verifiers.tracks.answers import Answer, Entry
from trackscore_server.verifiers.tracks.formats.base import AnswerFormat
from trackscore_server.verifiers.tracks.geometry import Location
from trackscore_server.verifiers.tracks.identities import TrackIds
from trackscore_server.verifiers.tracks.layout import Layout

_NOTHING_THERE = re.compile(
    r'(\[\s*\]|\{\s*"boxes"\s*:\s*(?:\{\s*\}|\[\s*\])\s*\})|(?i:there are none|no tracks available)'
)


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

    @abstractmethod
    def parse(self, text: str, parts: Parts, layout: Layout) -> Answer:
        """`text` is the answer, without reasoning or tags. `resolve` does the last step."""

    @abstractmethod
    def spell(self, entries: Sequence[Entry], layout: Layout) -> str:
        """The answer without tags. Every entry is located."""

    def read(self, completion: str, layout: Layout) -> Answer:
        required, salvage = bool(layout.options.require_answer_tags), layout.options.salvage
        read = partial(self._read, layout)
        answer = read_leniently(completion, read, require_tags=required, salvage=salvage)
        return answer or no_answer(why_no_answer(completion))

    def _read(self, layout: Layout, text: str) -> Answer:
        parts = split_answer(text)
        # Amid prose these may be a quotation, or a thought that was dropped, so they must stand alone.
        if nothing := _NOTHING_THERE.fullmatch(parts.core):
            return Answer(json_text=nothing[1], silence_is_absence=True)
        return self.parse(text, parts, layout)

    def write(self, entries: Sequence[Entry], layout: Layout) -> str:
        text = self.spell([entry for entry in entries if entry.visible], layout)
        return f"<answer>{text}</answer>" if layout.options.require_answer_tags else text


def no_answer(detail: str) -> Answer:
    return Answer(reason=pb.REASON_NO_ANSWER, reason_detail=detail)


def is_one_picture(entries: Sequence[Entry], layout: Layout) -> bool:
    """Whether to write these as a model does for a picture, with no times."""
    frames = {entry.frame for entry in entries}
    return layout.task.free_ids and not layout.frame_times and frames == layout.target_frames == {1}


def resolve(mentions: Sequence[Mention], layout: Layout, answer: Answer) -> Answer:
    """Gives `answer` an entry for each mention, and returns it."""
    timeline, free_ids = layout.timeline, layout.task.free_ids
    object_ids, track_ids = layout.object_ids, TrackIds()
    uses: dict[tuple[str, int], int] = {}
    entries = []
    for index, mention in enumerate(mentions):
        if (frame := mention.frame) is None:
            if mention.time is not None:
                frame = timeline[mention.time]
            elif len(layout.target_frames) <= 1:
                frame = next(iter(layout.target_frames), 1)
            else:
                answer.reject(index, "it has no time, and the row has several frames")
                continue

        if not free_ids:
            id_ = object_ids[mention.label if mention.id is None else mention.id]
        elif mention.id is not None:
            id_ = track_ids[mention.id]
        else:
            # Two ducks in one frame are two objects, where one id twice is a repeat.
            key = mention.label, frame
            uses[key] = use = uses.get(key, 0) + 1
            id_ = track_ids[mention.label if use == 1 else (mention.label, use)]
        entries.append(Entry(id_, frame, mention.location))
    # A text such as [1] locates nothing, and must not pass for the claim that every object is hidden.
    answer.entries, answer.silence_is_absence = entries, any(mention.location for mention in mentions)
    return answer
