"""Gemini's form, with y first: `[{"time": 1.5, "box_2d": [y1, x1, y2, x2], "label": "duck"}]`, or `point`."""

from trackscore_server.verifiers.tracks.formats.base import (
    Prompt,
    Request,
    quoted_query,
    scale_sentence,
    time_captions,
)
from trackscore_server.verifiers.tracks.formats.json_list import JsonList
from trackscore_server.verifiers.tracks.formats.segmenter import SegmenterPrompts
from trackscore_server.verifiers.tracks.geometry import BOXES, POINTS, PROMPTS
from trackscore_server.verifiers.tracks.layout import Layout

_VERBS = {POINTS: "Point to", BOXES: "Detect the 2D bounding box of"}


class Gemini(JsonList):
    def prompt(self, request: Request, layout: Layout) -> Prompt:
        verb = _VERBS[layout.task.geometry]
        if layout.task.has_reference:
            asked = (
                f"In the first frame these objects are at:\n{self.references(request, layout)}\n"
                f"{verb} each of them in every later frame that shows it."
            )
        else:
            where = ", in every frame that shows it" if len(request.frames) > 1 else ""
            which, numbers = (
                ("the one", "it the number N = 1")
                if layout.asks_for_one
                else ("each", "each a number N of its own")
            )
            asked = f"{verb} {which} object that matches {quoted_query(request)}{where}. Give {numbers}."
        return Prompt(
            time_captions(request, layout),
            f"\n{asked}\n{scale_sentence(layout)} Write y before x.\nAnswer with a JSON list: "
            f"{self.form(request, layout)}\nAnswer [] if there is nothing to show."
            f"{self.tags_sentence(layout)}",
        )


FORMAT = Gemini({POINTS: "point", BOXES: "box_2d"}, y_first=True)
FORMAT.variants = {PROMPTS: SegmenterPrompts("box_2d", "[{}]", nothing="[]", y_first=True)}
