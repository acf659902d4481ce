"""The schema's enum fields, under the names that rows and settings use."""

from typing import Any

from trackscore._rows.tracks import CHOICES
from trackscore_server.verifiers.base import InvalidRow


def chosen(row: Any, field: str, default: str) -> str:
    """TASK_PT is `pt`. Raises `InvalidRow`."""
    if not (number := getattr(row, field)):
        return default
    for name, known in CHOICES[field].items():
        if known == number:
            return name
    raise InvalidRow(f"{field} {number} is unknown to this server; upgrade it")
