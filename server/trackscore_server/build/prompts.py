"""What the policy is asked.

The forms use letters where numbers go. So they fit any row, and a copy of one never earns a reward,
even in a trainer that scores the prompt along with the completion.
"""

import json
from collections.abc import Sequence

from trackscore_server.build.sampler import Sample
from trackscore_server.files.chats import Message, Picture
from trackscore_server.verifiers.tracks.answers import DIALECTS

BOXED_LETTER = "End your reply with the letter of the right option, and nothing else, inside \\boxed{}."
BOXED_ANSWER = "End your reply with the final answer, and nothing else, inside \\boxed{}."

_GRID = (
    "Positions are whole numbers from 0 to 1000, whatever the size of the picture: "
    "[0,0] is its top left corner and [1000,1000] its bottom right corner, with x first."
)
_ENDING = (
    "Put whole numbers in place of N, F and the coordinates. You may reason first. End your reply like this, "
    'with your entries, separated by commas, in place of ENTRIES: <answer>{"tracks":[ENTRIES]}</answer>'
)


def tracking_prompt(sample: Sample, pictures: Sequence[Picture]) -> list[Message]:
    first = 1 if sample.task == "ref" else 0
    last = first + len(pictures) - 1
    opening = (
        f"The pictures are frames {first} to {last} of one video, in order."
        if last > first
        else f"The picture is frame {first} of a video."
    )
    parts: list[str | Picture] = []
    for frame, picture in enumerate(pictures, first):
        parts += f"{'' if parts else opening}\nFrame {frame}: ", picture
    request = _find(sample) if sample.task == "ref" else _follow(sample, last)
    return [Message("user", [*parts, f"\n{_GRID}\n{request}\n{_ENDING}"])]


def _follow(sample: Sample, last: int) -> str:
    dialect = DIALECTS[sample.task]
    noun, key = dialect.id_key, dialect.location_key
    given = "\n".join(
        f"{noun} {item['id']}: {json.dumps(item[f'reference_{key}'], separators=(',', ':'))}"
        for item in sample.objects
    )
    place, meaning = (
        ("[X1,Y1,X2,Y2]", "the tightest box round it, with X1 < X2 and Y1 < Y2")
        if sample.task == "box"
        else ("[X,Y]", "any point on it")
    )
    frames = f"each frame F from 1 to {last}" if last > 1 else "frame F = 1"
    return (
        f"Each {noun} below marks one object in frame 0. Follow that object.\n{given}\n"
        f"Write exactly one entry for each {noun} N and {frames}.\n"
        f"Where the object can be seen, give {meaning}: "
        f'{{"{noun}":N,"frame":F,"{key}":{place},"visible":true}}\n'
        "Where it is hidden or out of the picture, give no position: "
        f'{{"{noun}":N,"frame":F,"visible":false}}'
    )


def _find(sample: Sample) -> str:
    return (
        f"Find every object that fits this description: {json.dumps(sample.query, ensure_ascii=False)}\n"
        "There may be one, several or none. Give each a number N of its own, and keep it in all frames.\n"
        "For each object, write one entry for each frame F in which it can be seen, with any point on it: "
        '{"id":N,"frame":F,"xy":[X,Y]}\n'
        "Write no entry where it cannot be seen. If nothing fits, leave the list of tracks empty."
    )
