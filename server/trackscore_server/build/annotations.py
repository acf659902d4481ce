"""The forms that sources are read into."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.rows.shapes import Box


class CorruptFile(Exception):
    def __init__(self, path: Path | str, fault: object) -> None:
        super().__init__(f"{path}: {fault}")


@dataclass(frozen=True)
class Sighting:
    box: Box
    """In the video's pixels, within the picture and not empty."""
    mask: Mask | None = None
    """Valid, not empty, and of the video's size."""


@dataclass
class Track:
    """One object. Frames are counted by their place in `Video.frames`; it is hidden in those not listed."""

    name: str
    sightings: dict[int, Sighting] = field(default_factory=dict)
    unknown: set[int] = field(default_factory=set)
    """Frames for which the source says neither where the object is nor that it is hidden."""


@dataclass(frozen=True)
class Phrase:
    text: str
    tracks: Sequence[Track]
    """Every object that the text describes. There may be none."""


@dataclass
class Video:
    name: str
    height: int
    width: int
    frames: Sequence[int]
    """The source's numbers for the annotated frames, in order."""
    pictures: Sequence[Path]
    """Where each annotated frame's picture is, or would be."""
    annotations_per_second: float
    tracks: Sequence[Track]
    phrases: Sequence[Phrase] = ()
    movie: Path | None = None
    """A file that missing pictures can be taken from."""
    footage: str | None = None
    """A name shared by the videos that show the same pictures, where the source has such."""


@dataclass(frozen=True)
class Reading:
    """What a reader is told, and how it speaks up."""

    path: Path
    frames_dir: Path | None
    """The user's folder of pictures, if one was named."""
    videos_dir: Path | None
    """The user's folder of video files, if one was named."""
    extracted_dir: Path
    """Where pictures that have to be extracted go."""
    masklets: str
    skip: Callable[[CorruptFile], None]
    """For a corrupt file that the rest can be read without."""
    leave_out: Callable[[str], None]
    """Counts one thing that is sound but cannot be used, under a description in the plural."""


Loader = Callable[[], Video]
"""Reads one video. Raises `CorruptFile`."""


@dataclass(frozen=True)
class Query:
    """A text about one video, with when it happens or, for a tube, where."""

    id: str
    text: str
    spans: Sequence[tuple[float, float]] = ()
    boxes: Mapping[int, Box] = field(default_factory=dict)
    """By whole second, as fractions of the picture, and with an area."""


@dataclass
class QueriedVideo:
    """The form for sources that go by time, and come with video files in place of frames."""

    name: str
    duration: float | None = None
    """In seconds."""
    size: tuple[int, int] | None = None
    """Height and width in pixels."""
    queries: list[Query] = field(default_factory=list)
    footage: str | None = None
    """As for `Video`."""
