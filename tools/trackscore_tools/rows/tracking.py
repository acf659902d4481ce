"""A valid tracking row, with the parts that scoring ignores: reference places and each target's `xy`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from trackscore._rows import Encoder, InvalidRowError, values
from trackscore.v1.tracks_pb2 import TrackFrame, TracksRow
from trackscore_server.verifiers.settings import Limits, ScoringSettings
from trackscore_server.verifiers.tracks.answers import Entry
from trackscore_server.verifiers.tracks.arrays import on_grid
from trackscore_server.verifiers.tracks.formats import format_named
from trackscore_server.verifiers.tracks.layout import Layout
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.truth import Truth
from trackscore_tools.rows.metadata import video_sides
from trackscore_tools.rows.shapes import Shapes

Place = list[float]
"""A point or a box on the grid."""
Claim = tuple[int, int, Sequence[float] | None]
"""An id, a frame, and a place or None for "not visible"."""

_ENCODER = Encoder()


@dataclass(frozen=True)
class Target:
    id: int
    frame: int
    number: int
    """Its place among the row's targets, as `Truth` counts them."""
    shape: int | None
    """Its place among the visible targets, which `TrackingRow.shapes` goes by; None when it is hidden."""
    message: TrackFrame
    xy: Any
    """As the row gives it, unchecked."""

    @property
    def box(self) -> Place:
        box = self.message.box
        return [box.x1, box.y1, box.x2, box.y2]

    def __str__(self) -> str:
        return f"object {self.id}, frame {self.frame}"


class TrackingRow:
    """`message` is the encoding of `fields`, and the scorer has accepted it."""

    def __init__(self, fields: values.Fields, message: TracksRow, settings: ScoringSettings) -> None:
        self.fields, self.message, self._limits = fields, message, settings.limits
        self.options = Options.of(message, settings)
        self.task = self.options.task
        self.layout = Layout(message, self.options)
        self.answer_format = format_named(self.options.answer_format)
        self.targets: list[Target] = []
        self.visible: list[Target] = []
        self.references: dict[int, Place] = {}
        """What the prompt showed, by object id."""
        for track, given in zip(message.objects, fields["objects"], strict=True):
            reference = given.get(self.task.reference_key)
            if self.task.has_reference and (place := as_place(reference, self.task.geometry.width)):
                self.references[track.id] = place
            for frame, item in zip(track.frames, given["targets"], strict=True):
                shape = None if frame.hidden else len(self.visible)
                target = Target(track.id, frame.frame, len(self.targets), shape, frame, item.get("xy"))
                self.targets.append(target)
                if shape is not None:
                    self.visible.append(target)

    @classmethod
    def of(cls, fields: values.Fields) -> "TrackingRow":
        """For a row that is known to be valid, and leaves no option to a server's own defaults."""
        return cls(fields, _ENCODER.group(fields).tracks, UNLIMITED)

    def write(self, claims: Iterable[Claim]) -> str:
        """A completion that makes these claims, in the row's answer format."""
        entries = [Entry(id_, frame, tuple(at) if at else None, bool(at)) for id_, frame, at in claims]
        return self.answer_format.write(entries, self.layout)

    @cached_property
    def shapes(self) -> Shapes:
        """The visible targets' masks. A row of boxes has none."""
        return Shapes([target.message.mask for target in self.visible], self._limits)

    @cached_property
    def truth(self) -> Truth:
        return Truth([self.message], self.task.geometry, self._limits)

    @property
    def video_size(self) -> tuple[int, int] | None:
        """Height and width in pixels, if the row's metadata gives them."""
        sides = video_sides(self.fields)
        return sides and sides[::-1]


def as_place(value: Any, width: int) -> Place | None:
    """None for anything but `width` numbers on the grid."""
    try:
        place = [values.as_number(item, "place") for item in values.as_list(value, "place", length=width)]
    except InvalidRowError:
        return None
    return place if on_grid(np.array(place)) else None


def without_limits(settings: ScoringSettings) -> ScoringSettings:
    """For rows that a server has already accepted, under limits of its own."""
    sizes = (
        "max_objects",
        "max_frames",
        "max_targets",
        "max_detail_frames",
        "max_mask_pixels",
        "max_mask_bytes",
    )
    return msgspec.structs.replace(settings, limits=Limits(**dict.fromkeys(sizes, 1 << 32)))


UNLIMITED = without_limits(ScoringSettings())
