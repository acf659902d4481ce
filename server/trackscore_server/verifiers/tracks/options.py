"""The options in force for a tracking row, checked."""

from typing import NamedTuple

from trackscore._rows.ranges import answer_size_fault
from trackscore.v1 import tracks_pb2 as pb
from trackscore_server.verifiers.base import InvalidRow
from trackscore_server.verifiers.defaults import name_of, options_for
from trackscore_server.verifiers.settings import ScoringSettings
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
    original_rewards: bool

    @property
    def lenient(self) -> bool:
        """Under `salvage` too, which only adds to it."""
        return self.parsing != "strict"

    @property
    def salvage(self) -> bool:
        return self.parsing == "salvage"

    @property
    def is_gyms_own(self) -> bool:
        """Whether NeMo Gym's faults are wanted. The models' own formats have no original."""
        return self.original_rewards and self.answer_format == "tracks"

    @property
    def forgives_references(self) -> bool:
        """Whether an answer may repeat the prompt's marks at no cost."""
        return self.task.has_reference and self.lenient and not self.is_gyms_own

    @classmethod
    def of(cls, row: pb.TracksRow, settings: ScoringSettings) -> "Options":
        """Raises `InvalidRow`."""
        task = TASKS[name_of("task", row.task)] if row.task else DEFAULT_TASK
        options = cls(task, **options_for("tracks", row, settings))
        if not 0 <= options.absence_score <= 1:
            raise InvalidRow(f"absence_score {options.absence_score} is not within 0 to 1")
        if fault := answer_size_fault(*options.answer_size):
            raise InvalidRow(fault)
        return options
