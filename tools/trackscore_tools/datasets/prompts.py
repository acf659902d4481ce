"""What the policy is asked. Each answer format words its own request, and a user may wrap or replace that."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from trackscore_server.answers.times import write_seconds
from trackscore_server.verifiers.temporal.answers import ask_when
from trackscore_server.verifiers.tracks.formats.base import Request
from trackscore_server.verifiers.tracks.row import TrackingRow
from trackscore_tools.files.chats import Message, Picture, VideoFile

BOXED_LETTER = "End your reply with the letter of the right option, and nothing else, inside \\boxed{}."
BOXED_ANSWER = "End your reply with the final answer, and nothing else, inside \\boxed{}."
# Only these names, so that a user's example of JSON needs no escaping.
_PLACEHOLDER = re.compile(r"\{(instruction|query|references)\}")


class UnfitTemplate(Exception):
    """The user's prompt would leave the policy guessing what is asked."""


@dataclass(frozen=True)
class Prompter:
    template: str | None = None
    """The user's text for what follows the pictures."""

    def tracking(self, row: TrackingRow, query: str | None, pictures: Sequence[Picture]) -> list[Message]:
        frames = range(row.task.first_frame, row.task.first_frame + len(pictures))
        captions, instruction = row.answer_format.prompt(Request(frames, row.references, query), row.layout)
        references = "\n".join(
            f"{id_}: {json.dumps(row.layout.written(at))}" for id_, at in row.references.items()
        )
        facts = {"references": references} if row.task.has_reference else {"query": query or ""}
        return _chat(captions, pictures, self._fill(instruction, facts))

    def tube_in_video(self, row: TrackingRow, query: str, video: VideoFile) -> list[Message]:
        # Any two frames get the wording for a video, and their captions are not used.
        _, instruction = row.answer_format.prompt(Request(range(2), {}, query), row.layout)
        frames = "\nCount each whole second of the video as a frame: frame 9 is at 9 seconds."
        return _chat([""], [video], self._fill(frames + instruction, {"query": query}))

    def temporal(
        self, query: str, duration: float | None, pictures: Sequence[Picture], seconds: Sequence[float]
    ) -> list[Message]:
        """`seconds` has the time of each picture, and is empty for a video file."""
        captions = [f"<{write_seconds(time)} seconds>" for time in seconds] or [""]
        length = f"The video is {write_seconds(duration)} seconds long. " if duration else ""
        return _chat(captions, pictures, self._fill(f"\n{length}{ask_when(query)}", {"query": query}))

    def _fill(self, instruction: str, facts: dict[str, str]) -> str:
        if self.template is None:
            return instruction
        known = {"instruction": instruction.strip(), **facts}
        if known.keys().isdisjoint(_PLACEHOLDER.findall(self.template)):
            raise UnfitTemplate(f"these rows need {' or '.join(f'{{{name}}}' for name in known)} in it")
        return "\n" + _PLACEHOLDER.sub(lambda found: known.get(found[1], ""), self.template)


def _chat(captions: Sequence[str], pictures: Sequence[Picture], instruction: str) -> list[Message]:
    parts: list[str | Picture] = []
    for caption, picture in zip(captions, pictures, strict=True):
        parts += (caption, picture) if caption else (picture,)
    return [Message("user", [*parts, instruction])]
