"""A sample as JSON: for a plug-in to read, or to be stored and scored again later."""

import base64
import datetime
import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from trackscore._errors import InvalidRowError
from trackscore._rows import values
from trackscore._rows.prompts import prompt_text
from trackscore.v1.scoring_pb2 import PluginRow

PROMPT_COLUMNS = (
    *("prompt", "prompts", "messages", "responses_create_params"),
    *("image", "images", "video", "videos", "audios"),
)
ROLLOUT_COLUMNS = frozenset({"completion", "completions", "completion_ids", "response", "environments"})
BULKY_COLUMNS = ROLLOUT_COLUMNS.union(PROMPT_COLUMNS)
"""Prompts, media and rollouts, under the names that trainers give them. They never travel whole."""


def fill_plugin(message: PluginRow, row: values.Fields, *, verifier: str, with_prompt: bool = True) -> None:
    prompt = with_prompt and prompt_text(row)
    members = [f'"prompt":{json.dumps(prompt)}'] if prompt else []
    for name in row:
        # verl keeps its own accounts in extra_info, and they differ from one rollout to the next.
        if name in BULKY_COLUMNS or name == "extra_info" or (value := values.get(row, name)) is None:
            continue
        try:
            members.append(f"{json.dumps(str(name))}:{json.dumps(value, default=as_json)}")
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidRowError(f"{name!s:.80} cannot be sent to a plug-in as JSON: {error}") from None
    message.verifier, message.fields_json = verifier, "{" + ",".join(members) + "}"


def as_json(value: Any) -> Any:
    """For the types that Arrow, pandas and pycocotools put into rows."""
    if isinstance(value, bytes):
        return value.decode("latin-1")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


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
