"""Copies of pictures at another size."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from trackscore_server.build.reading import blaming, picture_size
from trackscore_server.files.text import replacing
from trackscore_server.rows.metadata import Sides
from trackscore_server.rows.pictures import QWEN_CELL_PIXELS, QWEN_MOST_PIXELS, qwen_resize

_JPEG_QUALITY = 92


@dataclass(frozen=True)
class Resizer:
    folder: Path
    max_side: int | None = None
    for_qwen: bool = False
    """Whether to make pictures that Qwen2.5-VL's processor leaves as they are."""

    def sides_for(self, sides: Sides) -> Sides:
        scale = min((self.max_side or max(sides)) / max(sides), 1)
        width, height = (max(round(side * scale), 1) for side in sides)
        if not self.for_qwen:
            return width, height
        # The lower of the two libraries' limits for a picture, so that neither resizes it.
        limit = QWEN_MOST_PIXELS["transformers"]
        width, height = qwen_resize((width, height), limit)
        if self.max_side:
            longest = self.max_side - self.max_side % QWEN_CELL_PIXELS
            return qwen_resize((min(width, longest), min(height, longest)), limit)
        return width, height

    def copy(self, path: Path, sides: Sides | None = None) -> Path:
        """The picture at `sides`, by default at `sides_for` its own. Raises `CorruptFile`.

        A picture that is not there gives the place where its copy belongs, if `sides` says which that is.
        """
        if not (self.max_side or self.for_qwen):
            return path
        own = (size := picture_size(path)) and size[::-1]
        sides = sides or (own and self.sides_for(own))
        if sides is None or sides == own:
            return path
        # The digest keeps apart the folders that have one name in different datasets.
        digest = hashlib.sha256(bytes(path.parent)).hexdigest()[:8]
        name = f"{safe_name(path.parent.name)}-{sides[0]}x{sides[1]}-{digest}"
        copy = self.folder / name / (path.name if path.suffix == ".jpg" else f"{path.name}.jpg")
        if own and not (copy.is_file() and copy.stat().st_mtime >= path.stat().st_mtime):
            with blaming(path), Image.open(path) as image:
                resized = image.convert("RGB").resize(sides, Image.Resampling.LANCZOS)
            save_jpeg(resized, copy)
        return copy


def save_jpeg(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        image.save(draft, "JPEG", quality=_JPEG_QUALITY)


def safe_name(name: str) -> str:
    """A dataset's word for a video, as the name of one folder."""
    return re.sub(r"^\.|[^\w.-]", "_", name)[:200] or "_"
