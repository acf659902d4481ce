"""Tells whether what an earlier build made of a file still holds, so that nothing stale is used again."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

_SOURCE = ".source"


def stamp(path: Path) -> str:
    """It changes with a file, or with the files directly in a folder. What is missing has a stamp too."""
    facts = []
    with suppress(OSError):
        for file in sorted(path.iterdir()) if path.is_dir() else [path]:
            if file.is_file() and (file == path or not file.name.startswith(".")):
                stat = file.stat()
                facts.append((file.name, stat.st_size, stat.st_mtime_ns))
    return _digest(facts)


def frames_folder(usual: Path, movie: Path, annotations: Path, *, is_users: bool) -> Path:
    """The folder for a movie's frames: `usual`, unless that holds another's, which earlier rows may show.

    Datasets name their videos alike, so the folder keeps a note of the movie and the annotations' folder.
    `is_users` says that the user named its parent as the place of the pictures.
    """
    dataset, note = _digest(os.path.realpath(annotations.parent)), usual / _SOURCE
    noted = note.read_text(errors="replace").split() if note.is_file() else []
    if not movie.is_file():
        is_own = is_users or not noted or noted[0] == dataset
        return usual if is_own else usual.with_name(f"{usual.name}-{dataset}")
    film = _digest((os.path.realpath(movie), stamp(movie)))
    if noted[1:] == [film]:
        return usual
    try:
        # This fails for all but one of the processes that want the folder at once.
        usual.mkdir(parents=True)
    except FileExistsError:
        return usual.with_name(f"{usual.name}-{film}")
    note.write_text(f"{dataset} {film}\n")
    return usual


def _digest(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]
