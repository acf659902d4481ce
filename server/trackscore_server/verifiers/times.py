"""Times as models write them: `3.5`, `3.5s`, `3.5 seconds`, `01:32.4` or `1:01:32`."""

import math
import re
from functools import lru_cache

from trackscore_server.verifiers.json_values import number

AFTER_FIRST_DIGIT = r"[0-9]*(?::[0-9]+){0,2}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
TIME = rf"-?\.?[0-9]{AFTER_FIRST_DIGIT}"
UNIT = r"(?:\s*(?i:seconds?|secs?|s))?"
_WHOLE_TEXT = re.compile(rf"\s*({TIME}){UNIT}\s*")


def seconds_in(time: str) -> float:
    """For a text that matches `TIME`. NaN if it is not finite, or no number, as `.1.5` is not.

    >>> seconds_in("01:32.5"), seconds_in("1:00:02"), seconds_in("-3")
    (92.5, 3602.0, -3.0)
    """
    if ":" not in time:
        return number(time)
    total = 0.0
    for part in time.removeprefix("-").split(":"):
        total = total * 60 + number(part)
    return number(-total if time.startswith("-") else total)


def is_time(value: object) -> bool:
    """Whether a JSON value is written as a time, even one that is not finite."""
    return bool(_WHOLE_TEXT.fullmatch(value)) if isinstance(value, str) else type(value) in (int, float)


def seconds(value: object) -> float:
    """A JSON value as a time; NaN if it is none."""
    if not isinstance(value, str):
        return number(value)
    return _seconds_of_short_text(value) if len(value) < 32 else _seconds_of_text(value)


def _seconds_of_text(value: str) -> float:
    return seconds_in(found[1]) if (found := _WHOLE_TEXT.fullmatch(value)) else math.nan


# Rollouts repeat the same few times.
_seconds_of_short_text = lru_cache(maxsize=4096)(_seconds_of_text)


def write_seconds(time: float) -> str:
    """The shortest text that reads back as this time. It always has a decimal point, as models write it."""
    return repr(float(time))
