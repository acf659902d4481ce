"""Finds the pictures that rows name, and opens them upright. Rows are not trusted, and no URL is fetched."""

import base64
import io
import math
import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import takewhile
from pathlib import Path, PurePath
from typing import NamedTuple

from PIL import ExifTags, Image

from trackscore._rows.values import Fields
from trackscore_server.verifiers.rows import Sides, metadata_of, video_sides
from trackscore_tools.files.chats import Picture, pictures_of, read_chat
from trackscore_tools.files.records import Record
from trackscore_tools.rows import video_id

# Not every format: Pillow hands some, such as PostScript, to other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF")
MEDIA_TYPE = "image/webp"
MOST_PIXELS = 960 * 540
_QUALITY = 60
# A little over an 8K frame. A small file can claim far more, and would take gigabytes to open.
_MOST_DECODED_PIXELS = 40_000_000
# Datasets give every video a folder of such a name, so it does not tell which video a picture is from.
_INNER_FOLDERS = frozenset({"img", "img1", "imgs", "image", "images", "frames", "jpegimages", "color", "rgb"})
# By EXIF orientation, what makes the stored pixels upright. From 5 on, the sides change places.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def turn_of(image: Image.Image) -> int:
    """The EXIF orientation of a picture that is stored turned or mirrored, as phones do; else 0."""
    if image.format == "TIFF":
        # Pillow turns these itself as it loads them, and drops the tag.
        image.load()
    try:
        tag = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):
        # Damaged metadata says nothing, and the pixels may be sound.
        return 0
    return tag if tag in _TURNS else 0


def upright(image: Image.Image) -> Image.Image:
    return image.transpose(_TURNS[turn]) if (turn := turn_of(image)) else image


def upright_sides(image: Image.Image) -> Sides:
    return (image.height, image.width) if turn_of(image) >= 5 else image.size


def named_pictures(fields: Fields) -> list[Picture]:
    """The prompt's. Some trainers show a reward only the row, so `build` lists them in its metadata too."""
    pictures, listed = pictures_of(read_chat(fields)), metadata_of(fields).get("pictures")
    if isinstance(listed, list) and not any(picture.source for picture in pictures):
        return [Picture(path if isinstance(path, str) else "") for path in listed]
    return pictures


class Thumbnail(NamedTuple):
    contents: bytes
    width: int
    height: int


class PictureFinder:
    """Relative paths are tried under `folders`. So are the ends of paths, which may be another machine's."""

    def __init__(self, folders: Sequence[Path], *, chosen: Path | None) -> None:
        """`chosen` is tried first, and then the folder that a recorded trainer ran in."""
        self._folders, self._chosen = folders, [chosen] if chosen else []
        self._known: dict[str, set[str]] = {}
        """The folders that rows name, by the name of the video's own."""

    def note(self, folders: Iterable[str]) -> None:
        """Takes every row's `folders_of`, to learn which ends of paths could stand for two videos."""
        for folder in folders:
            parts = PurePath(folder).parts
            self._known.setdefault(parts[-_depth_of_video(parts)] if parts else "", set()).add(folder)

    def sides(self, picture: Picture, record: Record) -> Sides | None:
        """When it is upright. None if it is missing or damaged, on which decoders fail in many ways."""
        with suppress(Exception), self._open(picture, record) as image:
            return upright_sides(image)
        return None

    def thumbnail(self, picture: Picture, record: Record, pixels: float = MOST_PIXELS) -> Thumbnail | None:
        """A small copy, encoded anew, so that nothing but a picture gets onto a page."""
        with suppress(Exception), self._open(picture, record) as image:
            scale = min(math.sqrt(pixels / (image.width * image.height)), 1)
            width, height = (max(round(side * scale), 1) for side in upright_sides(image))
            image.draft("RGB", (math.ceil(image.width * scale), math.ceil(image.height * scale)))
            small = upright(image).convert("RGB").resize((width, height), Image.Resampling.LANCZOS)
            small.info.clear()
            encoded = io.BytesIO()
            small.save(encoded, "WEBP", quality=_QUALITY, method=2)
            return Thumbnail(encoded.getvalue(), width, height)
        return None

    @contextmanager
    def _open(self, picture: Picture, record: Record) -> Iterator[Image.Image]:
        if not (source := self._find(picture, record)):
            raise FileNotFoundError
        with Image.open(source, formats=FORMATS) as image:
            if image.width * image.height > _MOST_DECODED_PIXELS:
                raise ValueError("the picture is too large")
            yield image

    def _find(self, picture: Picture, record: Record) -> io.BytesIO | Path | None:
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
        others = self._known.get(named[-_depth_of_video(named)], set()) - folders_of(fields)
        return not any(PurePath(other).parts[-len(ending) :] == ending for other in others)


def picture_sides(picture: Picture, row: Fields) -> Sides | None:
    """From the picture itself; if that cannot be read, the size of the row's video."""
    if picture.path:
        return _file_sides(picture.path) or video_sides(row)
    with suppress(ValueError):
        source = picture.source
        if isinstance(source, str):
            source = base64.b64decode(source.partition(",")[2]) if source.startswith("data:") else b""
        return _sides(io.BytesIO(source)) or video_sides(row)
    return video_sides(row)


@lru_cache(maxsize=1024)
def _file_sides(path: str) -> Sides | None:
    return _sides(path) if os.path.isfile(path) else None


def _sides(source: str | io.BytesIO) -> Sides | None:
    # Decoders fail on damaged files in many ways, and each means that the size is unknown.
    with suppress(Exception), Image.open(source, formats=FORMATS) as image:
        return upright_sides(image)
    return None


def folders_of(fields: Fields) -> set[str]:
    return {os.path.dirname(picture.path) for picture in named_pictures(fields) if picture.path}


def _depth_of_video(folder: Sequence[str]) -> int:
    """1 if the folder is the video's own, 2 if its parent is, and so on."""
    depth = 1
    while depth < len(folder) and folder[-depth].lower() in _INNER_FOLDERS:
        depth += 1
    return depth
