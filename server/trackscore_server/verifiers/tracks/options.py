"""What a tracking row asks for, and the options in force for it."""

from dataclasses import dataclass
from typing import NamedTuple

from trackscore._rows.values import answer_size_fault
from trackscore.v1 import tracks_pb2 as pb
from trackscore_server.verifiers.base import InvalidRow
from trackscore_server.verifiers.defaults import name_of, options_for
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.tracks.geometry import BOXES, MASKS, POINTS, PROMPTS, Geometry


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    """As rows and the schema's `Task` spell it."""
    geometry: Geometry
    has_reference: bool
    """Whether the prompt marks each object in frame 0, under its id. If not, a text describes the objects."""
    free_ids: bool = False
    """Whether the policy chooses its own ids, which then have to be paired with the objects."""

    @property
    def first_frame(self) -> int:
        """The number of the prompt's first picture. The targets start at 1 either way."""
        return 0 if self.has_reference else 1

    @property
    def reference_key(self) -> str:
        return f"reference_{self.geometry.key}"


TASKS = {
    task.name: task
    for task in (
        Task("pt", POINTS, has_reference=True),
        Task("box", BOXES, has_reference=True),
        Task("ref", POINTS, has_reference=False, free_ids=True),
        Task("ref_box", BOXES, has_reference=False, free_ids=True),
        Task("seg", PROMPTS, has_reference=False),
        Task("mask", MASKS, has_reference=True),
    )
}
DEFAULT_TASK = TASKS["box"]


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
    benchmark_rules: str | None = None

    @property
    def unclipped(self) -> bool:
        """Whether boxes may reach past the picture, as benchmarks let them."""
        return self.benchmark_rules is not None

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
        rules = name_of("benchmark_rules", row.benchmark_rules) if row.benchmark_rules else None
        options = cls(task, **options_for("tracks", row, settings), benchmark_rules=rules)
        if options.is_gyms_own and task.geometry in (PROMPTS, MASKS):
            raise InvalidRow(
                f"task {task.name} is not one of NeMo Gym's, whose original rewards apply: "
                "give the row original_rewards false"
            )
        if not 0 <= options.absence_score <= 1:
            raise InvalidRow(f"absence_score {options.absence_score} is not within 0 to 1")
        if fault := answer_size_fault(*options.answer_size):
            raise InvalidRow(fault)
        return options
