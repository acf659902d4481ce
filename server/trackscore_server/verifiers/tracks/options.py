"""The options in force for a row: its own, else the server's."""

from typing import NamedTuple

from trackscore.v1 import tracks_pb2 as pb
from trackscore_server.verifiers.base import InvalidRow
from trackscore_server.verifiers.choices import chosen
from trackscore_server.verifiers.settings import TracksSettings
from trackscore_server.verifiers.tracks.tasks import DEFAULT_TASK, TASKS, Task


class Options(NamedTuple):
    task: Task
    answer_format: str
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
            task=TASKS[chosen(row, "task", DEFAULT_TASK.name)],
            answer_format=chosen(row, "answer_format", defaults.answer_format),
            absence_score=absence_score,
            require_answer_tags=row.require_answer_tags or not row.HasField("require_answer_tags"),
            penalize_extra_predictions=(
                row.penalize_extra_predictions or not row.HasField("penalize_extra_predictions")
            ),
            reward_rule=chosen(row, "reward_rule", defaults.reward_rule),
            lenient=chosen(row, "parsing", defaults.parsing) == "lenient",
        )
