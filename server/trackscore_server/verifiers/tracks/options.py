"""The options in force for a row: its own, else the server's."""

from typing import NamedTuple

from trackscore._rows.ranges import answer_size_fault
from trackscore.v1 import tracks_pb2 as pb
from trackscore_server.verifiers.base import InvalidRow
from trackscore_server.verifiers.choices import chosen
from trackscore_server.verifiers.settings import TracksSettings
from trackscore_server.verifiers.tracks.tasks import DEFAULT_TASK, TASKS, Task


class Options(NamedTuple):
    task: Task
    answer_format: str
    answer_size: tuple[float, float]
    absence_score: float
    require_answer_tags: bool | None
    """None: nobody said, so the format decides."""
    penalize_extra_predictions: bool
    reward_rule: str
    parsing: str

    @property
    def lenient(self) -> bool:
        """Under `salvage` too, which only adds to it."""
        return self.parsing != "strict"

    @property
    def salvage(self) -> bool:
        return self.parsing == "salvage"

    @classmethod
    def of(cls, row: pb.TracksRow, defaults: TracksSettings) -> "Options":
        absence_score = row.absence_score if row.HasField("absence_score") else defaults.absence_score
        if not 0 <= absence_score <= 1:
            raise InvalidRow(f"absence_score {absence_score} is not within 0 to 1")
        size = defaults.answer_size
        if row.HasField("answer_size"):
            size = row.answer_size.width, row.answer_size.height
            if fault := answer_size_fault(*size):
                raise InvalidRow(fault)
        has_own_tags = row.HasField("require_answer_tags")
        return cls(
            task=TASKS[chosen(row, "task", DEFAULT_TASK.name)],
            answer_format=chosen(row, "answer_format", defaults.answer_format),
            answer_size=size,
            absence_score=absence_score,
            require_answer_tags=row.require_answer_tags if has_own_tags else defaults.require_answer_tags,
            penalize_extra_predictions=(
                row.penalize_extra_predictions or not row.HasField("penalize_extra_predictions")
            ),
            reward_rule=chosen(row, "reward_rule", defaults.reward_rule),
            parsing=chosen(row, "parsing", defaults.parsing),
        )
