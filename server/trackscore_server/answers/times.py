"""Times as models write them: `3.5`, `3.5s`, `2 minutes`, `1 min 30 s`, `01:32.4` or `1:01:32`."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from trackscore_server.answers.json_values import number

# The seconds in each unit, and its spellings.
_UNITS = {
    0.001: "milliseconds?|msecs?|ms|毫秒",
    1.0: "seconds?|secs?|s|秒钟?",
    60.0: "minutes?|mins?|m|分钟?",
    3600.0: "hours?|hrs?|h|小时",
}
# A unit's group has its number in `_SIZES`. "2-minute" has a hyphen, and "1s-2s" a dash that is none.
_UNIT = re.compile(
    r"(?:\s{0,9}\(?|-)(?i:" + "|".join(f"((?:{names})(?![a-z]))" for names in _UNITS.values()) + ")"
)
_SIZES = dict(enumerate(_UNITS, 1))
# Subtitles have a comma before the milliseconds.
_DIGITS = r"[0-9]{2}:[0-9]{2}:[0-9]{2},[0-9]{3}(?![0-9])|[0-9]+(?::[0-9]+){0,2}(?:\.[0-9]+)?"
_NUMBER = re.compile(rf"(?:(?<![\w.])\.)?(?:{_DIGITS})(?:[eE][-+]?[0-9]+)?")
_SMALLER_PART = re.compile(r"( ?|,? and |, )([0-9]{1,3}(?:\.[0-9]{1,9})?)(?![0-9:])")


class Time(NamedTuple):
    """A time in a text."""

    start: int
    end: int
    amount: float
    """In seconds if it has a unit. NaN if it is not finite, or no number, as `.1.5` is not."""
    unit: float | None
    """The seconds in its largest unit; 1 for a clock time, and None for a bare number."""

    def seconds(self, unit: float | None = None) -> float:
        """`unit` is for a bare number."""
        return self.amount if self.unit or not unit else number(self.amount * unit)


def times_in(text: str) -> Iterator[Time]:
    """Every number, without any sign.

    >>> [time.seconds() for time in times_in("01:32.5, then 1 minute and 30 seconds to 2m, or 7")]
    [92.5, 90.0, 120.0, 7.0]
    """
    place = 0
    while found := _NUMBER.search(text, place):
        unit, place = unit_at(text, found.end())
        if ":" in found[0]:
            amount, unit = _clock_seconds(found[0]), 1.0
        else:
            amount = float(found[0]) * (unit or 1) if found[0].count(".") < 2 else math.nan
            if unit and unit > 1:
                more, place = _smaller_parts(text, place, unit)
                amount += more
        yield Time(found.start(), place, amount if amount < math.inf else math.nan, unit)


def unit_at(text: str, place: int) -> tuple[float | None, int]:
    """The seconds in the unit that is written there, if any, and where that ends."""
    found = _UNIT.match(text, place)
    return (_SIZES[found.lastindex or 0], found.end()) if found else (None, place)


def _smaller_parts(text: str, place: int, unit: float) -> tuple[float, int]:
    """The seconds in what follows "1 hour" in "1 hour 2 minutes 30", and where that ends."""
    total = 0.0
    while unit > 1 and (part := _SMALLER_PART.match(text, place)):
        smaller, end = unit_at(text, part.end())
        if smaller is None and part[1] in ("", " "):
            smaller = unit / 60
        # "Between 1 minute and 90 seconds" is two times.
        if smaller is None or smaller >= unit or float(part[2]) * smaller >= unit:
            break
        total, place, unit = total + float(part[2]) * smaller, end, smaller
    return total, place


def _clock_seconds(clock: str) -> float:
    total = 0.0
    for part in clock.replace(",", ".").split(":"):
        total = total * 60 + number(part)
    return total


def is_time(value: object) -> bool:
    """Whether a JSON value is written as a time, even one that is not finite."""
    return _whole_time(value) is not None if isinstance(value, str) else type(value) in (int, float)


def seconds(value: object) -> float:
    """A JSON value as a time; NaN if it is none."""
    if not isinstance(value, str):
        return number(value)
    time = _whole_short_time(value) if len(value) < 32 else _whole_time(value)
    return math.nan if time is None else time


def _whole_time(value: str) -> float | None:
    text = value.strip().removeprefix("<").removesuffix(">")
    time = next(times_in(text), None)
    if time is None or text[: time.start] not in ("", "-") or time.end < len(text):
        return None
    return -time.amount if time.start else time.amount


# Rollouts repeat the same few times.
_whole_short_time = lru_cache(maxsize=4096)(_whole_time)


def write_seconds(time: float) -> str:
    """The shortest text that reads back as this time. It always has a decimal point, as models write it."""
    return repr(float(time))
