"""Reads the JSON that a policy wrote, with the same bounds in every verifier and format."""

import json
import math
from typing import Annotated, Any

import msgspec
import numpy as np

MAX_DEPTH = 100
INT64_MIN, INT64_MAX = -(1 << 63), (1 << 63) - 1
Int64 = Annotated[int, msgspec.Meta(ge=INT64_MIN, le=INT64_MAX)]


class NotJson(Exception):
    """The message says why, as a `reason_detail`."""


def load(text: str) -> Any:
    """As Python's `json` reads it, so NaN parses and a repeated key keeps its last value."""
    try:
        value = json.loads(text)
        # Most texts have too few brackets to need measuring.
        too_deep = text.count("[") + text.count("{") > MAX_DEPTH and _depth(text) > MAX_DEPTH
    except RecursionError:
        too_deep = True
    except ValueError as error:
        # Python refuses integers of more than 4,300 digits with a plain ValueError.
        fault = error if isinstance(error, json.JSONDecodeError) else "an integer is too long"
        raise NotJson(f"the answer is not JSON: {fault}") from None
    if too_deep:
        raise NotJson(f"the answer nests deeper than {MAX_DEPTH}")
    return value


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


def _depth(valid_json: str) -> int:
    """Measured on the text, because a repeated key hides its earlier values from the parsed result."""
    outside_strings = "".join(valid_json.replace("\\\\", "").replace('\\"', "").split('"')[::2])
    codes = np.frombuffer(outside_strings.encode(), np.uint8)
    opens, closes = (codes == ord("[")) | (codes == ord("{")), (codes == ord("]")) | (codes == ord("}"))
    return int((opens.view(np.int8) - closes.view(np.int8)).cumsum(dtype=np.int32).max(initial=0))
