"""The heading that a row is counted under."""

from trackscore._rows import values
from trackscore_server.verifiers.tracks.options import DEFAULT_TASK, TASKS

UNKNOWN = "unknown"


def kind_of(row: values.Fields, verifier: str) -> str:
    """The verifier, and for tracking rows the task: `tracks/pt`, `mcqa`."""
    task = values.get(row, "task") or DEFAULT_TASK.name
    return f"tracks/{task}" if verifier == "tracks" and isinstance(task, str) and task in TASKS else verifier
