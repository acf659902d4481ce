"""The forms that every dataset is read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.verifiers.tracks.shapes import Box

Size = tuple[int, int]
"""Height and width in pixels."""
NO_SIZE = (1000, 1000)
"""With this, a pixel is one unit of the grid."""


@dataclass(frozen=True)
class Detection:
    """One object in one frame."""

    box: Box
    """In the video's pixels, within the picture and not empty. For a whole sequence, as it stands."""
    mask: Mask | None = None
    """Valid, not empty, and of the video's size."""


@dataclass
class ObjectTrack:
    """One object. Frames are counted by their place in `Video.frames`; it is hidden in those not listed."""

    name: str
    detections: dict[int, Detection] = field(default_factory=dict)
    unknown: set[int] = field(default_factory=set)
    """Frames for which the source says neither where the object is nor that it is hidden."""
    covered: set[int] = field(default_factory=set)
    """Frames in which it has a box although something else covers all of it, as in MOTChallenge."""


@dataclass(frozen=True)
class Phrase:
    text: str
    tracks: Sequence[ObjectTrack]
    """Every object that the text describes. There may be none."""
    category: str | None = None
    """What the source's files call the text."""


class IgnoredBox(NamedTuple):
    """A true box that a benchmark does not count."""

    place: int
    """Of its frame."""
    box: Box
    is_distractor: bool
    """Whether a prediction on it is passed over too."""


@dataclass
class Video:
    """A video whose objects are annotated frame by frame."""

    name: str
    size: Size
    frames: Sequence[int]
    """The source's numbers for the annotated frames, in order."""
    pictures: Sequence[Path]
    """Where each annotated frame's picture is, or would be."""
    annotations_per_second: float
    tracks: Sequence[ObjectTrack]
    phrases: Sequence[Phrase] = ()
    movie: Path | None = None
    """The video file that its pictures are extracted from. It may be missing."""
    original: str | None = None
    """The video that this is a copy or a part of. All that share it go to one side of the split."""
    source_id: str | None = None
    """Its id in the source's files, where trackers' results go by that and not by its name."""
    source_indices: Sequence[int] = ()
    """Each frame's place in the source's lists, where trackers' results go by that."""
    has_size: bool = True
    """If not, `size` is `NO_SIZE`. Such a video can be scored whole, but not shown to a model."""
    ignored: Sequence[IgnoredBox] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    """For the metadata of a whole sequence, such as its category."""


@dataclass(frozen=True)
class Query:
    """A text about one video, with when it happens or, for a tube, where."""

    id: str
    text: str
    spans: Sequence[tuple[float, float]] = ()
    boxes: Mapping[int, Box] = field(default_factory=dict)
    """By whole second, as fractions of the picture, and with an area."""
    options: Mapping[str, str] = field(default_factory=dict)
    """By letter, if the text is a question. The spans then show the answer."""
    right_option: str | None = None


@dataclass
class QueriedVideo:
    """A video of a source that goes by time, and comes with video files in place of frames."""

    name: str
    where: Path
    """The first file that has queries about it."""
    is_held_out: bool | None
    """By the dataset's own split. A video that is on both sides has a `QueriedVideo` for each."""
    duration: float | None = None
    """In seconds."""
    size: Size | None = None
    queries: list[Query] = field(default_factory=list)
    original: str | None = None
    """As for `Video`."""
    file_name: str | None = None
    """What the source calls its file, if that is more than its name."""
    movie: Path = Path()
    """Where that file is, or else where it belongs. `locate_movies` sets it."""


# COCO has a million of the next three, so they are structs: small, and passed over by the garbage collector.
class Instance(msgspec.Struct, gc=False):
    """One of COCO's annotations, as the file has it. Its values are checked when a row needs them."""

    id: Any = None
    image_id: Any = None
    category_id: Any = None
    iscrowd: Any = None
    bbox: Any = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    """Still JSON, since polygons take ten times the memory as numbers."""


class Sought(msgspec.Struct, gc=False):
    """A text about a picture, with every object there that it describes. There may be none."""

    id: str
    text: str
    instances: Sequence[Instance]
    is_one: bool = False
    """Whether the text is meant to single out one object."""
    labels: dict[str, str] | None = None
    """For the row's metadata."""


class Still(msgspec.Struct, gc=False):
    """A picture that is no part of a video."""

    name: str
    where: str
    """Its place in the annotations, for messages."""
    size: Size
    path: str
    """Where its file is, or would be."""
    is_held_out: bool | None = None
    sought: list[Sought] = []


def is_far_past(time: float, duration: float) -> bool:
    """Annotators overshoot a video's end by a few seconds. A time this far past it is in another unit."""
    return time > 2 * duration + 5
