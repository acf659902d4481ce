"""SA-V: JSON beside an mp4 for the training set, and one folder of PNGs an object for the other two."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import ObjectTrack, Video
from trackscore_tools.datasets.context import FoundVideo, ReadContext
from trackscore_tools.datasets.sources.png_masks import read_object_folders
from trackscore_tools.datasets.videos import frames_folder

_FRAMES_PER_ANNOTATION = 4
_ANNOTATIONS_PER_SECOND = 6
_PNG_FOLDER = "Annotations_6fps"
_JSON_NAME = re.compile(r"(.+)_(manual|auto)\.json(?:\.gz)?")
_PLAIN_NAME = re.compile(r"\w[\w.-]*")


def find_videos(context: ReadContext) -> list[FoundVideo]:
    path = context.path
    for folder in (path, *path.parents):
        if folder.parent.name == _PNG_FOLDER:
            return [_from_pngs(folder, context)]
    if path.suffix == ".mp4":
        beside = [path.with_name(f"{path.stem}_{kind}.json") for kind in ("manual", "auto")]
        return _find_in_json([file for file in beside if file.exists()], context)
    if not path.is_dir():
        return _find_in_json([path], context)
    videos: list[FoundVideo] = []
    for folder, folders, names in read.walk(path):
        if folder.name == _PNG_FOLDER:
            videos += (_from_pngs(folder / name, context) for name in folders)
        if folder.name in (_PNG_FOLDER, "JPEGImages_24fps"):
            folders.clear()
        videos += _find_in_json([folder / name for name in names if _JSON_NAME.fullmatch(name)], context)
    return videos


def _find_in_json(files: list[Path], context: ReadContext) -> list[FoundVideo]:
    by_movie: defaultdict[Path, dict[str, Path]] = defaultdict(dict)
    for file in files:
        stem, kind = match.groups() if (match := _JSON_NAME.fullmatch(file.name)) else (file.stem, "masklet")
        if context.masklets in ("all", kind) or not match:
            by_movie[file.with_name(f"{stem}.mp4")][kind] = file
    return [
        FoundVideo(max(kinds.values()), partial(_from_json, movie, kinds))
        for movie, kinds in by_movie.items()
    ]


def _from_json(movie: Path, files: dict[str, Path], context: ReadContext) -> Video | None:
    """The manual and the automatic masklets as one video; either can do without the other."""
    context.depend_on(movie, *files.values())
    video = None
    for kind, file in sorted(files.items(), reverse=True):
        with context.skipping(file):
            part = _read_masklets(file, kind, movie, context)
            video = _merge(video, part) if video else part
    return video


def _merge(one: Video, other: Video) -> Video:
    if one.size != other.size:
        raise ValueError("the video's size differs from that in the manual file")
    longer, shorter = (one, other) if len(one.frames) >= len(other.frames) else (other, one)
    for track in shorter.tracks:
        track.unknown.update(range(len(shorter.frames), len(longer.frames)))
    longer.tracks = [*one.tracks, *other.tracks]
    return longer


def _read_masklets(file: Path, kind: str, movie: Path, context: ReadContext) -> Video:
    fields = values.as_mapping(read.read_json(file), "the file")
    size = read.as_size(
        fields.get("video_height"), fields.get("video_width"), ("video_height", "video_width")
    )
    by_frame = [
        values.as_list(masks, f"masklet[{index}]")
        for index, masks in enumerate(values.as_list(fields.get("masklet"), "masklet"))
    ]
    ids = fields.get("masklet_id")
    if ids is None:
        ids = list(range(max(map(len, by_frame), default=0)))
    ids = [read.as_name(id_, "masklet_id") for id_ in values.as_list(ids, "masklet_id")]
    for index, masks in enumerate(by_frame):
        if len(masks) != len(ids):
            raise ValueError(f"masklet[{index}] has {len(masks)} masks for {len(ids)} objects")
    tracks = []
    for place, id_ in enumerate(ids):
        rles = {index: masks[place] for index, masks in enumerate(by_frame)}
        # Both files number their objects from 0.
        tracks.append(ObjectTrack(f"{kind}/{id_}", read.mask_detections(rles, size, owner=f"object {id_}")))

    # The name becomes a folder, so the one in the file is taken only if it cannot lead elsewhere.
    name = fields.get("video_id")
    name = name if isinstance(name, str) and _PLAIN_NAME.fullmatch(name) else movie.stem
    frames = [index * _FRAMES_PER_ANNOTATION for index in range(len(by_frame))]
    pictures_dir = frames_folder(name, movie, file, context)
    pictures = [pictures_dir / f"{frame:05d}.jpg" for frame in frames]
    return Video(name, size, frames, pictures, _ANNOTATIONS_PER_SECOND, tracks, movie=movie)


def _from_pngs(folder: Path, context: ReadContext) -> FoundVideo:
    pictures_dir = (context.frames_dir or folder.parent.parent / "JPEGImages_24fps") / folder.name
    return FoundVideo(folder, partial(read_object_folders, folder, pictures_dir, _ANNOTATIONS_PER_SECOND))
