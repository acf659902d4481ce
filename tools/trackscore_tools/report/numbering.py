"""Which frame each of a prompt's pictures is. Truth drawn on the wrong picture is worse than none."""

import re
from collections.abc import Iterator, Mapping

from trackscore_tools.files.chats import Message, Picture
from trackscore_tools.rows.tracking import TrackingRow

_CAPTION = re.compile(r"\bframe[ _#]*(-?\d{1,18})\s*(?:\([^()]*\)\s*)?:\s*\Z", re.IGNORECASE)
_CAPTION_CHARACTERS = 80


def frame_numbers(row: TrackingRow, chat: list[Message], count: int) -> list[int] | None:
    """A number for each of `count` pictures. None if neither the prompt nor the row tells."""
    captions = list(_captions(chat))
    if captions[:1] == [None] and any(captions) and row.task.has_reference:
        # NeMo Gym's prompts have no caption on the reference frame.
        captions[0] = 0
    numbered = [number for number in captions if number is not None]
    if len(set(numbered)) == len(captions) == count:
        return numbered
    targets = row.layout.target_frames
    metadata = row.fields.get("metadata")
    in_video = metadata.get("frame_numbers") if isinstance(metadata, Mapping) else None
    for numbers in (
        sorted(row.layout.frame_times),
        list(range(row.task.first_frame, row.task.first_frame + count)),
        in_video if isinstance(in_video, list) and all(type(number) is int for number in in_video) else [],
        sorted(targets),
        [0, *sorted(targets)] if row.task.has_reference else [],
    ):
        if len(numbers) == len(set(numbers)) == count and targets <= set(numbers):
            return numbers
    return None


def _captions(chat: list[Message]) -> Iterator[int | None]:
    """For each picture, the number in the "Frame 7:" just before it."""
    before = ""
    for part in (part for message in chat for part in message.parts):
        if type(part) is Picture:
            found = _CAPTION.search(before[-_CAPTION_CHARACTERS:])
            yield int(found[1]) if found else None
        before = part if isinstance(part, str) else ""
