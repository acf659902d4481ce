"""What a policy can be asked to do. Code asks a task what it is like, and never what it is called."""

from dataclasses import dataclass

from trackscore_server.verifiers.tracks.geometry import Geometry
from trackscore_server.verifiers.tracks.geometry.boxes import BOXES
from trackscore_server.verifiers.tracks.geometry.points import POINTS


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    """As rows and the schema's `Task` spell it."""
    geometry: Geometry
    has_reference: bool
    """Whether the prompt marks each object in frame 0, under its id. If not, a text describes the objects."""

    @property
    def free_ids(self) -> bool:
        """Whether the policy chooses its own ids, which then have to be paired with the objects."""
        return not self.has_reference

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
        Task("ref", POINTS, has_reference=False),
        Task("ref_box", BOXES, has_reference=False),
    )
}
DEFAULT_TASK = TASKS["box"]
