"""What the readers of results share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from trackscore._rows import values
from trackscore_tools.datasets.annotations import ObjectTrack, Size

Run = list[ObjectTrack]
"""What one run of a tracker gave, the surest track first, with the places of the row's pictures as frames."""


class NoResults(Exception):
    """The tracker wrote nothing for a video. The message says where that belongs."""


@dataclass(frozen=True)
class Wanted:
    """What a built row asks of the results."""

    metadata: values.Fields
    size: Size
    rules: str | None
    """Its benchmark's, if it is a whole sequence. Boxes are then wanted as they stand, and not clipped."""
    has_reference: bool
    """Whether the tracker was given the first frame."""

    @property
    def video(self) -> str:
        return values.as_text(self.metadata.get("video_id"), "metadata.video_id")

    def integers(self, key: str) -> list[int]:
        return [
            values.as_integer(item, key) for item in values.as_list(self.metadata.get(key), f"metadata.{key}")
        ]


class Results(ABC):
    keeps_ids = False
    """Whether its tracks have the names of the true objects. If not, they are matched by place."""
    most_runs = 1
    """That any one video has."""

    @abstractmethod
    def runs(self, wanted: Wanted) -> list[Run]:
        """Raises `NoResults`, `CorruptFile`, or `InvalidRowError` for a row that `build` did not make."""
