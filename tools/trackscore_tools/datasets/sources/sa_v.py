"""SA-V: JSON beside an mp4 for the training set, and one folder of PNGs an object for the other two."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import CorruptFile, Found, Reading, Track, Video
from trackscore_tools.datasets.sources.object_folders import read_object_folders
from trackscore_tools.datasets.stamps import frames_folder

_FRAMES_PER_ANNOTATION = 4
_ANNOTATIONS_PER_SECOND = 6
_PNG_FOLDER = "Annotations_6fps"
_JSON_NAME = re.compile(r"(.+)_(manual|auto)\.json(?:\.gz)?")
_PLAIN_NAME = re.compile(r"\w[\w.-]*")


def find_videos(reading: Reading) -> list[Found]:
    path = reading.path
    for folder in (path, *path.parents):
        if folder.parent.name == _PNG_FOLDER:
            return [_from_pngs(folder, reading)]
    if path.suffix == ".mp4":
        files = [file for kind in ("manual", "auto") if (file := _beside(path, kind)).exists()]
        return _json_loaders(files, reading)
    if not path.is_dir():
        return _json_loaders([path], reading)
    loaders: list[Found] = []
    for folder, folders, names in read.walk(path):
        if folder.name == _PNG_FOLDER:
            loaders += (_from_pngs(folder / name, reading) for name in folders)
        if folder.name in (_PNG_FOLDER, "JPEGImages_24fps"):
            folders.clear()
        loaders += _json_loaders([folder / name for name in names if _JSON_NAME.fullmatch(name)], reading)
    return loaders


def _beside(movie: Path, kind: str) -> Path:
    return movie.with_name(f"{movie.stem}_{kind}.json")


def _json_loaders(files: list[Path], reading: Reading) -> list[Found]:
    by_movie: defaultdict[Path, dict[str, Path]] = defaultdict(dict)
    for file in files:
        stem, kind = match.groups() if (match := _JSON_NAME.fullmatch(file.name)) else (file.stem, "masklet")
        if reading.masklets in ("all", kind) or not match:
            by_movie[file.with_name(f"{stem}.mp4")][kind] = file
    return [
        Found(max(kinds.values()), partial(_from_json, movie, kinds)) for movie, kinds in by_movie.items()
    ]


def _from_json(movie: Path, files: dict[str, Path], reading: Reading) -> Video:
    """The manual and the automatic masklets as one video; either can do without the other."""
    reading.depend_on(movie, *files.values())
    video, faults = None, []
    for kind, file in sorted(files.items(), reverse=True):
        try:
            with read.blaming(file):
                part = _read_masklets(file, kind, movie, reading)
                if video and (part.height, part.width) != (video.height, video.width):
                    raise ValueError("the video's size differs from that in the manual file")
            video = _merge(video, part) if video else part
        except CorruptFile as fault:
            faults.append(fault)
    for skipped in faults if video else faults[:-1]:
        reading.skip(skipped)
    if not video:
        raise faults[-1]
    return video


def _merge(one: Video, other: Video) -> Video:
    longer, shorter = (one, other) if len(one.frames) >= len(other.frames) else (other, one)
    for track in shorter.tracks:
        track.unknown.update(range(len(shorter.frames), len(longer.frames)))
    longer.tracks = [*one.tracks, *other.tracks]
    return longer


def _read_masklets(file: Path, kind: str, movie: Path, reading: Reading) -> Video:
    fields = values.as_mapping(read.read_json(file), "the file")
    size = read.read_size(fields, "video_height", "video_width")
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
        tracks.append(Track(f"{kind}/{id_}", read.mask_sightings(rles, size, owner=f"object {id_}")))

    # The name becomes a folder, so the file's word for it is taken only if it is harmless.
    name = fields.get("video_id")
    name = name if isinstance(name, str) and _PLAIN_NAME.fullmatch(name) else movie.stem
    frames = [index * _FRAMES_PER_ANNOTATION for index in range(len(by_frame))]
    home = frames_folder(reading.extracted_dir / name, movie, file, is_users=reading.frames_dir is not None)
    pictures = [home / f"{frame:05d}.jpg" for frame in frames]
    return Video(
        name,
        *size,
        frames,
        pictures,
        _ANNOTATIONS_PER_SECOND,
        tracks,
        movie=movie if movie.is_file() else None,
        is_extracted=True,
    )


def _from_pngs(folder: Path, reading: Reading) -> Found:
    home = (reading.frames_dir or folder.parent.parent / "JPEGImages_24fps") / folder.name
    return Found(folder, partial(read_object_folders, folder, home, _ANNOTATIONS_PER_SECOND))
