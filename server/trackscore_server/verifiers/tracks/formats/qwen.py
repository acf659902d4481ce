"""Qwen-VL's form: `[{"time": 1.5, "bbox_2d": [x1, y1, x2, y2], "label": "duck"}]`, or with `point_2d`."""

import math

from trackscore_server.answers.times import write_seconds
from trackscore_server.verifiers.rows import Sides
from trackscore_server.verifiers.tracks.formats.base import (
    Prompt,
    Request,
    quoted_query,
    scale_sentence,
)
from trackscore_server.verifiers.tracks.formats.json_list import JsonList
from trackscore_server.verifiers.tracks.formats.segmenter import SegmenterPrompts
from trackscore_server.verifiers.tracks.geometry import BOXES, POINTS, PROMPTS
from trackscore_server.verifiers.tracks.layout import Layout

QWEN_CELL_PIXELS = 28
"""The side of the square that becomes one token."""
QWEN_LEAST_PIXELS = 4 * QWEN_CELL_PIXELS**2
QWEN_MOST_PIXELS = {"qwen-vl-utils": 12_845_056, "transformers": 1_003_520, "video": 602_112}
"""The default `max_pixels` of each way in which a picture reaches the model."""
_NAMES = {POINTS: "point", BOXES: "bounding box"}


class Qwen(JsonList):
    def prompt(self, request: Request, layout: Layout) -> Prompt:
        # The marker that Qwen3-VL's own processor puts before the frames of a video.
        captions = [f"<{write_seconds(layout.seconds(frame))} seconds>" for frame in request.frames]
        name = _NAMES[layout.task.geometry]
        if layout.task.has_reference:
            asked = (
                f"Each {name} below locates one object in the first frame.\n"
                f"{self.references(request, layout)}\n"
                "Locate these objects in each later frame, and skip a frame that does not show the object."
            )
        else:
            which, numbers = ("the one", "it 1") if layout.asks_for_one else ("every", "them from 1")
            asked = f"Locate {which} object that matches {quoted_query(request)}, and number {numbers}."
            if len(request.frames) > 1:
                asked += " Do so in each frame, and skip a frame that does not show the object."
            else:
                captions = [""]
        return Prompt(
            captions,
            f"\n{asked}\n{scale_sentence(layout)}\nReport {name} coordinates in JSON format: "
            f"{self.form(request, layout)}\nIf there is nothing to locate, report []."
            f"{self.tags_sentence(layout)}",
        )


FORMAT = Qwen({POINTS: "point_2d", BOXES: "bbox_2d"}, y_first=False)
FORMAT.variants = {PROMPTS: SegmenterPrompts("bbox_2d", "[{}]", nothing="[]")}


def qwen_resize(sides: Sides, most_pixels: int, least_pixels: int = QWEN_LEAST_PIXELS) -> Sides:
    """The size at which Qwen2.5-VL sees a picture, and in whose pixels it answers.

    >>> qwen_resize((640, 480), 12_845_056), qwen_resize((1920, 1080), 1_003_520)
    ((644, 476), (1316, 728))
    """
    exact = [side / QWEN_CELL_PIXELS for side in sides]
    cells = [max(round(count), 1) for count in exact]
    area, own_area = math.prod(cells) * QWEN_CELL_PIXELS**2, math.prod(sides)
    if area > most_pixels:
        shrink = math.sqrt(own_area / most_pixels)
        cells = [max(math.floor(side / shrink / QWEN_CELL_PIXELS), 1) for side in sides]
    elif area < least_pixels:
        growth = math.sqrt(least_pixels / own_area)
        cells = [math.ceil(side * growth / QWEN_CELL_PIXELS) for side in sides]
    return cells[0] * QWEN_CELL_PIXELS, cells[1] * QWEN_CELL_PIXELS
