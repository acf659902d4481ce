"""A sample as JSON, to be scored again later."""

import base64
import json
from collections.abc import Sequence
from typing import Any

from trackscore._rows import values
from trackscore._rows.plugin import ROLLOUT_COLUMNS, as_json


def stored_json(value: Any) -> str:
    """A picture that was opened from a file becomes its path, and what JSON cannot hold becomes null.

    >>> stored_json({"counts": b"0a1", "images": [b"\\xff", object()]})
    '{"counts":"0a1","images":["data:;base64,/w==",null]}'
    """
    return _ENCODER.encode(value)


def data_url(contents: bytes, media_type: str = "") -> str:
    return f"data:{media_type};base64,{base64.b64encode(contents).decode()}"


def without_rollouts(sample: values.Fields) -> values.Fields:
    return {name: value for name, value in sample.items() if name not in ROLLOUT_COLUMNS}


def _as_stored(value: Any) -> Any:
    if isinstance(value, bytes) and not value.isascii():
        return data_url(value)
    if hasattr(value, "getpixel"):
        return getattr(value, "filename", None) or None
    dimensions = getattr(value, "ndim", None)
    if dimensions is not None and dimensions > 2:
        # Pixels, which would take megabytes.
        return None
    if dimensions == 0 and getattr(value.dtype, "kind", "") == "f":
        # A float32 gold of 0.1 is scored as 0.1, and not as the 0.10000000149 that it widens to.
        return float(str(value))
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return list(value)
    try:
        return as_json(value)
    except TypeError:
        return None


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_as_stored, skipkeys=True, check_circular=False)
