"""A video's pictures: checks them against its annotations, and makes upright or resized copies."""

import hashlib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from PIL import Image

from trackscore_server.verifiers.rows import Sides
from trackscore_server.verifiers.tracks.formats.qwen import (
    QWEN_CELL_PIXELS,
    QWEN_LEAST_PIXELS,
    QWEN_MOST_PIXELS,
    qwen_resize,
)
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import Video
from trackscore_tools.datasets.context import CorruptFile, ReadContext, errors_in
from trackscore_tools.files.text import replacing
from trackscore_tools.pictures import turn_of, upright, upright_sides

_JPEG_QUALITY = 92
EASYR1_LEAST_PIXELS = 262_144
"""Its default `data.min_pixels`. It enlarges a smaller picture, so the model answers in other pixels."""


def match_pictures(video: Video, context: ReadContext) -> None:
    """Finds each frame's picture, whatever its digits or ending, and drops the frames that have none.

    A whole sequence keeps them, since its benchmark counts them.
    A video with no picture at all stays as it is: its rows name the places where they belong.
    Raises `CorruptFile` if the pictures are of other frames, or of another shape.
    """
    if (video.movie and video.movie.is_file()) or not video.pictures:
        return
    context.depend_on(*{picture.parent for picture in video.pictures})
    by_stem = cache(lambda folder: {path.stem: path for path in read.listed(folder)})
    by_number = cache(read.numbered)

    def find(path: Path) -> Path | None:
        if path.is_file():
            return path
        number = read.frame_number(path)
        return by_stem(path.parent).get(path.stem) or (
            None if number is None else by_number(path.parent).get(number)
        )

    found = {index: path for index, wanted in enumerate(video.pictures) if (path := find(wanted))}
    folder = video.pictures[0].parent
    if not found:
        # A folder of extracted frames holds only those that earlier rows used.
        if by_stem(folder) and not video.movie:
            raise CorruptFile(
                folder, f"none of its pictures is of an annotated frame, such as {video.pictures[0].name}"
            )
        return
    check_shapes(video, [found[min(found)]])
    video.pictures = [found.get(index, wanted) for index, wanted in enumerate(video.pictures)]
    if (missing := len(video.pictures) - len(found)) and not (video.movie or context.whole):
        context.leave_out("annotated frames that have no picture", missing)
        _keep_frames(video, list(found))


def check_shapes(video: Video, pictures: Sequence[Path]) -> None:
    """A picture may be scaled, since rows are on the grid. Raises `CorruptFile` for one of another shape."""
    for picture in pictures:
        if size := read.picture_size(picture):
            with errors_in(picture):
                read.check_shape(size, video.size, "it is")


def keep_one_size(video: Video, used: Collection[int], context: ReadContext) -> bool:
    """Drops the frames at another size, if the pictures change size. Returns whether it did.

    A mask has a size of its own, but a box does not say in which picture's pixels it is. The ends and the
    `used` frames are looked at first, since opening all of a dataset's pictures would take hours.
    """
    if all(seen.mask is not None for track in video.tracks for seen in track.detections.values()):
        return False
    size_of = cache(lambda index: read.picture_size(video.pictures[index]))
    every = range(len(video.pictures))
    if len({size_of(index) for index in (*every[:1], *used, *every[-1:])} - {None}) < 2:
        return False
    sizes = list(dict.fromkeys(filter(None, map(size_of, every))))
    kept = video.size if video.size in sizes else sizes[0]
    indices = [index for index in every if size_of(index) == kept]
    other = next(size for size in sizes if size != kept)
    context.leave_out(
        f"frames of {video.name} whose size changes from {kept[1]} x {kept[0]} to {other[1]} x {other[0]}",
        len(every) - len(indices),
    )
    _keep_frames(video, indices)
    return True


def _keep_frames(video: Video, indices: Sequence[int]) -> None:
    """Drops all the other frames, so that no row can say anything about them."""
    new = {old: place for place, old in enumerate(indices)}
    for track in video.tracks:
        track.detections = {new[old]: seen for old, seen in track.detections.items() if old in new}
        track.unknown = {new[old] for old in track.unknown if old in new}
        track.covered = {new[old] for old in track.covered if old in new}
    video.frames, video.pictures = [video.frames[i] for i in indices], [video.pictures[i] for i in indices]
    video.source_indices = [video.source_indices[i] for i in indices] if video.source_indices else ()
    video.annotations_per_second /= read.usual_gap(indices)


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
        with errors_in(path), Image.open(path) as image:
            own = upright_sides(image)
            sides = sides or self.sides_for(own)
            # Some trainers' loaders follow the EXIF tag and some do not, so no row may depend on it.
            if sides == own and not turn_of(image):
                return path
            copy, changed = self._place(path, sides), path.stat().st_mtime_ns
            # A copy gets its original's time of change, and is stale if that differs in either direction:
            # a picture that was unpacked from an archive may be older than the one that it replaced.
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
    """A video's name from a dataset, made safe to use as the name of one folder."""
    return re.sub(r"^\.|[^\w.-]", "_", name)[:200] or "_"
