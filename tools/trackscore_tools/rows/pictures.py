"""The sizes of a row's pictures when upright, and what Qwen2.5-VL's processor makes of them."""

import base64
import io
import math
import os
import struct
from contextlib import suppress
from functools import lru_cache

from PIL import ExifTags, Image

from trackscore._rows import values
from trackscore_tools.files.chats import Picture
from trackscore_tools.rows.metadata import Sides, video_sides

# Not every format: Pillow hands some, such as PostScript, to other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF")
QWEN_CELL_PIXELS = 28
"""The side of the square that becomes one token."""
QWEN_LEAST_PIXELS = 4 * QWEN_CELL_PIXELS**2
QWEN_MOST_PIXELS = {"qwen-vl-utils": 12_845_056, "transformers": 1_003_520, "video": 602_112}
"""The default `max_pixels` of each way in which a picture reaches the model."""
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


def qwen_resize(sides: Sides, most_pixels: int, least_pixels: int = QWEN_LEAST_PIXELS) -> Sides:
    """The size at which Qwen2.5-VL sees a picture, and in whose pixels it answers.

    >>> qwen_resize((640, 480), 12_845_056), qwen_resize((1920, 1080), 1_003_520)
    ((644, 476), (1316, 728))
    """
    exact = [side / QWEN_CELL_PIXELS for side in sides]
    cells = [max(round(count), 1) for count in exact]
    area, own_area = math.prod(cells) * QWEN_CELL_PIXELS**2, math.prod(sides)
    if area > most_pixels:
        shrink = math.sqrt(own_area / most_pixels)
        cells = [max(math.floor(side / shrink / QWEN_CELL_PIXELS), 1) for side in sides]
    elif area < least_pixels:
        growth = math.sqrt(least_pixels / own_area)
        cells = [math.ceil(side * growth / QWEN_CELL_PIXELS) for side in sides]
    return cells[0] * QWEN_CELL_PIXELS, cells[1] * QWEN_CELL_PIXELS


def picture_sides(picture: Picture, row: values.Fields) -> Sides | None:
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
