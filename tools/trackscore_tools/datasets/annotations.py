"""The forms that every dataset is read into, and the context in which a reader reports what it left out."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from trackscore.v1.tracks_pb2 import Mask
from trackscore_tools.rows.shapes import Box

Size = tuple[int, int]
"""Height and width in pixels."""
_READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    ValueError,
    SyntaxError,  # Pillow's word for a broken PNG chunk.
    RecursionError,
    Image.DecompressionBombError,
)


@dataclass(frozen=True)
class Detection:
    """One object in one frame."""

    box: Box
    """In the video's pixels, within the picture and not empty."""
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
    """With a `source_id`: each frame's place in those files' lists."""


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


def is_far_past(time: float, duration: float) -> bool:
    """Annotators overshoot a video's end by a few seconds. A time this far past it is in another unit."""
    return time > 2 * duration + 5


class CorruptFile(Exception):
    def __init__(self, path: Path | str, fault: object) -> None:
        super().__init__(f"{path}: {fault}")


@contextmanager
def errors_in(path: Path | str) -> Iterator[None]:
    """Turns what goes wrong in reading into a `CorruptFile` that names `path`."""
    try:
        yield
    except _READ_ERRORS as error:
        raise CorruptFile(path, getattr(error, "strerror", None) or error) from None


@dataclass
class Notes:
    """What was not built and why, and which files the rest came from."""

    corrupt: list[str] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    file_versions: dict[Path, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ReadContext:
    """Where a dataset's files are, and the notes that its reader takes."""

    path: Path
    frames_dir: Path | None
    """The user's folder of pictures, if one was named."""
    videos_dir: Path | None
    """The user's folder of video files, if one was named."""
    extracted_dir: Path
    """Where pictures that have to be extracted go."""
    masklets: str
    notes: Notes = field(default_factory=Notes)

    @property
    def folder(self) -> Path:
        """`path`, or the folder that holds it if it is a file."""
        return self.path if self.path.is_dir() else self.path.parent

    def skip(self, fault: CorruptFile) -> None:
        """For a corrupt file or line that the rest can be read without."""
        self.notes.corrupt.append(str(fault))

    @contextmanager
    def skipping(self, where: Path | str) -> Iterator[None]:
        """An error in the block costs only this file or line, which is named."""
        try:
            with errors_in(where):
                yield
        except CorruptFile as fault:
            self.skip(fault)

    def leave_out(self, what: str, count: int = 1) -> None:
        """Counts things that are sound but cannot be used, under a description in the plural."""
        if count:
            self.notes.left_out[what] += count

    def depend_on(self, *paths: Path) -> None:
        """If one of these files or folders changes, a resumed build does this video again."""
        versions = self.notes.file_versions
        versions |= {path: file_version(path) for path in paths if path not in versions}


@dataclass(frozen=True)
class FoundVideo:
    """A video that has yet to be read. It can be pickled, so that any process can do that."""

    where: Path
    """Its annotations: a file, or the video's own folder."""
    load: Callable[[ReadContext], Video | None]
    """Raises `CorruptFile`. It gives None for a video that it has counted as left out."""
    is_held_out: bool | None = None
    """By the dataset's own list, if it has one."""
    folder: Path | None = None
    """The video's own folder, where that holds `where`."""


def file_version(path: Path) -> str:
    """A digest that changes with a file, or with the entries of a folder. A missing path has one too."""
    facts = []
    with suppress(OSError):
        for entry in sorted(path.glob("[!.]*")) if path.is_dir() else [path]:
            if entry.exists():
                stat = entry.stat()
                facts.append((entry.name, stat.st_size, stat.st_mtime_ns))
    return short_digest(facts)


def short_digest(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]
