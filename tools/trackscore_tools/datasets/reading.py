"""What the readers share: finding and opening files, reading values, and checking masks and boxes."""

import csv
import io
import json
import math
import os
import re
import unicodedata
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as coco

from trackscore._rows import values
from trackscore._rows.video import fill_mask
from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.rle import BadShape
from trackscore_server.verifiers.tracks.shapes import Shapes
from trackscore_tools.datasets.annotations import Detection, Size
from trackscore_tools.datasets.context import CorruptFile, ReadContext, errors_in
from trackscore_tools.files.chats import VIDEO_TYPES
from trackscore_tools.files.records import Record, read_records
from trackscore_tools.files.text import DAMAGED_TEXT, is_damaged, open_text
from trackscore_tools.pictures import upright_sides

PICTURE_ENDINGS = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
_LAST_DIGITS = re.compile(r"[0-9]{1,18}\Z")
# A mask is stretched to its frame only if their shapes agree this closely.
_ASPECT_TOLERANCE = 0.02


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
    """`path` itself if it is not a folder, else the files under it whose names end so, in any case."""
    if not path.is_dir():
        return [path]
    return [
        folder / name for folder, _, files in walk(path) for name in files if name.lower().endswith(endings)
    ]


def read_text(path: Path, *, optional: bool = False) -> str:
    """Raises `CorruptFile`. An optional file that is missing counts as empty."""
    if optional and not path.is_file():
        return ""
    with errors_in(path), open_text(path) as file:
        text = file.read()
    if is_damaged(text):
        line = next(number for number, line in enumerate(text.split("\n"), 1) if is_damaged(line))
        raise CorruptFile(f"{path}, line {line}", DAMAGED_TEXT)
    return text.lstrip("\ufeff")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON: {error}") from None


def read_rows(file: Path, context: ReadContext) -> Iterator[Record]:
    """The objects of a JSON Lines or Parquet file. What cannot be read is skipped, and named."""
    with context.skipping(file):
        for record in read_records(file):
            if record.error:
                context.skip(CorruptFile(f"{file}, line {record.line}", record.error))
            else:
                yield record


def read_table(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Each line's number, and its cells in these columns of a CSV file. Raises `ValueError`."""
    lines = io.StringIO(read_text(path)).readlines()
    # A spreadsheet may have saved it with a title above the header, and with another delimiter.
    headers = (n for n, line in enumerate(lines) if set(columns) <= set(re.findall(r"\w+", line.lower())))
    if (above := next(headers, None)) is None:
        raise ValueError(f"it has no header with the columns {', '.join(columns)}")
    try:
        delimiter = csv.Sniffer().sniff(lines[above], ",;\t|").delimiter
        table = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=True)
        places = list(map([name.strip().lower() for name in next(table)].index, columns))
        for cells in table:
            if any(cell.strip() for cell in cells):
                yield above + table.line_num, [cells[i].strip() if i < len(cells) else "" for i in places]
    except csv.Error as error:
        raise ValueError(f"it is not CSV: {error}") from None


def as_finite(value: Any, name: str) -> float:
    """A number, or the text of one."""
    try:
        if math.isfinite(number := float(value) if isinstance(value, str) else values.as_number(value, name)):
            return number
    except ValueError:
        pass
    raise values.mistyped(name, "a number such as 12.5", value)


def as_size(height: Any, width: Any, names: tuple[str, str] = ("height", "width")) -> Size:
    height, width = map(values.as_integer, (height, width), names)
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


def first_size(folder: Path) -> Size | None:
    """Of the first frame in a folder."""
    return next(map(picture_size, numbered(folder).values()), None)


def usual_gap(numbers: Sequence[int]) -> float:
    """Between one frame's number and the next."""
    return median([later - earlier for earlier, later in pairwise(numbers)] or [1])


def picture_size(path: Path) -> Size | None:
    """When it is upright."""
    if not path.is_file():
        return None
    with errors_in(path), Image.open(path) as image:
        return upright_sides(image)[::-1]


def check_shape(size: Size, annotated: Size, subject: str) -> None:
    """Raises `ValueError` unless the two differ only in scale, or by a pixel. `subject` is as in "it is"."""
    (height, width), (wanted_height, wanted_width) = size, annotated
    is_near = abs(height - wanted_height) <= 1 and abs(width - wanted_width) <= 1
    if not is_near and abs(height * wanted_width / (width * wanted_height) - 1) > _ASPECT_TOLERANCE:
        raise ValueError(
            f"{subject} {width} x {height}, and the annotations are for {wanted_width} x {wanted_height}"
        )


def mask_size(rle: Any) -> Size:
    height, width = values.as_list(values.as_mapping(rle, "a mask").get("size"), "mask size", length=2)
    return as_size(height, width, ("mask height", "mask width"))


def mask_detections(rles: Mapping[int, Any], size: Size, *, owner: str | None) -> dict[int, Detection]:
    """One object's masks, by frame. Each is RLE or polygons; null or empty means that it is hidden.

    Without an `owner`, it is for the caller to say whose mask an error is about.
    """

    def fault(index: int, error: object) -> ValueError:
        return ValueError(f"{owner}, mask {index}: {error}" if owner else error)

    masks: dict[int, Mask] = {}
    whole = "video" if owner else "picture"
    for index, rle in rles.items():
        if rle is not None and rle != []:
            mask = masks[index] = Mask()
            try:
                rle = _from_polygons(rle, size) if isinstance(rle, list) else rle
                fill_mask(mask, values.as_mapping(rle, "a mask (COCO RLE)"))
                if (mask.height, mask.width) != size:
                    raise ValueError(
                        f"the mask is {mask.width} x {mask.height}, and the {whole} {size[1]} x {size[0]}"
                    )
            except ValueError as error:
                raise fault(index, error) from None
    try:
        shapes = Shapes(list(masks.values()), Limits())
    except BadShape as bad:
        raise fault(list(masks)[bad.index], bad.error) from None
    return {
        index: Detection(box, mask)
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


def box_detection(left: float, top: float, width: float, height: float, size: Size) -> Detection | None:
    """The part of a box that is inside the picture, if any."""
    if not np.isfinite([left, top, width, height]).all() or min(width, height) < 0:
        raise ValueError(f"the box {[left, top, width, height]} is not left, top, width and height")
    box = (max(left, 0), max(top, 0), min(left + width, size[1]), min(top + height, size[0]))
    return Detection(box) if box[0] < box[2] and box[1] < box[3] else None
