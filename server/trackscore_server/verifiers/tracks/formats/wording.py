"""Sentences that the formats' prompts share."""

import json

from trackscore_server.answers.times import write_seconds
from trackscore_server.verifiers.tracks.arrays import GRID_SIZE
from trackscore_server.verifiers.tracks.formats.base import Request
from trackscore_server.verifiers.tracks.layout import Layout


def quoted_query(request: Request) -> str:
    return json.dumps(request.query, ensure_ascii=False)


def scale(layout: Layout) -> str:
    if (size := layout.options.answer_size) == GRID_SIZE:
        return "Coordinates are whole numbers from 0 to 1000, from the top left corner to the bottom right."
    return "Coordinates count from the top left corner, and the picture is {:g} wide and {:g} high.".format(
        *size
    )


def tags(layout: Layout) -> str:
    """For the formats that need no tags unless the row says so."""
    return " Put the answer between <answer> and </answer>." if layout.options.require_answer_tags else ""


def time_captions(request: Request, layout: Layout) -> list[str]:
    """A lone picture has no time."""
    if len(request.frames) == 1:
        return [""]
    return [f"\nAt {write_seconds(layout.seconds(frame))} s: " for frame in request.frames]
