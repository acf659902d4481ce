"""What the policy is asked. Each answer format words its own request."""

from collections.abc import Sequence

from trackscore_server.files.chats import Message, Picture
from trackscore_server.rows.tracking import TrackingRow
from trackscore_server.verifiers.tracks.formats.base import Request

BOXED_LETTER = "End your reply with the letter of the right option, and nothing else, inside \\boxed{}."
BOXED_ANSWER = "End your reply with the final answer, and nothing else, inside \\boxed{}."


def tracking_prompt(row: TrackingRow, query: str | None, pictures: Sequence[Picture]) -> list[Message]:
    frames = range(row.task.first_frame, row.task.first_frame + len(pictures))
    captions, instruction = row.answer_format.prompt(Request(frames, row.references, query), row.layout)
    parts: list[str | Picture] = []
    for caption, picture in zip(captions, pictures, strict=True):
        parts += caption, picture
    return [Message("user", [*parts, instruction])]
