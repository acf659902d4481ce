"""The forms that sources are read into."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.verifiers.tracks.shapes import Box
from trackscore_tools.datasets.stamps import stamp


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
    covered: set[int] = field(default_factory=set)
    """The sightings in which something else covers all of it, as MOTChallenge annotates them."""


@dataclass(frozen=True)
class Phrase:
    text: str
    tracks: Sequence[Track]
    """Every object that the text describes. There may be none."""
    category: str | None = None
    """What the source's files call the text."""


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
    is_extracted: bool = False
    """Whether its pictures come from a movie, even if that is not here now."""
    footage: str | None = None
    """A name shared by the videos that show the same pictures, where the source has such."""
    source_id: str | None = None
    """What the source's files call it, where its trackers' files go by that and not by its name."""
    places: Sequence[int] = ()
    """With a `source_id`: each frame's place in those files' lists."""


@dataclass
class Notes:
    """What was not built and why, and what the rest depends on."""

    corrupt: list[str] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    stamps: dict[Path, str] = field(default_factory=dict)
    """See `Reading.depend_on`."""


@dataclass(frozen=True)
class Reading:
    """What a reader is told, and where it speaks up."""

    path: Path
    frames_dir: Path | None
    """The user's folder of pictures, if one was named."""
    videos_dir: Path | None
    """The user's folder of video files, if one was named."""
    extracted_dir: Path
    """Where pictures that have to be extracted go."""
    masklets: str
    notes: Notes = field(default_factory=Notes)

    def skip(self, fault: CorruptFile) -> None:
        """For a corrupt file or line that the rest can be read without."""
        self.notes.corrupt.append(str(fault))

    def leave_out(self, what: str, count: int = 1) -> None:
        """Counts things that are sound but cannot be used, under a description in the plural."""
        self.notes.left_out[what] += count

    def depend_on(self, *paths: Path) -> None:
        """For files and folders besides `Found.where`. If they change, a resumed build reads them again."""
        self.notes.stamps |= {path: stamp(path) for path in paths if path not in self.notes.stamps}


@dataclass(frozen=True)
class Found:
    """A video that has yet to be read. It is pickled, so that any process can do that."""

    where: Path
    """Its annotations: a file, or the video's own folder."""
    load: Callable[[Reading], Video | None]
    """Raises `CorruptFile`. It gives None for a video that it has counted as left out."""
    is_held_out: bool | None = None
    """By the dataset's own list, if it has one."""
    folder: Path | None = None
    """The video's own folder, where that holds `where`."""


@dataclass(frozen=True)
class Query:
    """A text about one video, with when it happens or, for a tube, where."""

    id: str
    text: str
    spans: Sequence[tuple[float, float]] = ()
    boxes: Mapping[int, Box] = field(default_factory=dict)
    """By whole second, as fractions of the picture, and with an area."""


def is_far_past(time: float, duration: float) -> bool:
    """Annotators overshoot a video's end by a few seconds. A time this far past it is in another unit."""
    return time > 2 * duration + 5


@dataclass
class QueriedVideo:
    """The form for sources that go by time, and come with video files in place of frames."""

    name: str
    where: Path
    """The first file that has queries about it."""
    is_held_out: bool | None
    """By the dataset's own split. A video that is on both sides has a `QueriedVideo` for each."""
    duration: float | None = None
    """In seconds."""
    size: tuple[int, int] | None = None
    """Height and width in pixels."""
    queries: list[Query] = field(default_factory=list)
    footage: str | None = None
    """As for `Video`."""
    file_name: str | None = None
    """What the source calls its file, if that is more than its name."""
