"""DAVIS and YouTube-VOS: one PNG of object ids a frame, and perhaps expressions that describe the objects."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import Video
from trackscore_tools.datasets.context import FoundVideo, ReadContext
from trackscore_tools.datasets.sources.expressions import (
    EXPRESSIONS,
    as_phrases,
    read_entries,
    read_expressions,
)
from trackscore_tools.datasets.sources.png_masks import read_label_folder, read_object_folders

_FRAMES_PER_SECOND = 24
_RESOLUTION = re.compile("[0-9]+p|Full-Resolution")
# Folders with the lists of each split. The first that exists is read: 2017's agree with 2016's.
_LISTS = ("ImageSets/2017", "ImageSets/2016", "ImageSets/480p", "ImageSets")
_HELD_OUT_LISTS = ("val", "test", "test-dev", "test-challenge")


@dataclass(frozen=True)
class _MaskFolder:
    """Where one video's masks are."""

    masks: Path
    annotations: Path
    """The folder of all the dataset's masks."""
    is_by_object: bool
    """Whether it has a folder for each object."""

    @property
    def root(self) -> Path:
        return self.annotations.parent

    @property
    def identity(self) -> tuple[Path, str]:
        """The same for the copies of one video at different resolutions, and for no two others."""
        *folders, name = self.masks.relative_to(self.annotations).parts
        return self.root, "/".join([*(part for part in folders if not _RESOLUTION.fullmatch(part)), name])


def find_videos(context: ReadContext) -> list[FoundVideo]:
    path = context.folder
    named = context.path if path != context.path and context.path.suffix.lower() == ".json" else None
    if path != context.path and path.parent.name == "meta_expressions":
        path = path.parent.parent / path.name
    places: dict[tuple[Path, str], _MaskFolder] = {}
    for place in _find_mask_folders(path):
        if places.setdefault(place.identity, place) != place:
            context.leave_out("further copies of a video, such as another resolution")

    expressions = cache(partial(_read_expressions, named=named, context=context))
    lists = cache(_official_lists)
    counts, videos = Counter(place.masks.name for place in places.values()), []
    for place in places.values():
        own = place.masks.name
        pictures_dir = place.root / "JPEGImages" / place.masks.relative_to(place.annotations)
        pictures_dir = context.frames_dir / own if context.frames_dir else pictures_dir
        # Two datasets or splits may number their videos alike.
        name = own if counts[own] == 1 else place.masks.relative_to(path).as_posix()
        file, entries = expressions(place.root)
        load = partial(_load, place, name, pictures_dir, file, entries.get(own))
        videos.append(FoundVideo(place.masks, load, lists(place.root).get(own)))
    return videos


def _find_mask_folders(path: Path) -> list[_MaskFolder]:
    found = []
    for folder, folders, names in read.walk(path):
        folders[:] = [name for name in folders if name != "JPEGImages"]
        if any(name.lower().endswith(".png") and read.frame_number(name) is not None for name in names):
            found.append(folder)
    places = []
    for folder in found:
        if annotations := next((up for up in folder.parents[:3] if up.name.startswith("Annotations")), None):
            by_object = _is_an_object(folder, annotations)
            places.append(_MaskFolder(folder.parent if by_object else folder, annotations, by_object))
    # A download may hold other PNGs too, such as scribbles or a method's results.
    return list(dict.fromkeys(places)) or [_MaskFolder(folder, folder.parent, False) for folder in found]


def _is_an_object(folder: Path, annotations: Path) -> bool:
    """Whether it is `VIDEO/001`, and not a video in a folder such as `480p`."""
    if folder.parent == annotations or _RESOLUTION.fullmatch(folder.parent.name):
        return False
    pictures = annotations.parent / "JPEGImages" / folder.relative_to(annotations)
    return not pictures.is_dir() and (folder.name.isdigit() or bool(read.listed(pictures.parent)))


def _official_lists(root: Path) -> dict[str, bool]:
    """Whether each listed video is held out."""
    for folder in _LISTS:
        sides = {
            # DAVIS 2016 lists each picture's path.
            Path(line).parent.name or line: name != "train"
            for name in ("train", *_HELD_OUT_LISTS)
            for line in read.read_text(root / folder / f"{name}.txt", optional=True).split()
        }
        if any(sides.values()):
            return sides
    return {}


def _read_expressions(root: Path, *, named: Path | None, context: ReadContext) -> tuple[Path, values.Fields]:
    """The file, and its entries by video."""
    places = (root / EXPRESSIONS, root.parent / "meta_expressions" / root.name / EXPRESSIONS)
    if file := named or next((place for place in places if place.is_file()), None):
        with context.skipping(file):
            return file, read_entries(file)
    return root, {}


def _load(
    place: _MaskFolder, name: str, pictures_dir: Path, text_file: Path, texts: Any, context: ReadContext
) -> Video | None:
    context.depend_on(pictures_dir)
    if place.is_by_object:
        video = read_object_folders(place.masks, pictures_dir, _FRAMES_PER_SECOND, context)
    else:
        video = read_label_folder(place.masks, pictures_dir, _FRAMES_PER_SECOND)
        if len(video.frames) > 1 and {len(track.detections) for track in video.tracks} == {1}:
            # As in YouTube-VOS's validation set, where later masks omit objects that are still in view.
            context.leave_out("videos whose masks show each object only where it first appears")
            return None
    video.name, video.original = name, place.masks.name
    video.annotations_per_second /= read.usual_gap(video.frames)
    if texts is not None:
        with context.skipping(f"{text_file}, video {place.masks.name}"):
            tracks = {track.name.lstrip("0") or "0": track for track in video.tracks}
            video.phrases = as_phrases(read_expressions(texts, "obj_id", context), tracks, "obj_id", context)
    return video
