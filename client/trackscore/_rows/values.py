"""Reads single values as datasets hold them. Each function names the field that is mistyped."""

import json
import math
import reprlib
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from trackscore._errors import InvalidRowError

Fields = Mapping[str, Any]


def plain(value: Any) -> Any:
    """A numpy array or scalar as the Python value that it holds."""
    return value.tolist() if hasattr(value, "tolist") else value


def get(fields: Fields, key: str) -> Any:
    """A field that cannot be a real NaN; None if it is absent, null, or pandas' mark for a gap."""
    value = fields.get(key)
    if isinstance(value, float):
        return None if value != value else value
    return None if type(value).__name__ == "NAType" else value


def mistyped(name: str, wanted: str, value: Any) -> InvalidRowError:
    if value is None:
        return InvalidRowError(f"{name} is missing")
    # Python refuses to print an integer of thousands of digits.
    shown = "a huge integer" if isinstance(value, int) and value.bit_length() > 256 else reprlib.repr(value)
    return InvalidRowError(f"{name} must be {wanted}, not {shown}")


def count_fault(count: int, what: str, *, most: int) -> str | None:
    return f"the row has {count:,} {what}: the limit is {most:,}" if count > most else None


def check_count(count: int, what: str, *, most: int) -> None:
    if fault := count_fault(count, what, most=most):
        raise InvalidRowError(fault)


def as_row(row: Any) -> Fields:
    """A row given as a mapping, as JSON text or as a pandas Series."""
    if isinstance(row, str | bytes):
        try:
            row = json.loads(row.removeprefix("\ufeff") if isinstance(row, str) else row)
        except (ValueError, RecursionError) as error:
            raise InvalidRowError(f"the row is not JSON: {error}") from None
    elif hasattr(row, "dropna"):
        row = row.dropna().to_dict()
    return as_mapping(row, "the row")


def as_mapping(value: Any, name: str) -> Fields:
    if type(value) is dict or isinstance(value, Mapping):
        return value
    raise mistyped(name, "an object", value)


def as_list(value: Any, name: str, *, length: int | None = None) -> Sequence[Any]:
    items: Sequence[Any] = value if type(value) is list else plain(value)
    # Any sequence but text will do, since a trainer's configuration has list types of its own.
    is_list = type(items) is list or (isinstance(items, Sequence) and not isinstance(items, str | bytes))
    if is_list and length in (None, len(items)):
        return items
    raise mistyped(name, "a list" if length is None else f"a list of {length} numbers", value)


def as_integer(value: Any, name: str) -> int:
    number = value if type(value) is int else plain(value)
    if isinstance(number, float) and number.is_integer():
        number = int(number)
    if type(number) is int and -(1 << 63) <= number < 1 << 63:
        return number
    raise mistyped(name, "a 64-bit integer", value)


def as_number(value: Any, name: str) -> float:
    number = value if type(value) is float else plain(value)
    if isinstance(number, float | Decimal) or (type(number) is int and number.bit_length() < 1000):
        return float(number)
    raise mistyped(name, "a number", value)


def as_boolean(value: Any, name: str) -> bool:
    flag = value if type(value) is bool else plain(value)
    # pandas reads a boolean column that has gaps as floats.
    if isinstance(flag, bool | float) and flag in (0, 1):
        return bool(flag)
    raise mistyped(name, "true or false", value)


def as_text(value: Any, name: str) -> str:
    if isinstance(value, str):
        return sendable(value)
    raise mistyped(name, "a string", value)


def as_text_or_number(value: Any, name: str) -> str:
    """Empty for None. A number is written out in full: LaTeX reads 1e-07 as e minus 7."""
    if value is None or isinstance(value, str):
        return sendable(value or "")
    given = plain(value)
    if type(given) in (int, float, Decimal):
        # By way of its own text, which for a numpy float32 is shorter than that of the float it widens to.
        number = Decimal(given if type(given) is int else str(value))
        if number.is_finite():
            whole = number.to_integral_value()
            return format(whole if whole == number else number, "f") if number else "0"
    raise mistyped(name, "a string or a finite number", value)


def as_choice(value: Any, name: str, choices: Mapping[str, Any]) -> Any:
    if isinstance(value, str) and value in choices:
        return choices[value]
    raise mistyped(name, "one of " + ", ".join(choices), value)


def enum_choices(enum: Any) -> dict[str, Any]:
    """A schema enum's values by the names that rows use: `pt` for TASK_PT."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return {name.removeprefix(prefix).lower(): number for name, number in enum.items() if number}


def sendable(text: str) -> str:
    """The text with each lone surrogate, which protobuf cannot carry, replaced by U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def format_weight_fault(weight: float) -> str | None:
    return None if 0 <= weight <= 1 else f"format_weight {weight} is not within 0 to 1"


def answer_size_fault(width: float, height: float) -> str | None:
    if 0 < width < math.inf and 0 < height < math.inf:
        return None
    return f"answer_size [{width:g}, {height:g}] is not two finite numbers above 0"
