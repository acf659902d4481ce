"""What `salvage` parsing does for the formats whose entries are JSON objects."""

import math
from collections.abc import Callable, Collection
from typing import Any

from trackscore_server.answers import json_values
from trackscore_server.answers.damaged_json import json_amid_prose, recover_objects
from trackscore_server.verifiers.tracks.answers import Answer
from trackscore_server.verifiers.tracks.geometry import Location

CUT_OFF, DAMAGED = "the answer is cut off", "the answer is damaged"


def salvage_objects(
    failed: Answer,
    body: str,
    *,
    keys: Collection[str],
    read_json: Callable[[str], Answer],
    read_items: Callable[[list[Any]], Answer],
) -> Answer:
    """A second try at the `body` of an answer that was unreadable. An entry has one of the `keys`."""
    if (text := json_amid_prose(body, keys)) and not (answer := read_json(text)).unreadable:
        return answer
    objects, damaged, cut_off = recover_objects(body, keys)
    if not objects:
        return failed
    answer = read_items(objects)
    for index, count in damaged:
        answer.reject(index, "damaged", count)
    mark_incomplete(answer, cut_off=cut_off)
    return answer


def mark_incomplete(answer: Answer, *, cut_off: bool) -> None:
    # Were its silence a claim that objects are hidden, stopping early would pay.
    answer.silence_is_absence = False
    answer.mend(CUT_OFF if cut_off else DAMAGED)


def centre_instead(box: object, size: tuple[float, float], answer: Answer) -> Location | None:
    """The centre of a box that was given where a point is due. `size` is in the order of its coordinates."""
    if (corners := json_values.numbers(box, 4)) is None:
        return None
    answer.mend("a box stands for its centre")
    a1, b1, a2, b2 = (min(max(value, 0), side) for value, side in zip(corners, size * 2, strict=True))
    return ((a1 + a2) / 2, (b1 + b2) / 2) if a1 != a2 and b1 != b2 else (math.nan, math.nan)
