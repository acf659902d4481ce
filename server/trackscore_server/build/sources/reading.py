"""What the readers share: finding and opening files, and turning masks and boxes into sightings."""

import json
import os
import unicodedata
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco

from trackscore import InvalidRowError
from trackscore._rows import values
from trackscore._rows.tracks import fill_mask
from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.build.annotations import CorruptFile, Sighting
from trackscore_server.files.text import DAMAGED_TEXT, is_damaged, open_text
from trackscore_server.rows.shapes import Shapes
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.arrays import Bools
from trackscore_server.verifiers.tracks.geometry import BadShape

Size = tuple[int, int]
"""Height and width in pixels."""
# Naming the container keeps FFmpeg from following a playlist that poses as a video.
CONTAINERS = {
    ".mp4": "mp4",
    ".mov": "mp4",
    ".m4v": "mp4",
    ".mkv": "matroska",
    ".webm": "matroska",
    ".avi": "avi",
}
# A mask is stretched to its frame only if their shapes agree this closely.
_ASPECT_TOLERANCE = 0.02
_UNREADABLE = (
    OSError,
    EOFError,
    zlib.error,
    ValueError,
    SyntaxError,  # Pillow's word for a broken PNG chunk.
    RecursionError,
    InvalidRowError,
    Image.DecompressionBombError,
)


@contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    """Turns what goes wrong in reading into a `CorruptFile` that names `path`."""
    try:
        yield
    except _UNREADABLE as error:
        raise CorruptFile(path, getattr(error, "strerror", None) or error) from None


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As `os.walk`, but sorted, through links, and past hidden files such as macOS's `._` copies."""
    seen = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield Path(folder), folders, sorted(name for name in files if not name.startswith("."))


def find_files(path: Path, *endings: str) -> list[Path]:
    """`path` itself if it is not a folder, else the files under it whose names end so."""
    if not path.is_dir():
        return [path]
    return [folder / name for folder, _, files in walk(path) for name in files if name.endswith(endings)]


def read_text(path: Path) -> str:
    with open_text(path) as file:
        text = file.read()
    if is_damaged(text):
        raise ValueError(DAMAGED_TEXT)
    return text.lstrip("\ufeff")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON: {error}") from None


def read_size(fields: values.Fields, height_key: str, width_key: str) -> Size:
    height, width = (values.as_integer(fields.get(key), key) for key in (height_key, width_key))
    if min(height, width) < 1:
        raise ValueError(f"the size {width} x {height} is not positive")
    return height, width


def as_name(value: Any, name: str) -> str:
    """An id that may be written as text or as a number: "1", 1 and 1.0 are the same."""
    return value.strip() if isinstance(value, str) else str(values.as_integer(value, name))


def as_phrase(value: Any, name: str) -> str:
    """On one line, and with accents stored in one way, so that texts which read the same are the same."""
    return unicodedata.normalize("NFC", " ".join(values.as_text(value, name).split()))


def frame_number(name: str | Path) -> int | None:
    stem = Path(name).stem
    return int(stem) if stem.isascii() and stem.isdigit() else None


def numbered_pngs(folder: Path) -> dict[int, Path]:
    """By frame number, in order."""
    found = ((frame_number(path), path) for path in folder.iterdir() if path.suffix.lower() == ".png")
    return dict(sorted((number, path) for number, path in found if number is not None))


def picture_size(path: Path) -> Size | None:
    if not path.is_file():
        return None
    with blaming(path), Image.open(path) as image:
        return image.height, image.width


def same_shape(one: Size, other: Size) -> bool:
    """Whether two pictures differ only in scale, or by a pixel or so."""
    near = max(abs(one[0] - other[0]), abs(one[1] - other[1])) <= 1
    return near or abs(one[0] * other[1] / (one[1] * other[0]) - 1) <= _ASPECT_TOLERANCE


def read_labels(path: Path, size: Size | None) -> tuple[NDArray[Any], bool]:
    """A PNG's stored values at the video's `size`, and whether they index a palette. Raises `CorruptFile`."""
    with blaming(path), Image.open(path, formats=["PNG"]) as image:
        own = (image.height, image.width)
        if size and not same_shape(own, size):
            raise ValueError(f"the mask is {own[1]} x {own[0]}, and the video {size[1]} x {size[0]}")
        labels = np.asarray(image.resize(size[::-1], Image.Resampling.NEAREST) if size else image)
        if labels.ndim == 3:
            if image.mode.startswith("RGB") and (labels[..., :3] != labels[..., :1]).any():
                raise ValueError("the mask was converted to RGB, which loses its ids; use the palette PNG")
            labels = labels[..., 0]
        return labels, image.mode == "P"


def encode(bitmap: Bools) -> dict[str, Any]:
    rle: dict[str, Any] = coco.encode(np.asfortranarray(bitmap, np.uint8))
    return rle


def mask_sightings(rles: Mapping[int, Any], size: Size, *, owner: str) -> dict[int, Sighting]:
    """One object's masks, by frame. A null mask and an empty one both mean that it is hidden."""
    masks: dict[int, Mask] = {}
    for index, rle in rles.items():
        if rle is not None:
            mask = masks[index] = Mask()
            try:
                fill_mask(mask, values.as_mapping(rle, "a mask (COCO RLE)"))
                if (mask.height, mask.width) != size:
                    raise ValueError(
                        f"the mask is {mask.width} x {mask.height}, and the video {size[1]} x {size[0]}"
                    )
            except (InvalidRowError, ValueError) as error:
                raise ValueError(f"{owner}, mask {index}: {error}") from None
    try:
        shapes = Shapes(list(masks.values()), Limits())
    except BadShape as bad:
        raise ValueError(f"{owner}, mask {list(masks)[bad.index]}: {bad.error}") from None
    return {
        index: Sighting(box, mask)
        for place, (index, mask) in enumerate(masks.items())
        if (box := shapes.bounds(place))
    }


def box_sighting(left: float, top: float, width: float, height: float, size: Size) -> Sighting | None:
    """The part of a box that is inside the picture, if any."""
    if not np.isfinite([left, top, width, height]).all() or min(width, height) < 0:
        raise ValueError(f"the box {[left, top, width, height]} is not left, top, width and height")
    box = (max(left, 0), max(top, 0), min(left + width, size[1]), min(top + height, size[0]))
    return Sighting(box) if box[0] < box[2] and box[1] < box[3] else None
