"""What models write when they stray from their format's JSON: bare numbers, and Python's quotes."""

import json
import re

from trackscore_server.verifiers.tracks.geometry import Location

_NUMBER = r"\s{0,40}-?[0-9]{1,20}(?:\.[0-9]{1,20})?\s{0,40}"
_CORNER = rf"[\[(]{_NUMBER},{_NUMBER}[\])]"
_GROUP = rf"(?<!not )(?<!not at )[\[(]{_NUMBER}(?:,{_NUMBER}){{1,15}}[\])]"
# By the count of numbers in a location. A box may also be written as its two corners.
_GROUPS = {2: re.compile(_GROUP), 4: re.compile(rf"{_CORNER}\s{{0,40}},\s{{0,40}}{_CORNER}|{_GROUP}")}
_ONE_NUMBER = re.compile(r"-?[0-9.]+")
_PYTHON_OBJECT = re.compile(r"[\[\s]*\{\s*'")
# The closing quotes are optional, so that no search fails and starts again.
_PYTHON_TOKEN = re.compile(
    r""""[^"\\]*(?:\\.[^"\\]*)*"?|'([^'\\]*(?:\\.[^'\\]*)*)('?)|True|False|None|[()]"""
)
_AS_JSON = {"True": "true", "False": "false", "None": "null", "(": "[", ")": "]"}


def bare_locations(text: str, width: int) -> list[Location | None]:
    """Each list of `width` numbers, and None for a list of another length. Empty if there is no such one.

    >>> bare_locations("It is at (1,2),(3,4) in the (640, 480) picture, or [5, 6, 7].", 4)
    [(1.0, 2.0, 3.0, 4.0), None]
    """
    # Numbers in JSON that is damaged or cut off are for `salvage` to find.
    if "{" in text or text.count("[") != text.count("]"):
        return []
    locations: list[Location | None] = []
    for group in _GROUPS[width].findall(text) or _GROUPS[width].findall(f"({text})"):
        numbers = tuple(map(float, _ONE_NUMBER.findall(group)))
        if len(numbers) == width or group[0] == "[":
            locations.append(numbers if len(numbers) == width else None)
    return locations if any(locations) else []


def as_json(text: str) -> str:
    """A Python literal of objects in JSON's spelling; any other text as it is.

    >>> as_json("[{'label': 'a 5\\" nail', 'at': (1, None)}]")
    '[{"label": "a 5\\\\" nail", "at": [1, null]}]'
    """
    return _PYTHON_TOKEN.sub(_json_token, text) if _PYTHON_OBJECT.match(text) else text


def _json_token(token: re.Match[str]) -> str:
    if token[2]:
        return json.dumps(token[1].replace("\\'", "'"), ensure_ascii=False)
    return _AS_JSON.get(token[0], token[0])
