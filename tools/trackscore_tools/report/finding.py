"""Finds the pictures that rows name. Rows are not trusted, and no URL is fetched."""

import base64
import io
import os
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path, PurePath

from trackscore._rows.values import Fields
from trackscore_tools.files.chats import Picture, pictures_of, read_chat
from trackscore_tools.files.records import Record
from trackscore_tools.runs.identity import video_id

# Datasets give every video a folder of such a name, so it does not tell which video a picture is from.
_INNER_FOLDERS = frozenset({"img", "img1", "imgs", "image", "images", "frames", "jpegimages", "color", "rgb"})


def named_pictures(fields: Fields) -> list[Picture]:
    """The prompt's. Some trainers show a reward only the row, so `build` lists them in its metadata too."""
    pictures, metadata = pictures_of(read_chat(fields)), fields.get("metadata")
    listed = metadata.get("pictures") if isinstance(metadata, Mapping) else None
    if isinstance(listed, list) and not any(picture.source for picture in pictures):
        return [Picture(path if isinstance(path, str) else "") for path in listed]
    return pictures


class Finder:
    """Relative paths are tried under `folders`. So are the ends of paths, which may be another machine's."""

    def __init__(self, folders: Sequence[Path], *, chosen: Path | None) -> None:
        """`chosen` is tried first, and then the folder that a recorded trainer ran in."""
        self._folders, self._chosen = folders, [chosen] if chosen else []
        self._known: dict[str, set[str]] = {}
        """The folders that rows name, by the name of the video's own."""

    def note(self, fields: Fields) -> None:
        """Every row is noted, to learn which ends of paths could stand for two videos."""
        for folder in _folders_of(fields):
            parts = PurePath(folder).parts
            self._known.setdefault(parts[-_depth_of_video(parts)] if parts else "", set()).add(folder)

    def find(self, picture: Picture, record: Record) -> io.BytesIO | Path | None:
        """Raises `ValueError` for a damaged data URL."""
        if isinstance(picture.source, bytes):
            return io.BytesIO(picture.source)
        if picture.source.startswith("data:"):
            return io.BytesIO(base64.b64decode(picture.source.partition(",")[2]))
        # A path that starts with two slashes names another machine on Windows.
        if not picture.path or picture.path.replace("\\", "/").startswith("//"):
            return None
        ran_in = [Path(record.origin.working_folder)] if record.origin else []
        path, folders = Path(picture.path), [*self._chosen, *ran_in, *self._folders]
        if found := next(filter(os.path.isfile, (folder / path for folder in folders)), None):
            return found
        for length in range(len(path.parts) - 1, 0, -1):
            for moved in filter(
                os.path.isfile, (folder.joinpath(*path.parts[-length:]) for folder in folders)
            ):
                if self._is_same_video(path.parent.parts, moved.absolute().parent.parts, record.fields):
                    return moved
        return None

    def _is_same_video(self, named: tuple[str, ...], found: tuple[str, ...], fields: Fields) -> bool:
        """The two folders must end alike as far as the video's name, and no other row's may end so."""
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(named[::-1], found[::-1], strict=False))
        ending = tuple(name for name, _ in shared)[::-1]
        video = video_id(fields)
        if len(ending) < _depth_of_video(named) or (video in named and video not in ending):
            return False
        others = self._known.get(named[-_depth_of_video(named)], set()) - _folders_of(fields)
        return not any(PurePath(other).parts[-len(ending) :] == ending for other in others)


def _folders_of(fields: Fields) -> set[str]:
    return {os.path.dirname(picture.path) for picture in named_pictures(fields) if picture.path}


def _depth_of_video(folder: Sequence[str]) -> int:
    """1 if the folder is the video's own, 2 if its parent is, and so on."""
    depth = 1
    while depth < len(folder) and folder[-depth].lower() in _INNER_FOLDERS:
        depth += 1
    return depth
