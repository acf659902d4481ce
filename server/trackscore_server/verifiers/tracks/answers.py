"""An answer once it has been read, whatever its format: a list of entries with plain types."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1.tracks_pb2 import Mask, TrackFrame, TrackSet
from trackscore_server.answers.json_values import number
from trackscore_server.verifiers.tracks.geometry import MASKS, PROMPTS, Geometry, Location
from trackscore_server.verifiers.tracks.layout import TrackIds

if TYPE_CHECKING:
    from trackscore_server.verifiers.tracks.formats.native import Mention


class Entry(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """Says where one id is in one frame, or that it is not visible there. `Entries` checks the location."""

    id: int
    frame: int
    location: Location | None = None
    """NaN stands for what was given but is not a finite number; there are no infinities."""
    visible: bool = True


class NamedEntry(Entry, gc=False):
    """From a format in which the policy names its tracks as it likes."""

    mention: "Mention | None" = None
    """Drawings show its label and its id as they came."""


class PromptEntry(Entry, gc=False):
    """A segmenter's prompt: its location is the box. The points are in the same units, and unchecked."""

    positive: Sequence[Location] = ()
    negative: Sequence[Location] = ()


class MaskEntry(Entry, gc=False):
    """`place_masks` checks its mask, and gives it its location."""

    mask: Mask | None = None


class Answer(msgspec.Struct, gc=False):
    entries: Sequence[Entry] = ()
    json_text: str | None = None
    """The answer's text, if it was JSON."""
    reason: pb.Reason = pb.REASON_UNSPECIFIED
    reason_detail: str = ""
    invalid_count: int = 0
    first_invalid: int = 0
    silence_is_absence: bool = False
    """Whether each target without an entry counts as claimed "not visible", even where the ids are given.

    In the models' own formats that holds for every answer that was read whole, and for no other.
    """
    is_on_grid: bool = False
    """Whether its locations are on the grid already, whatever the row's `answer_size`."""
    track_ids: TrackIds | None = None
    """How its labels became ids, in a format that has labels."""

    @property
    def unreadable(self) -> bool:
        return self.reason not in (pb.REASON_UNSPECIFIED, pb.REASON_INVALID_ENTRY, pb.REASON_MENDED)

    def is_zeroed(self, *, lenient: bool) -> bool:
        """Whether its fault costs it all of its reward."""
        return self.unreadable or (bool(self.reason) and not lenient)

    def reject(self, index: int, fault: str, count: int = 1) -> None:
        """Counts invalid entries, and keeps the earliest one's fault as the reason."""
        if not self.invalid_count or index < self.first_invalid:
            self.reason, self.reason_detail = pb.REASON_INVALID_ENTRY, f"entry {index + 1}: {fault}"
            self.first_invalid = index
        self.invalid_count += count

    def mend(self, what: str) -> None:
        """Notes a repair, which clears `format_ok`. Any other fault is the better reason."""
        if not self.reason:
            self.reason, self.reason_detail = pb.REASON_MENDED, what


def structured_answer(track_set: TrackSet, geometry: Geometry) -> Answer:
    entries = [_entry(track.id, frame, geometry) for track in track_set.tracks for frame in track.frames]
    return Answer(entries, is_on_grid=True)


def _entry(id_: int, frame: TrackFrame, geometry: Geometry) -> Entry:
    if geometry is MASKS:
        return MaskEntry(
            id_, frame.frame, None, not frame.hidden, frame.mask if frame.HasField("mask") else None
        )
    location = geometry.location_in(frame)
    parts = id_, frame.frame, location and tuple(map(number, location)), not frame.hidden
    if geometry is not PROMPTS:
        return Entry(*parts)
    points = (frame.positive_points, frame.negative_points)
    return PromptEntry(*parts, *([(number(point.x), number(point.y)) for point in some] for some in points))
