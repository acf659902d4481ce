"""Small copies of the frames that rows name.

Rows are not trusted. Only what decodes as a picture is used, it is encoded anew, and no URL is fetched.
"""

import base64
import io
import math
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from trackscore_server.files.chats import Picture
from trackscore_server.rows.pictures import FORMATS

_QUALITY = 60
# What a busy photograph takes at that quality, as base64.
_BYTES_PER_PIXEL = 0.13
_LEAST_PIXELS, _MOST_PIXELS = 256 * 144, 960 * 540


@dataclass(frozen=True)
class Thumbnail:
    url: str
    width: int
    height: int


class Thumbnails:
    """Sized so that `count` of them take about `budget_bytes`. Relative paths are tried under `folders`."""

    def __init__(self, folders: Sequence[Path], *, count: int, budget_bytes: int) -> None:
        self._folders = folders
        self._pixels = min(max(budget_bytes / max(count, 1) / _BYTES_PER_PIXEL, _LEAST_PIXELS), _MOST_PIXELS)
        self._made: dict[Picture, Thumbnail | None] = {}

    def get(self, picture: Picture) -> Thumbnail | None:
        if picture not in self._made:
            self._made[picture] = None
            # Decoders fail on damaged files in many ways, and each means a blank canvas.
            with suppress(Exception), warnings.catch_warnings():
                warnings.simplefilter("error", Image.DecompressionBombWarning)
                if source := self._find(picture):
                    self._made[picture] = self._shrink(source)
        return self._made[picture]

    def _find(self, picture: Picture) -> io.BytesIO | Path | None:
        if isinstance(picture.source, bytes):
            return io.BytesIO(picture.source)
        if picture.source.startswith("data:"):
            return io.BytesIO(base64.b64decode(picture.source.partition(",")[2]))
        # A path that starts with two slashes names another machine on Windows.
        if not picture.path or picture.path.replace("\\", "/").startswith("//"):
            return None
        path = Path(picture.path)
        places = [folder / path for folder in self._folders]
        # Rows often come from another machine, so the end of the path is tried too.
        tails = [Path(*path.parts[-length:]) for length in (3, 2) if len(path.parts) > length]
        places += (folder / tail for folder in self._folders for tail in tails)
        return next(filter(os.path.isfile, places), None)

    def _shrink(self, source: io.BytesIO | Path) -> Thumbnail:
        with Image.open(source, formats=FORMATS) as image:
            scale = min(math.sqrt(self._pixels / (image.width * image.height)), 1)
            size = (max(round(image.width * scale), 1), max(round(image.height * scale), 1))
            image.draft("RGB", size)
            small = image.convert("RGB").resize(size, Image.Resampling.LANCZOS)
        small.info.clear()
        encoded = io.BytesIO()
        small.save(encoded, "WEBP", quality=_QUALITY, method=2)
        return Thumbnail(f"data:image/webp;base64,{base64.b64encode(encoded.getvalue()).decode()}", *size)
