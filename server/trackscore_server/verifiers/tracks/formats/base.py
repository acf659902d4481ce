"""The interface of an answer format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trackscore_server.verifiers.tracks.answers import Answer, Entry
from trackscore_server.verifiers.tracks.geometry import Geometry
from trackscore_server.verifiers.tracks.geometry.boxes import BOXES
from trackscore_server.verifiers.tracks.geometry.points import POINTS
from trackscore_server.verifiers.tracks.layout import Layout


@dataclass(frozen=True)
class Request:
    """What a prompt is about."""

    frames: range
    """The number of each picture."""
    references: Mapping[int, Sequence[float]]
    """Where each id is in frame 0, on the grid. Empty for a task without references."""
    query: str | None
    """The text that describes the objects, for the other tasks."""


class Prompt(NamedTuple):
    captions: list[str]
    """The text before each picture."""
    instruction: str
    """The text after the last one."""


class AnswerFormat(ABC):
    """One way of writing an answer. The scorer, the builder, the blind policies and the demo all use it."""

    geometries: Sequence[Geometry] = (POINTS, BOXES)
    """What it can give."""
    one_object = False
    """Whether it can follow only one."""
    has_times = False
    """Whether it tells frames by their times, so that a built row needs `frame_times`."""

    @abstractmethod
    def read(self, text: str, layout: Layout) -> Answer:
        """For any text that follows the reasoning, in linear time. A fault is the answer's `reason`."""

    @abstractmethod
    def write(self, entries: Sequence[Entry], layout: Layout) -> str:
        """A completion that says this, exactly as `prompt` asks for it. The locations are on the grid."""

    @abstractmethod
    def prompt(self, request: Request, layout: Layout) -> Prompt:
        """Its forms have letters where numbers go, so that a copy of one never earns a reward."""

    def location_key(self, geometry: Geometry) -> str:
        """What the format calls a location, for messages."""
        return geometry.key
