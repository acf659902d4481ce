"""Small copies of the frames that rows name. Only what decodes as a picture is used, encoded anew."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from PIL import Image

from trackscore_tools.files.chats import Picture
from trackscore_tools.files.records import Record
from trackscore_tools.report.finding import Finder
from trackscore_tools.rows.pictures import FORMATS, upright, upright_sides

MEDIA_TYPE = "image/webp"
MOST_PIXELS = 960 * 540
_QUALITY = 60
# A little over an 8K frame. A small file can claim far more, and would take gigabytes to open.
_MOST_DECODED_PIXELS = 40_000_000


@dataclass(frozen=True)
class Thumbnail:
    contents: bytes
    width: int
    height: int


def thumbnail(
    finder: Finder, picture: Picture, record: Record, pixels: float = MOST_PIXELS
) -> Thumbnail | None:
    """None for a picture that is missing or damaged. Decoders fail on those in many ways."""
    with suppress(Exception), _open(finder, picture, record) as image:
        scale = min(math.sqrt(pixels / (image.width * image.height)), 1)
        width, height = (max(round(side * scale), 1) for side in upright_sides(image))
        image.draft("RGB", (math.ceil(image.width * scale), math.ceil(image.height * scale)))
        small = upright(image).convert("RGB").resize((width, height), Image.Resampling.LANCZOS)
        small.info.clear()
        encoded = io.BytesIO()
        small.save(encoded, "WEBP", quality=_QUALITY, method=2)
        return Thumbnail(encoded.getvalue(), width, height)
    return None


def picture_size(finder: Finder, picture: Picture, record: Record) -> tuple[int, int] | None:
    """Width and height, when it is upright."""
    with suppress(Exception), _open(finder, picture, record) as image:
        return upright_sides(image)
    return None


@contextmanager
def _open(finder: Finder, picture: Picture, record: Record) -> Iterator[Image.Image]:
    if not (source := finder.find(picture, record)):
        raise FileNotFoundError
    with Image.open(source, formats=FORMATS) as image:
        if image.width * image.height > _MOST_DECODED_PIXELS:
            raise ValueError("the picture is too large")
        yield image
