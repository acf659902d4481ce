"""DAVIS and YouTube-VOS: one PNG of object ids a frame, and perhaps expressions that describe the objects."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from trackscore._rows import values
from trackscore_server.build.annotations import CorruptFile, Loader, Phrase, Reading, Track, Video
from trackscore_server.build.sources import reading as read
from trackscore_server.verifiers.tracks.arrays import Bools

_FRAMES_PER_SECOND = 24
_EXPRESSIONS = "meta_expressions.json"
_VOID = _WHITE = 255


def find_videos(reading: Reading) -> list[Loader]:
    path, named = reading.path, None
    if not path.is_dir():
        named, path = path if path.suffix.lower() == ".json" else None, path.parent
        if path.parent.name == "meta_expressions":
            path = path.parent.parent / path.name
    found = []
    for folder, folders, names in read.walk(path):
        folders[:] = [name for name in folders if name != "JPEGImages"]
        if any(name.lower().endswith(".png") and read.frame_number(name) is not None for name in names):
            found.append(folder)
    # A download may hold other PNGs too, such as scribbles or a method's results.
    annotated = [folder for folder in found if _annotations_folder(folder)]

    @cache
    def expressions(root: Path) -> tuple[Path, values.Fields]:
        return _read_expressions(root, named, reading)

    videos: dict[str, Loader] = {}
    for folder in annotated or found:
        annotations = _annotations_folder(folder) or folder.parent
        home = annotations.parent / "JPEGImages" / folder.relative_to(annotations)
        home = reading.frames_dir / folder.name if reading.frames_dir else home
        if folder.name in videos:
            reading.leave_out("further copies of a video, such as another resolution")
        else:
            videos[folder.name] = partial(_load, folder, home, *expressions(annotations.parent), reading)
    return list(videos.values())


def _annotations_folder(video: Path) -> Path | None:
    return next((folder for folder in video.parents[:2] if folder.name.startswith("Annotations")), None)


def _read_expressions(root: Path, named: Path | None, reading: Reading) -> tuple[Path, values.Fields]:
    """The file, and its entries by video."""
    places = (root / _EXPRESSIONS, root.parent / "meta_expressions" / root.name / _EXPRESSIONS)
    file = named or next((place for place in places if place.is_file()), None)
    if file:
        try:
            with read.blaming(file):
                videos = values.as_mapping(read.read_json(file), "the file").get("videos")
                return file, values.as_mapping(videos, "videos")
        except CorruptFile as fault:
            reading.skip(fault)
    return root, {}


def _load(folder: Path, home: Path, text_file: Path, texts: values.Fields, reading: Reading) -> Video:
    with read.blaming(folder):
        pngs = read.numbered_pngs(folder)
    pictures = [home / f"{png.stem}.jpg" for png in pngs.values()]
    size = read.picture_size(pictures[0]) or read.picture_size(next(iter(pngs.values())))
    if size is None:
        raise CorruptFile(folder, "its first mask is not a file")
    rles: defaultdict[int, dict[int, Any]] = defaultdict(dict)
    for index, png in enumerate(pngs.values()):
        for id_, bitmap in _objects(png, size):
            rles[id_][index] = read.encode(bitmap)
    with read.blaming(folder):
        tracks = {
            str(id_): Track(str(id_), read.mask_sightings(rles[id_], size, owner=f"object {id_}"))
            for id_ in sorted(rles)
        }
    phrases: list[Phrase] = []
    try:
        with read.blaming(f"{text_file}, video {folder.name}"):
            phrases = _phrases(texts.get(folder.name), tracks, reading)
    except CorruptFile as fault:
        reading.skip(fault)
    step = median([later - earlier for earlier, later in pairwise(pngs)] or [1])
    rate = _FRAMES_PER_SECOND / step
    return Video(folder.name, *size, list(pngs), pictures, rate, list(tracks.values()), phrases)


def _objects(png: Path, size: read.Size) -> Iterator[tuple[int, Bools]]:
    labels, palette = read.read_labels(png, size)
    ids = np.unique(labels[labels > 0]).astype(int).tolist()
    if palette:
        ids = [id_ for id_ in ids if id_ != _VOID]
    elif _WHITE in ids:
        if len(ids) > 1:
            raise CorruptFile(
                png, "the mask has white and other greys, so its ids are lost; use a palette PNG"
            )
        yield 1, labels > 0
        return
    for id_ in ids:
        yield id_, labels == id_


def _phrases(entry: Any, tracks: dict[str, Track], reading: Reading) -> list[Phrase]:
    if entry is None:
        return []
    listed = values.as_mapping(entry, "the entry").get("expressions")
    items = listed if isinstance(listed, list) else values.as_mapping(listed, "expressions").values()
    # One text may be listed once for each object that it fits, and then it asks for them all.
    by_text: defaultdict[str, set[str]] = defaultdict(set)
    for item in items:
        fields = values.as_mapping(item, "an expression")
        text, ids = read.as_phrase(fields.get("exp"), "exp"), fields.get("obj_id")
        if ids is None or not text:
            reading.leave_out("expressions without text or obj_id")
        else:
            by_text[text].update(read.as_name(id_, "obj_id") for id_ in (ids if type(ids) is list else [ids]))
    phrases = []
    for text, names in sorted(by_text.items()):
        if names <= tracks.keys():
            phrases.append(Phrase(text, [track for name, track in tracks.items() if name in names]))
        else:
            reading.leave_out("expressions whose obj_id is in no mask")
    return phrases
