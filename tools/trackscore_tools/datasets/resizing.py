"""Copies of pictures, upright and at another size."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from trackscore_server.verifiers.rows import Sides
from trackscore_server.verifiers.tracks.formats.qwen import (
    QWEN_CELL_PIXELS,
    QWEN_LEAST_PIXELS,
    QWEN_MOST_PIXELS,
    qwen_resize,
)
from trackscore_tools.datasets.reading import blaming
from trackscore_tools.files.text import replacing
from trackscore_tools.pictures import turn_of, upright, upright_sides

_JPEG_QUALITY = 92
EASYR1_LEAST_PIXELS = 262_144
"""Its default `data.min_pixels`. It enlarges a smaller picture, so the model answers in other pixels."""


@dataclass(frozen=True)
class Resizer:
    folder: Path
    max_side: int | None = None
    for_qwen: bool = False
    """Whether to make pictures that Qwen2.5-VL's processor leaves as they are."""
    least_pixels: int = QWEN_LEAST_PIXELS
    """With `for_qwen`: the trainer would enlarge a picture that has fewer. `max_side` comes first."""

    def sides_for(self, sides: Sides) -> Sides:
        scale = min((self.max_side or max(sides)) / max(sides), 1)
        width, height = (max(round(side * scale), 1) for side in sides)
        if not self.for_qwen:
            return width, height
        # The lower of the two libraries' limits for a picture, so that neither resizes it.
        limit = QWEN_MOST_PIXELS["transformers"]
        large = qwen_resize((width, height), limit, self.least_pixels)
        if not self.max_side or max(large) <= self.max_side:
            return large
        width, height = qwen_resize((width, height), limit)
        longest = self.max_side - self.max_side % QWEN_CELL_PIXELS
        return qwen_resize((min(width, longest), min(height, longest)), limit)

    def copy(self, path: Path, sides: Sides | None = None) -> Path:
        """The picture upright and at `sides`, by default at `sides_for` its own. Raises `CorruptFile`.

        A picture that is not there gives the place where its copy belongs, if `sides` says which that is.
        """
        if not path.is_file():
            return self._place(path, sides) if sides else path
        with blaming(path), Image.open(path) as image:
            own = upright_sides(image)
            sides = sides or self.sides_for(own)
            # Some trainers' loaders follow the EXIF tag and some do not, so no row may depend on it.
            if sides == own and not turn_of(image):
                return path
            copy, changed = self._place(path, sides), path.stat().st_mtime_ns
            # A copy has its original's time. To be newer is not enough, as unpacked files keep old times.
            if copy.is_file() and copy.stat().st_mtime_ns == changed:
                return copy
            resized = upright(image).convert("RGB").resize(sides, Image.Resampling.LANCZOS)
        # Pillow would write the original's XMP again, which may hold the orientation too.
        resized.info.clear()
        save_jpeg(resized, copy)
        os.utime(copy, ns=(changed, changed))
        return copy

    def _place(self, path: Path, sides: Sides) -> Path:
        # The digest keeps apart the folders that have one name in different datasets.
        digest = hashlib.sha256(bytes(path.parent)).hexdigest()[:8]
        name = f"{safe_name(path.parent.name)}-{sides[0]}x{sides[1]}-{digest}"
        return self.folder / name / (path.name if path.suffix == ".jpg" else f"{path.name}.jpg")


def save_jpeg(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        image.save(draft, "JPEG", quality=_JPEG_QUALITY)


def safe_name(name: str) -> str:
    """A dataset's word for a video, as the name of one folder."""
    return re.sub(r"^\.|[^\w.-]", "_", name)[:200] or "_"
