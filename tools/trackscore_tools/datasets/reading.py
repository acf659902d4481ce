"""What the readers share: finding and opening files, and turning masks and boxes into sightings."""

import json
import os
import re
import unicodedata
import zlib
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco

from trackscore import InvalidRowError
from trackscore._rows import values
from trackscore._rows.video import fill_mask
from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.arrays import Bools
from trackscore_server.verifiers.tracks.rle import BadShape
from trackscore_tools.datasets.annotations import CorruptFile, Reading, Sighting
from trackscore_tools.files.chats import VIDEO_TYPES
from trackscore_tools.files.text import DAMAGED_TEXT, is_damaged, open_text
from trackscore_tools.rows.pictures import upright, upright_sides
from trackscore_tools.rows.shapes import Shapes

Size = tuple[int, int]
"""Height and width in pixels."""
PICTURE_ENDINGS = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
_LAST_DIGITS = re.compile(r"[0-9]{1,18}\Z")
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


@contextmanager
def skipping(where: Path | str, reading: Reading) -> Iterator[None]:
    """What goes wrong in here costs only this file or line, which is named."""
    try:
        with blaming(where):
            yield
    except CorruptFile as fault:
        reading.skip(fault)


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


def video_stem(name: str) -> str:
    """Without the ending of a video file. Any other dot is part of the name."""
    stem, ending = os.path.splitext(name)
    return stem if ending.lower() in VIDEO_TYPES else name


def frame_number(name: str | Path) -> int | None:
    """The digits that end a file's name, as in 00012.png or frame_12.jpg."""
    found = _LAST_DIGITS.search(Path(name).stem)
    return int(found[0]) if found else None


def frame_numbers(names: Sequence[str]) -> Sequence[int]:
    """Those in the names, if they all have one and rise; else their places."""
    numbers = [number for name in names if (number := frame_number(name)) is not None]
    return numbers if len(numbers) == len(names) and numbers == sorted(set(numbers)) else range(len(names))


def listed(folder: Path, endings: Container[str] = PICTURE_ENDINGS) -> list[Path]:
    """The pictures in a folder, in order; none if there is no such folder."""
    names = os.listdir(folder) if folder.is_dir() else []
    return [
        folder / n
        for n in sorted(names)
        if not n.startswith(".") and os.path.splitext(n)[1].lower() in endings
    ]


def numbered(folder: Path, endings: Container[str] = PICTURE_ENDINGS) -> dict[int, Path]:
    """The pictures in a folder by frame number, in order. Of two with one number, the shorter name wins."""
    longest_first = sorted(listed(folder, endings), key=lambda path: -len(path.stem))
    return dict(sorted({n: path for path in longest_first if (n := frame_number(path)) is not None}.items()))


def numbered_pngs(folder: Path) -> dict[int, Path]:
    return numbered(folder, (".png",))


def first_size(folder: Path) -> Size | None:
    """Of the first frame in a folder."""
    return next(map(picture_size, numbered(folder).values()), None)


def names_in(path: Path) -> set[str]:
    """The lines of a list of videos; none if there is no such file."""
    with blaming(path):
        return set(read_text(path).split()) if path.is_file() else set()


def picture_size(path: Path) -> Size | None:
    """When it is upright."""
    if not path.is_file():
        return None
    with blaming(path), Image.open(path) as image:
        return upright_sides(image)[::-1]


def same_shape(one: Size, other: Size) -> bool:
    """Whether two pictures differ only in scale, or by a pixel or so."""
    near = max(abs(one[0] - other[0]), abs(one[1] - other[1])) <= 1
    return near or abs(one[0] * other[1] / (one[1] * other[0]) - 1) <= _ASPECT_TOLERANCE


def check_shape(file: Path, size: Size, annotated: Size, subject: str) -> None:
    """Raises `CorruptFile`. `subject` starts the message, as in "it is"."""
    if not same_shape(size, annotated):
        raise CorruptFile(
            file,
            f"{subject} {size[1]} x {size[0]}, and the annotations are for {annotated[1]} x {annotated[0]}",
        )


def read_labels(path: Path, size: Size | None) -> tuple[NDArray[Any], bool]:
    """A PNG's stored values at the video's `size`, and whether they index a palette. Raises `CorruptFile`."""
    with blaming(path), Image.open(path, formats=["PNG"]) as stored:
        image = upright(stored)
        own = (image.height, image.width)
        if size and not same_shape(own, size):
            raise ValueError(f"the mask is {own[1]} x {own[0]}, and the video {size[1]} x {size[0]}")
        labels = np.asarray(image.resize(size[::-1], Image.Resampling.NEAREST) if size else image)
        if labels.ndim == 3:
            if image.mode.startswith("RGB") and (labels[..., :3] != labels[..., :1]).any():
                raise ValueError("the mask was converted to RGB, which loses its ids; use the palette PNG")
            labels = labels[..., 0]
        return labels, image.mode == "P"


def mask_size(rle: Any) -> Size:
    height, width = values.as_list(values.as_mapping(rle, "a mask").get("size"), "mask size", length=2)
    return read_size({"mask height": height, "mask width": width}, "mask height", "mask width")


def encode(bitmap: Bools) -> dict[str, Any]:
    rle: dict[str, Any] = coco.encode(np.asfortranarray(bitmap, np.uint8))
    return rle


def mask_sightings(rles: Mapping[int, Any], size: Size, *, owner: str) -> dict[int, Sighting]:
    """One object's masks, by frame. Each is RLE or polygons; null or empty means that it is hidden."""
    masks: dict[int, Mask] = {}
    for index, rle in rles.items():
        if rle is not None and rle != []:
            mask = masks[index] = Mask()
            try:
                rle = _from_polygons(rle, size) if isinstance(rle, list) else rle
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


def _from_polygons(polygons: list[Any], size: Size) -> Any:
    """Each is x, y, x, y... in pixels. One may stand alone."""
    outlines = []
    for polygon in polygons if isinstance(polygons[0], list) else [polygons]:
        numbers = np.array([values.as_number(v, "a polygon") for v in values.as_list(polygon, "a polygon")])
        # The library draws an outline pixel by pixel, however far it reaches.
        if len(numbers) % 2 or not (np.abs(numbers) <= 10 * max(size)).all():
            raise ValueError("a polygon is not pairs of x and y in the picture")
        # Fewer than three corners hold nothing, and the library would take two for a box.
        outlines += [numbers.tolist()] * (len(numbers) >= 6)
    if not outlines:
        return {"size": size, "counts": [size[0] * size[1]]}
    return coco.merge(coco.frPyObjects(outlines, *size))


def box_sighting(left: float, top: float, width: float, height: float, size: Size) -> Sighting | None:
    """The part of a box that is inside the picture, if any."""
    if not np.isfinite([left, top, width, height]).all() or min(width, height) < 0:
        raise ValueError(f"the box {[left, top, width, height]} is not left, top, width and height")
    box = (max(left, 0), max(top, 0), min(left + width, size[1]), min(top + height, size[0]))
    return Sighting(box) if box[0] < box[2] and box[1] < box[3] else None
