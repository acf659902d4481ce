"""Reads the JSON that a policy wrote, and what is complete in JSON that was cut off or damaged.

The bounds are the same in every verifier and format, and the time is linear in the text.
"""

import json
import math
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
import numpy as np

MAX_DEPTH = 100
INT64_MIN, INT64_MAX = -(1 << 63), (1 << 63) - 1
Int64 = Annotated[int, msgspec.Meta(ge=INT64_MIN, le=INT64_MAX)]
# For `decode_loosely`. Past these bounds, `integer` and `number` read a quoted number otherwise than msgspec.
LooseInteger = Annotated[int, msgspec.Meta(ge=-(1 << 53), le=1 << 53)]
LooseNumber = Annotated[float, msgspec.Meta(ge=-1e308, le=1e308)]
Refused = Annotated[str, msgspec.Meta(pattern="(?!)")]
"""For a key that must not be skipped: no value fits. With `None` as the type, the text "null" would."""
Typed = TypeVar("Typed")

_PLAIN = r'[^{}"\\]*'
STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
# An object with objects up to two deep inside it. A search from any brace stops at the third that stays
# open, so no part of a text is read more than a few times.
_OBJECT = rf"\{{{_PLAIN}(?:{STRING}{_PLAIN})*\}}"
for _ in range(2):
    _OBJECT = rf"\{{{_PLAIN}(?:(?:{STRING}|{_OBJECT}){_PLAIN})*\}}"
_WHOLE_OBJECT = re.compile(_OBJECT)
_OBJECT_START = re.compile(r'\{\s*"')
_VALUE_START = re.compile(r'\[\s*\{|\{\s*"')
# The search keeps some memory for each string that it passes.
_LONGEST_OBJECT = 1 << 18
_DECODER = json.JSONDecoder()
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
# Python's `json` refuses it.
_LONG_INTEGER = b"0" * 4301
# As signed bytes, an opening bracket is 1 and a closing one -1.
_BRACKETS_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NO_BRACKET_OR_QUOTE = bytes(range(256)).translate(None, b'[{]}"')


class NotJson(Exception):
    """The message says why, as a `reason_detail`."""


def load(text: str) -> Any:
    """As Python's `json` reads it, so NaN parses and a repeated key keeps its last value."""
    try:
        value = json.loads(text)
        too_deep = _is_too_deep(text)
    except RecursionError:
        too_deep = True
    except ValueError as error:
        # Python refuses integers of more than 4,300 digits with a plain ValueError.
        fault = error if isinstance(error, json.JSONDecodeError) else "an integer is too long"
        raise NotJson(f"the answer is not JSON: {fault}") from None
    if too_deep:
        raise NotJson(f"the answer nests deeper than {MAX_DEPTH}")
    return value


def decode_loosely(text: str, decoder: msgspec.json.Decoder[Typed]) -> Typed | None:
    """For a decoder that skips unknown keys. None unless it takes the text, and `load` would too."""
    try:
        value = decoder.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    # What it skips, it does not measure.
    is_refused = _is_too_deep(text) or _LONG_INTEGER in text.encode().translate(_DIGITS_AS_ZEROS)
    return None if is_refused else value


def number(value: object) -> float:
    """NaN for what is not a finite number."""
    if isinstance(value, bool) or not isinstance(value, (int, float, str)):
        return math.nan
    try:
        result = float(value)
    except (ValueError, OverflowError):
        return math.nan
    return result if math.isfinite(result) else math.nan


def integer(value: object) -> int | None:
    if type(value) is not int:
        whole = number(value)
        if not whole.is_integer():
            return None
        value = int(whole)
    return value if INT64_MIN <= value <= INT64_MAX else None


def numbers(value: object, count: int) -> tuple[float, ...] | None:
    """None for null, and NaNs for anything else that is not a list of `count` items."""
    if isinstance(value, list) and len(value) == count:
        return tuple(map(number, value))
    return None if value is None else (math.nan,) * count


def _is_too_deep(valid_json: str) -> bool:
    # Most texts have too few brackets to need measuring.
    return valid_json.count("[") + valid_json.count("{") > MAX_DEPTH and _depth(valid_json) > MAX_DEPTH


def _depth(valid_json: str) -> int:
    """Measured on the text, because a repeated key hides its earlier values from the parsed result."""
    unescaped = valid_json.replace("\\\\", "").replace('\\"', "").encode(errors="replace")
    marks = unescaped.translate(_BRACKETS_AS_STEPS, _NO_BRACKET_OR_QUOTE)
    # Few strings hold a bracket, so dropping the others first leaves little to split.
    outside_strings = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return int(np.frombuffer(outside_strings, np.int8).cumsum(dtype=np.int32).max(initial=0))


class Recovered(NamedTuple):
    objects: list[dict[str, Any]]
    damaged: list[tuple[int, int]]
    """For each damaged stretch: how many complete objects came before it, and how many it held."""
    cut_off: bool
    """Whether the text ends inside an object or a list."""


def json_amid_prose(text: str, keys: Collection[str]) -> str | None:
    """The text's one JSON value, if only prose lies round it. Such prose may have brackets, but no `keys`."""
    if start := _VALUE_START.search(text):
        with suppress(ValueError, RecursionError):
            _, end = _DECODER.raw_decode(text, start.start())
            if not _count(text[: start.start()], keys) and not _count(text[end:], keys):
                return text[start.start() : end]
    return None


def recover_objects(text: str, keys: Collection[str]) -> Recovered:
    """The complete objects that have one of the `keys`. A last one that was cut off is not damaged.

    >>> recover_objects('[{"x": 1}, {"x": oops}, { {"x": 3}, {"x": 4', ["x"])
    Recovered(objects=[{'x': 1}, {'x': 3}], damaged=[(1, 1)], cut_off=True)
    """
    objects: list[dict[str, Any]] = []
    damaged: list[tuple[int, int]] = []
    kept_until = place = 0
    while start := _OBJECT_START.search(text, place):
        place = start.end()
        if whole := _WHOLE_OBJECT.match(text, start.start(), start.start() + _LONGEST_OBJECT):
            with suppress(NotJson):
                value = load(whole[0])
                if any(key in value for key in keys):
                    if count := _count(text[kept_until : start.start()], keys):
                        damaged.append((len(objects), count))
                    objects.append(value)
                    kept_until = place = whole.end()

    rest = text[kept_until:]
    if (unclosed := _unclosed_brace(rest)) is not None:
        rest = rest[:unclosed]
    if count := _count(rest, keys):
        damaged.append((len(objects), count))
    return Recovered(objects, damaged, is_unfinished(text))


def is_unfinished(text: str) -> bool:
    return text.count("[") > text.count("]") or text.rfind("{") > text.rfind("}")


def _unclosed_brace(text: str) -> int | None:
    """Where the innermost object that is never closed starts."""
    closed = 0
    for back, character in enumerate(reversed(text[-_LONGEST_OBJECT:]), 1):
        if character == "{" and not closed:
            return len(text) - back
        closed += (character == "}") - (character == "{")
    return None


def _count(text: str, keys: Collection[str]) -> int:
    """How many objects a stretch of text was meant to hold, going by its commonest key."""
    if ":" not in text:
        return 0
    return max(len(re.findall(rf"""["'{{]{key}["']?\s*:""", text)) for key in keys)
