"""The options in force for a row: its own, else the server's."""

from typing import NamedTuple

from trackscore._rows.tracks import CHOICES
from trackscore.v1 import tracks_pb2 as pb
from trackscore_server.verifiers.base import InvalidRow
from trackscore_server.verifiers.settings import TracksSettings

_NAMES = {field: {number: name for name, number in choices.items()} for field, choices in CHOICES.items()}


class Options(NamedTuple):
    task: str
    """`pt`, `box` or `ref`."""
    absence_score: float
    require_answer_tags: bool
    penalize_extra_predictions: bool
    reward_rule: str
    lenient: bool

    @classmethod
    def of(cls, row: pb.TracksRow, defaults: TracksSettings) -> "Options":
        absence_score = row.absence_score if row.HasField("absence_score") else defaults.absence_score
        if not 0 <= absence_score <= 1:
            raise InvalidRow(f"absence_score {absence_score} is not within 0 to 1")
        return cls(
            task=_choice(row, "task", "box"),
            absence_score=absence_score,
            require_answer_tags=row.require_answer_tags or not row.HasField("require_answer_tags"),
            penalize_extra_predictions=(
                row.penalize_extra_predictions or not row.HasField("penalize_extra_predictions")
            ),
            reward_rule=_choice(row, "reward_rule", defaults.reward_rule),
            lenient=_choice(row, "parsing", defaults.parsing) == "lenient",
        )


def _choice(row: pb.TracksRow, field: str, default: str) -> str:
    """An enum field as rows spell it: TASK_PT is `pt`."""
    number = getattr(row, field)
    if not number:
        return default
    if number not in _NAMES[field]:
        raise InvalidRow(f"{field} {number} is unknown to this server")
    return _NAMES[field][number]
