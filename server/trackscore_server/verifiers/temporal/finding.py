"""Finds the spans that are written in prose or in JSON, in linear time. None is checked here."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from trackscore_server.metrics.spans import Span
from trackscore_server.verifiers import json_values
from trackscore_server.verifiers.damaged_json import STRING
from trackscore_server.verifiers.json_values import NotJson
from trackscore_server.verifiers.times import AFTER_FIRST_DIGIT, TIME, UNIT, is_time, seconds, seconds_in

# Stars are Markdown's emphasis.
_JOIN = r"[\s*]*(?:(?i:to|and)|[-\u2010-\u2015\u2212]{1,2})[\s*]*"
# It starts with a plain digit, which lets the search skip the rest of a text quickly, and then makes sure
# that this digit starts a number.
_JOINED = re.compile(rf"([0-9](?<![0-9]{{2}})(?<![0-9][.:][0-9]){AFTER_FIRST_DIGIT}){UNIT}{_JOIN}({TIME})")
_BEFORE_FIRST_DIGIT = re.compile(r"(?<![\w.-])-?\.?\Z")
_PAIR = re.compile(rf"[\[(]\s*({TIME}){UNIT}\s*,\s*({TIME}){UNIT}\s*(?:,\s*{TIME}\s*)?[\])]")
# What can be complete in damaged JSON: an object or a list with no other inside, a `time`, and a key.
_FLAT = r'[^\[\]{}"\\]*'
_PIECE = re.compile(
    rf'([\[{{]{_FLAT}(?:{STRING}{_FLAT}){{0,64}}[\]}}])|"time"\s*:\s*({STRING})|({STRING})\s*:|{STRING}|"[\s\S]*'
)


def spans_in_prose(text: str) -> list[Span]:
    """
    >>> spans_in_prose("From <t>1.0</t>s to <t>4.5</t>s, (7, 8), and 01:32.50 - 01:35.00.")
    [(1.0, 4.5), (7.0, 8.0), (92.5, 95.0)]
    """
    text = text.replace("<t>", "").replace("</t>", "")
    found = [(match.start(), match[1], match[2]) for match in _PAIR.finditer(text)] if "," in text else []
    for match in _JOINED.finditer(text):
        start = match.start()
        sign = (
            start and text[start - 1] in "-." and _BEFORE_FIRST_DIGIT.search(text, max(start - 2, 0), start)
        )
        found.append((start, sign[0] + match[1] if sign else match[1], match[2]))
    return [(seconds_in(first), seconds_in(second)) for _, first, second in sorted(found)]


def spans_in_json(value: Any, *, is_under_time: bool = False) -> Iterator[Span]:
    """Pairs, `time`, `start_time` with `end_time`, and keys. Other texts are descriptions.

    >>> list(spans_in_json({"00:05 - 00:07": "from 1 to 2", "more": [[8, 9, 0.5]]}))
    [(5.0, 7.0), (8.0, 9.0)]
    """
    if isinstance(value, list):
        if 2 <= len(value) <= 3 and all(map(is_time, value)):
            yield seconds(value[0]), seconds(value[1])
        else:
            for item in value:
                yield from spans_in_json(item, is_under_time=is_under_time)
    elif isinstance(value, dict):
        if "start_time" in value and "end_time" in value:
            yield seconds(value["start_time"]), seconds(value["end_time"])
        for key, item in value.items():
            if not key.isidentifier():
                yield from spans_in_prose(key)
            yield from spans_in_json(item, is_under_time=key == "time")
    elif is_under_time and isinstance(value, str):
        yield from spans_in_prose(value)


def spans_in_damaged_json(text: str) -> Iterator[Span]:
    """Those that are complete."""
    for nested, time, key in _PIECE.findall(text):
        with suppress(NotJson):
            yield from spans_in_json(json_values.load(nested)) if nested else spans_in_prose(time or key)
