"""Finds the spans that are written in JSON, in linear time. None is checked here."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from trackscore_server.answers import json_values
from trackscore_server.answers.damaged_json import STRING
from trackscore_server.answers.json_values import NotJson
from trackscore_server.answers.times import is_time, seconds
from trackscore_server.metrics.spans import Span
from trackscore_server.verifiers.temporal.prose import spans_in_prose

_OF_TIME = r"(?:[ _-]?(?:time|timestamp|sec|secs|seconds?|s|时间))?"
_START_KEY = re.compile(rf"(?:start|begin|from|开始){_OF_TIME}", re.IGNORECASE)
_END_KEY = re.compile(rf"(?:end|finish|stop|to|结束){_OF_TIME}", re.IGNORECASE)
_TIME_KEY = re.compile(
    r"(?:\w{1,20}[ _-])?(?:time|times|时间段?|(?:time[ _-]?)?(?:stamp|span|segment|interval|period|window)s?"
    r"|time[ _-]?(?:range|frame)s?|when|answer)",
    re.IGNORECASE,
)
# What can be complete in damaged JSON: an object or a list with no other inside, a `time`, and a key.
_FLAT = r'[^\[\]{}"\\]*'
_PIECE = re.compile(
    rf'([\[{{]{_FLAT}(?:{STRING}{_FLAT}){{0,64}}[\]}}])|"time"\s*:\s*({STRING})|({STRING})\s*:|{STRING}|"[\s\S]*'
)


def spans_in_json(value: Any, *, is_under_time: bool = False) -> Iterator[Span]:
    """Pairs, a start with an end, keys, and texts under a key that names a time. Other texts only describe.

    >>> list(spans_in_json({"00:05 - 00:07": "from 1 to 2", "more": [[8, 9, 0.5], {"Start": 3, "End": 4}]}))
    [(5.0, 7.0), (8.0, 9.0), (3.0, 4.0)]
    """
    if isinstance(value, list):
        if 2 <= len(value) <= 3 and all(map(is_time, value)):
            yield seconds(value[0]), seconds(value[1])
        else:
            for item in value:
                yield from spans_in_json(item, is_under_time=is_under_time)
    elif isinstance(value, dict):
        starts = [value[key] for key in value if _START_KEY.fullmatch(key)]
        if starts and (ends := [value[key] for key in value if _END_KEY.fullmatch(key)]):
            yield seconds(starts[0]), seconds(ends[0])
        for key, item in value.items():
            if not key.isidentifier():
                yield from spans_in_prose(key)
            yield from spans_in_json(item, is_under_time=key == "time" or bool(_TIME_KEY.fullmatch(key)))
    elif is_under_time and isinstance(value, str):
        yield from spans_in_prose(value)


def spans_in_damaged_json(text: str) -> Iterator[Span]:
    """Those that are complete."""
    for nested, time, key in _PIECE.findall(text):
        with suppress(NotJson):
            yield from spans_in_json(json_values.load(nested)) if nested else spans_in_prose(time or key)
