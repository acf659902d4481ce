"""The sizes of a row's pictures, and what Qwen2.5-VL's processor makes of them."""

import base64
import io
import math
import os
from contextlib import suppress
from functools import lru_cache

from PIL import Image

from trackscore._rows import values
from trackscore_server.files.chats import Picture
from trackscore_server.rows.metadata import Sides, video_sides

# Not every format: Pillow hands some, such as PostScript, to other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF")
QWEN_CELL_PIXELS = 28
"""The side of the square that becomes one token."""
_QWEN_LEAST_PIXELS = 4 * QWEN_CELL_PIXELS**2
QWEN_MOST_PIXELS = {"qwen-vl-utils": 12_845_056, "transformers": 1_003_520, "video": 602_112}
"""The default `max_pixels` of each way in which a picture reaches the model."""


def qwen_resize(sides: Sides, most_pixels: int) -> Sides:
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
    elif area < _QWEN_LEAST_PIXELS:
        growth = math.sqrt(_QWEN_LEAST_PIXELS / own_area)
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
        return image.size
    return None
