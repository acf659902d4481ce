"""A plug-in's row as the generic message."""

import datetime
import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from trackscore._errors import InvalidRowError
from trackscore._rows import values
from trackscore.v1.scoring_pb2 import PluginRow

PROMPT_COLUMNS = (
    *("prompt", "prompts", "messages", "responses_create_params"),
    *("image", "images", "video", "videos", "audios"),
)
ROLLOUT_COLUMNS = frozenset({"completion", "completions", "completion_ids", "response", "environments"})
BULKY_COLUMNS = ROLLOUT_COLUMNS.union(PROMPT_COLUMNS)
"""Prompts, media and rollouts, under the names that trainers give them. No verifier sees these."""


def fill_plugin(message: PluginRow, row: values.Fields, *, verifier: str) -> None:
    members = []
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
