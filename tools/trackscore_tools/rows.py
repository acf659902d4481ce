"""What the tools read from any row, and their way to what its verifier offers."""

import math
from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec

from trackscore._rows import values
from trackscore._rows.stored import data_url
from trackscore_server.scoring.registry import row_class
from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_server.verifiers.rows import ValidRow, metadata_of
from trackscore_server.verifiers.settings import Limits, ScoringSettings
from trackscore_server.verifiers.tracks.row import TrackingRow
from trackscore_server.verifiers.tracks.segmentation import row_for
from trackscore_tools.files.records import LABELS

UNKNOWN = "unknown"
"""In place of the verifier of a row that could not be routed."""
IMPORTED_FROM = "imported_from"
"""The field in which `import` names the results that a line's answer was picked from."""
RUN = ", run "
"""Between that name and a number, in the `policies` of results with several runs."""
_SIZE_LIMITS = ("objects", "frames", "targets", "detail_frames", "mask_pixels", "mask_bytes")


def without_limits(settings: ScoringSettings) -> ScoringSettings:
    """For rows that a server has already accepted, under limits of its own."""
    return msgspec.structs.replace(settings, limits=Limits(**{f"max_{x}": 1 << 32 for x in _SIZE_LIMITS}))


@cache
def unlimited_scorer() -> InProcessScorer:
    return InProcessScorer(without_limits(ScoringSettings()))


def valid_row(fields: values.Fields) -> ValidRow:
    """For a row that is known to be valid, and leaves no option to a server's own defaults."""
    return unlimited_scorer().row(fields, check=False)


def tracking_row(fields: values.Fields) -> TrackingRow:
    """The same, for a caller that has made the row itself."""
    return row_for(fields, unlimited_scorer().encoder.group(fields), unlimited_scorer())


def kind_of(fields: values.Fields, verifier: str) -> str:
    """The heading that a row is counted under: its verifier and any task, as in `tracks/pt` or `mcqa`."""
    task = row_class(verifier).task_of(fields)
    return f"{verifier}/{task}" if task else verifier


def video_id(fields: values.Fields) -> str | None:
    video = values.get(metadata_of(fields), "video_id")
    return None if video in (None, "") else str(video)


def look_up(fields: Any, name: str) -> Any:
    """A dot leads into an object, unless a field has it in its name."""
    if not isinstance(fields, Mapping):
        return None
    outer, dot, inner = name.partition(".")
    return look_up(fields.get(outer), inner) if dot and name not in fields else fields.get(name)


def ids_of(fields: values.Fields) -> dict[str, str]:
    """Every field that may identify the row, the best name first."""
    ids: dict[str, str] = {}
    labels = {name: fields.get(name) for name in LABELS}
    for table in (labels, fields, fields.get("metadata"), fields.get("extra_info")):
        for name, value in table.items() if isinstance(table, Mapping) else ():
            is_id = name in (*LABELS, "id", "index", "qid", "vid") or str(name).endswith(("_id", "_index"))
            if is_id and type(value) in (str, int) and value != "":
                ids.setdefault(name, str(value))
    return ids


def is_imported(row: values.Fields) -> bool:
    """Whether the answer is only that part of a tracker's results which a sampled row asks about.

    The field outlasts the answer, so it counts only while the line's policies are still those results.
    """
    is_picked = IMPORTED_FROM in row and values.get(row, "benchmark_rules") is None
    policies = row.get("policies")
    return (
        is_picked
        and isinstance(policies, list)
        and {str(p).partition(RUN)[0] for p in policies} == {str(row[IMPORTED_FROM])}
    )


def plain_json(value: Any) -> Any:
    """A row's value as JSON can hold it, since Parquet also has bytes, dates, decimals and NaN.

    Bytes that are not text, such as a picture's, become a data URL.

    >>> plain_json({"gap": float("nan"), "counts": b"0a1", "images": [b"\\xff"]})
    {'gap': None, 'counts': '0a1', 'images': ['data:application/octet-stream;base64,/w==']}
    """
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(name): plain_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return data_url(value, "application/octet-stream")
    return str(value)
