"""What the tools read from any row, and their way to what its verifier offers."""

from collections.abc import Mapping
from functools import cache

import msgspec

from trackscore._rows import values
from trackscore_server.scoring.in_process import InProcessScorer
from trackscore_server.scoring.registry import row_class
from trackscore_server.verifiers.rows import ValidRow, metadata_of
from trackscore_server.verifiers.settings import Limits, ScoringSettings
from trackscore_server.verifiers.tracks.row import TrackingRow
from trackscore_tools.files.records import LABELS

UNKNOWN = "unknown"
"""In place of the verifier of a row that could not be routed."""
IMPORTED_FROM = "imported_from"
"""The field in which `import` names the results that a line's answer was picked from."""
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
    return TrackingRow(fields, unlimited_scorer().encoder.group(fields), unlimited_scorer())


def kind_of(fields: values.Fields, verifier: str) -> str:
    """The heading that a row is counted under: its verifier and any task, as in `tracks/pt` or `mcqa`."""
    task = row_class(verifier).task_of(fields)
    return f"{verifier}/{task}" if task else verifier


def video_id(fields: values.Fields) -> str | None:
    video = values.get(metadata_of(fields), "video_id")
    return None if video in (None, "") else str(video)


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
    """The field outlasts the answer, so it counts only while the line's one policy is still those results."""
    return IMPORTED_FROM in row and row.get("policies") == [row[IMPORTED_FROM]]
