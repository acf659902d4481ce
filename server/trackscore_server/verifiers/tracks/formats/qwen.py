"""Qwen-VL's form: `[{"time": 1.5, "bbox_2d": [x1, y1, x2, y2], "label": "duck"}]`, or with `point_2d`."""

from trackscore_server.answers.times import write_seconds
from trackscore_server.verifiers.tracks.formats import wording
from trackscore_server.verifiers.tracks.formats.base import Prompt, Request
from trackscore_server.verifiers.tracks.formats.json_list import JsonList
from trackscore_server.verifiers.tracks.geometry import BOXES, POINTS
from trackscore_server.verifiers.tracks.layout import Layout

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
            asked = (
                f"Locate every object that matches {wording.quoted_query(request)}, and number them from 1."
            )
            if len(request.frames) > 1:
                asked += " Do so in each frame, and skip a frame that does not show the object."
            else:
                captions = [""]
        return Prompt(
            captions,
            f"\n{asked}\n{wording.scale(layout)}\nReport {name} coordinates in JSON format: "
            f"{self.form(request, layout)}\nIf there is nothing to locate, report [].{wording.tags(layout)}",
        )


FORMAT = Qwen({POINTS: "point_2d", BOXES: "bbox_2d"}, y_first=False)
