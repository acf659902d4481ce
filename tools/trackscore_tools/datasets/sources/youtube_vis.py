"""YouTube-VIS and SA-Co: one JSON file of videos and tracks, which is held in memory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from trackscore._rows import values
from trackscore._rows.values import Fields
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import ObjectTrack, Phrase, Size, Video
from trackscore_tools.datasets.context import FoundVideo, ReadContext, errors_in

_ANNOTATIONS_PER_SECOND = 6


@dataclass
class _VideoEntry:
    """What one file says about one video."""

    video: Fields
    annotations: list[Fields] = field(default_factory=list)
    pairs: list[Fields] = field(default_factory=list)


def find_videos(context: ReadContext) -> list[FoundVideo]:
    videos: list[FoundVideo] = []
    for file in read.find_files(context.path, ".json", ".json.gz"):
        with context.skipping(file):
            contents = read.read_json(file)
            if context.path.is_dir() and not (isinstance(contents, dict) and contents.get("annotations")):
                context.leave_out("JSON files with no annotations table, such as a model's predictions")
                continue
            entries = _predictions(contents) if isinstance(contents, list) else _truth(contents)
            videos += (FoundVideo(file, partial(_load, file, id_, entry)) for id_, entry in entries.items())
    return videos


def with_ids(items: Any, name: str, id_key: str) -> list[tuple[str, Fields]]:
    """Each object of a list, after its value for `id_key`."""
    rows = (values.as_mapping(item, f"an item of {name}") for item in values.as_list(items, name))
    return [(read.as_name(row.get(id_key), f"{name}: {id_key}"), row) for row in rows]


def _truth(contents: Any) -> dict[str, _VideoEntry]:
    fields = values.as_mapping(contents, "the file")
    entries: dict[str, _VideoEntry] = {}
    for id_, video in with_ids(fields.get("videos"), "videos", "id"):
        if id_ in entries:
            raise ValueError(f"videos: the id {id_} repeats")
        entries[id_] = _VideoEntry(video)
    try:
        for id_, annotation in with_ids(fields.get("annotations"), "annotations", "video_id"):
            entries[id_].annotations.append(annotation)
        for id_, pair in with_ids(fields.get("video_np_pairs") or [], "video_np_pairs", "video_id"):
            entries[id_].pairs.append(pair)
    except KeyError as error:
        raise ValueError(f"video_id {error.args[0]} is not among the videos") from None
    return entries


def _predictions(contents: list[Any]) -> dict[str, _VideoEntry]:
    """A bare list of tracks, as a model writes them. Each video's size and length come from its masks."""
    entries: dict[str, _VideoEntry] = {}
    for id_, track in with_ids(contents, "the list of tracks", "video_id"):
        masks = values.as_list(track.get("segmentations"), "segmentations")
        if first := next(filter(None, masks), None):
            size = read.mask_size(first)
            video = {"height": size[0], "width": size[1], "length": len(masks)}
            entries.setdefault(id_, _VideoEntry(video)).annotations.append(track)
    return entries


def _load(file: Path, id_: str, entry: _VideoEntry, context: ReadContext) -> Video:
    with errors_in(f"{file}, video {id_}"):
        size = read.as_size(entry.video.get("height"), entry.video.get("width"))
        names = _file_names(id_, entry)
        by_category: defaultdict[str, list[ObjectTrack]] = defaultdict(list)
        for place, annotation in enumerate(entry.annotations):
            category = annotation.get("category_id")
            track = read_track(annotation, place, size, len(names))
            by_category["" if category is None else read.as_name(category, "category_id")].append(track)
        phrases = []
        for pair in entry.pairs:
            text = read.as_phrase(pair.get("noun_phrase"), "noun_phrase")
            category = read.as_name(pair.get("category_id"), "category_id")
            tracks = by_category.get(category, [])
            stated = pair.get("num_masklets")
            if text and stated in (None, len(tracks)):
                phrases.append(Phrase(text, tracks, category))
            else:
                context.leave_out(
                    "phrases that are blank, or whose num_masklets is not their number of tracks"
                )
        name = entry.video.get("video_name") or (names and PurePosixPath(names[0]).parent.name) or id_
        name = read.as_name(name, "video_name")
        pictures = _pictures(file, names, context)

    every_track = [track for tracks in by_category.values() for track in tracks]
    video = Video(
        name, size, read.frame_numbers(names), pictures, _ANNOTATIONS_PER_SECOND, every_track, phrases
    )
    video.source_id, video.source_indices = id_, range(len(names))
    return video


def _file_names(id_: str, entry: _VideoEntry) -> list[str]:
    names = entry.video.get("file_names")
    if names is None:
        length = values.as_integer(entry.video.get("length"), "file_names or length")
        if not 0 <= length <= 1_000_000:
            raise ValueError(f"length cannot be {length}")
        return [f"{id_}/{index:05d}.jpg" for index in range(length)]
    return [
        values.as_text(name, "file_names").replace("\\", "/") for name in values.as_list(names, "file_names")
    ]


def _pictures(file: Path, names: Sequence[str], context: ReadContext) -> list[Path]:
    folder = file.parent
    # Downloads differ in where they keep the pictures.
    candidates = [
        base / name
        for base in (folder, folder / file.stem, folder.parent / file.stem)
        for name in ("JPEGImages", "JPEGImages_24fps", "")
    ]
    # SA-Co keeps annotation/ beside media/, which has a folder for each of its sources.
    candidates += sorted(folder.parent.glob("media/*/JPEGImages*"))
    found = (place for place in candidates if names and read.listed((place / names[0]).parent))
    pictures_dir = context.frames_dir or next(found, candidates[0])
    return [pictures_dir / name for name in names]


def read_track(annotation: Fields, place: int, size: Size, length: int) -> ObjectTrack:
    name = read.as_name(place if annotation.get("id") is None else annotation["id"], "an annotation's id")
    if annotation.get("iscrowd") not in (None, 0, "0"):
        # A crowd is not one object, and a phrase that covers one has no right answer.
        return ObjectTrack(name, unknown=set(range(length)))
    masks, boxes = annotation.get("segmentations"), annotation.get("bboxes")
    use_masks = boxes is None or (masks is not None and any(values.as_list(masks, "segmentations")))
    label = f"annotation {name}: {'segmentations' if use_masks else 'bboxes'}"
    shapes = values.as_list(masks if use_masks else boxes, label)
    if len(shapes) != length:
        raise ValueError(f"{label} has {len(shapes)} items for {length} frames")
    if use_masks:
        return ObjectTrack(
            name, read.mask_detections(dict(enumerate(shapes)), size, owner=f"annotation {name}")
        )
    track = ObjectTrack(name)
    for index, box in enumerate(shapes):
        if box is not None:
            left, top, width, height = (
                values.as_number(v, label) for v in values.as_list(box, label, length=4)
            )
            if detection := read.box_detection(left, top, width, height, size):
                track.detections[index] = detection
    return track
