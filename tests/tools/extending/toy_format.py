"""An answer format in one module: a line `ID FRAME X Y` for each entry."""

import re

from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.verifiers.tracks.answers import Answer, Entry
from trackscore_server.verifiers.tracks.formats.base import AnswerFormat, Prompt


class Lines(AnswerFormat):
    def read(self, completion, layout):
        line = r"^(\d{1,9}) (\d{1,9})((?: \d{1,4}){%d})$" % layout.task.geometry.width  # noqa: UP031
        found = re.findall(line, completion, re.M)
        if not found:
            return Answer(reason=pb.REASON_NO_ANSWER, reason_detail="no line of numbers")
        return Answer(
            [Entry(int(id_), int(frame), tuple(map(float, at.split()))) for id_, frame, at in found]
        )

    def write(self, entries, layout):
        lines = (
            [entry.id, entry.frame, *layout.written(entry.location)] for entry in entries if entry.visible
        )
        return "\n".join(" ".join(map(str, line)) for line in lines)

    def prompt(self, request, layout):
        return Prompt(
            [f"{frame}: " for frame in request.frames], f"Follow {request.references}: ID FRAME X Y"
        )


FORMAT = Lines()
