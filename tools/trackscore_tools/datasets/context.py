"""What a dataset's reader is given, and how it reports what is corrupt or left out."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from trackscore_tools.datasets.annotations import Video

_READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    ValueError,
    SyntaxError,  # Pillow's word for a broken PNG chunk.
    RecursionError,
    Image.DecompressionBombError,
)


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
    whole: bool = False
    """Whether sequences are wanted as their benchmark counts them, and not as a policy should learn them."""
    notes: Notes = field(default_factory=Notes)

    @property
    def folder(self) -> Path:
        """`path`, or the folder that holds it if it is a file."""
        return self.path if self.path.is_dir() else self.path.parent

    def skip(self, *faults: CorruptFile) -> None:
        """For corrupt files or lines that the rest can be read without."""
        self.notes.corrupt += map(str, faults)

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
