"""DAVIS and YouTube-VOS: one PNG of object ids a frame, and perhaps expressions that describe the objects."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import CorruptFile, Found, Reading, Track, Video
from trackscore_tools.datasets.sources.expressions import EXPRESSIONS, as_phrases, ids_by_text, read_entries
from trackscore_tools.datasets.sources.labels import read_objects
from trackscore_tools.datasets.sources.object_folders import read_object_folders

_FRAMES_PER_SECOND = 24
_RESOLUTION = re.compile("[0-9]+p|Full-Resolution")
# The first that a download has. 2017's lists hold 2016's videos on the same sides.
_LISTS = ("ImageSets/2017", "ImageSets/2016", "ImageSets/480p", "ImageSets")
_HELD_OUT_LISTS = ("val", "test", "test-dev", "test-challenge")


@dataclass(frozen=True)
class _Place:
    masks: Path
    annotations: Path
    """The folder of all the dataset's masks."""
    is_by_object: bool

    @property
    def root(self) -> Path:
        return self.annotations.parent

    @property
    def identity(self) -> tuple[Path, str]:
        """Only the copies of one video share it."""
        parts = self.masks.relative_to(self.annotations).parts
        return self.root, "/".join(
            part for part in parts[:-1] if not _RESOLUTION.fullmatch(part)
        ) + f"/{parts[-1]}"


def find_videos(reading: Reading) -> list[Found]:
    path, named = reading.path, None
    if not path.is_dir():
        named, path = path if path.suffix.lower() == ".json" else None, path.parent
        if path.parent.name == "meta_expressions":
            path = path.parent.parent / path.name
    places: dict[tuple[Path, str], _Place] = {}
    for place in _find_places(path):
        if places.setdefault(place.identity, place) != place:
            reading.leave_out("further copies of a video, such as another resolution")

    expressions = cache(partial(_read_expressions, named=named, reading=reading))
    lists = cache(_official_lists)
    counts, videos = Counter(place.masks.name for place in places.values()), []
    for place in places.values():
        own = place.masks.name
        home = place.root / "JPEGImages" / place.masks.relative_to(place.annotations)
        home = reading.frames_dir / own if reading.frames_dir else home
        # Two datasets or splits may number their videos alike.
        name = own if counts[own] == 1 else place.masks.relative_to(path).as_posix()
        file, entries = expressions(place.root)
        load = partial(_load, place, name, home, file, entries.get(own))
        videos.append(Found(place.masks, load, lists(place.root).get(own)))
    return videos


def _find_places(path: Path) -> list[_Place]:
    found = []
    for folder, folders, names in read.walk(path):
        folders[:] = [name for name in folders if name != "JPEGImages"]
        if any(name.lower().endswith(".png") and read.frame_number(name) is not None for name in names):
            found.append(folder)
    places = []
    for folder in found:
        if annotations := next((up for up in folder.parents[:3] if up.name.startswith("Annotations")), None):
            by_object = _is_an_object(folder, annotations)
            places.append(_Place(folder.parent if by_object else folder, annotations, by_object))
    # A download may hold other PNGs too, such as scribbles or a method's results.
    return list(dict.fromkeys(places)) or [_Place(folder, folder.parent, False) for folder in found]


def _is_an_object(folder: Path, annotations: Path) -> bool:
    """Whether it is `VIDEO/001`, and not a video in a folder such as `480p`."""
    if folder.parent == annotations or _RESOLUTION.fullmatch(folder.parent.name):
        return False
    pictures = annotations.parent / "JPEGImages" / folder.relative_to(annotations)
    return not pictures.is_dir() and (folder.name.isdigit() or bool(read.listed(pictures.parent)))


def _official_lists(root: Path) -> dict[str, bool]:
    """Whether each listed video is held out."""
    for folder in _LISTS:
        train = read.names_in(root / folder / "train.txt")
        held = set().union(*(read.names_in(root / folder / f"{name}.txt") for name in _HELD_OUT_LISTS))
        if held:
            # DAVIS 2016 lists each picture's path.
            sides = ((train, False), (held, True))
            return {Path(line).parent.name or line: side for lines, side in sides for line in lines}
    return {}


def _read_expressions(root: Path, *, named: Path | None, reading: Reading) -> tuple[Path, values.Fields]:
    """The file, and its entries by video."""
    places = (root / EXPRESSIONS, root.parent / "meta_expressions" / root.name / EXPRESSIONS)
    if file := named or next((place for place in places if place.is_file()), None):
        with read.skipping(file, reading):
            return file, read_entries(file)
    return root, {}


def _load(
    place: _Place, name: str, home: Path, text_file: Path, texts: Any, reading: Reading
) -> Video | None:
    reading.depend_on(home)
    if place.is_by_object:
        video = read_object_folders(place.masks, home, _FRAMES_PER_SECOND, reading)
    else:
        video = _read_label_folder(place.masks, home)
        if (
            len(video.frames) > 1
            and video.tracks
            and all(len(track.sightings) == 1 for track in video.tracks)
        ):
            # As in YouTube-VOS's validation set. An object that a later mask lacks is then not hidden at all.
            reading.leave_out("videos whose masks show each object only where it first appears")
            return None
    video.name, video.footage = name, place.masks.name
    video.annotations_per_second /= median(
        [later - earlier for earlier, later in pairwise(video.frames)] or [1]
    )
    if texts is not None:
        with read.skipping(f"{text_file}, video {place.masks.name}", reading):
            tracks = {track.name.lstrip("0") or "0": track for track in video.tracks}
            video.phrases = as_phrases(ids_by_text(texts, "obj_id", reading), tracks, "obj_id", reading)
    return video


def _read_label_folder(folder: Path, home: Path) -> Video:
    with read.blaming(folder):
        pngs = read.numbered_pngs(folder)
    size = read.first_size(home) or read.picture_size(next(iter(pngs.values())))
    if size is None:
        raise CorruptFile(folder, "its first mask is not a file")
    rles = read_objects(list(pngs.values()), size)
    with read.blaming(folder):
        tracks = [
            Track(str(id_), read.mask_sightings(rles[id_], size, owner=f"object {id_}"))
            for id_ in sorted(rles)
        ]
    pictures = [home / f"{png.stem}.jpg" for png in pngs.values()]
    return Video(folder.name, *size, list(pngs), pictures, _FRAMES_PER_SECOND, tracks)
