"""CVAT for video 1.1: the export of a task, a job or a project, as annotations.xml or in its zip file."""

import re
import shutil
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, TypeVar
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import Phrase, QueriedVideo, Size, Video
from trackscore_tools.datasets.context import (
    CorruptFile,
    FoundVideo,
    ReadContext,
    errors_in,
    file_version,
    short_digest,
)
from trackscore_tools.datasets.pictures import safe_name
from trackscore_tools.datasets.sources.cvat_tracks import read_track, whole_number
from trackscore_tools.datasets.splits import official_side, side_in_name
from trackscore_tools.datasets.videos import frames_folder, locate_movies, size_and_rate
from trackscore_tools.files.text import replacing

_Path = TypeVar("_Path", Path, PurePosixPath)
_XML_NAME = "annotations.xml"
# The file gives no rate, so this stands in for it when the video is missing too.
_FRAMES_PER_SECOND = 30
_MOST_FRAMES = 1_000_000
_STEP = re.compile(r"step\s*=\s*([0-9]{1,9})")
_FRAME_NAME = re.compile(r"frame_[0-9]+")


@dataclass
class _Task:
    """One task or job, which is about one video."""

    file: Path
    name: str
    frames: range
    """The video's own numbers for the annotated frames."""
    size: Size | None
    source: str
    """The video's file name, which only a task has."""
    job: str = ""
    subset: str = ""
    offset: int = 0
    """What a project adds to its frame numbers."""
    is_alone: bool = True
    """Whether the export has no other task."""
    tracks: list[Element] = field(default_factory=list)
    movie: Path = Path()


def find_videos(context: ReadContext) -> list[FoundVideo]:
    tasks: list[_Task] = []
    for file in read.find_files(context.path, ".xml", ".zip"):
        with context.skipping(file):
            if (root := _read_export(file)) is not None and root.tag == "annotations":
                tasks += _tasks(file, root)
            elif context.path.is_dir():
                context.leave_out("XML and zip files that are not CVAT's")
            else:
                raise ValueError(f"it is not CVAT's {_XML_NAME}, nor a zip file with one")
    videos = [FoundVideo(task.file, partial(_load, task), side_in_name(task.subset)) for task in tasks]
    wanted = [
        QueriedVideo(task.name, task.file, official_side(video, context.path), file_name=task.source)
        for task, video in zip(tasks, videos, strict=True)
    ]
    locate_movies(wanted, context)
    for task, located in zip(tasks, wanted, strict=True):
        task.movie = located.movie
    return videos


@contextmanager
def _zip_file(file: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    # The second is for encryption, and for an unknown compression.
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise CorruptFile(file, f"the zip file is cut off or damaged: {error}") from None


def _members(archive: zipfile.ZipFile) -> list[PurePosixPath]:
    """Without hidden files, such as macOS's `._` copies."""
    return [path for name in archive.namelist() if not (path := PurePosixPath(name)).name.startswith(".")]


def _is_zip(file: Path) -> bool:
    return file.suffix.lower() == ".zip"


def _read_export(file: Path) -> Element | None:
    if not _is_zip(file):
        with open(file, "rb") as stream:
            return _parse(stream)
    with _zip_file(file) as archive:
        if len(found := [path for path in _members(archive) if path.name == _XML_NAME]) > 1:
            raise ValueError(f"it holds {len(found)} exports: unzip it, and name the folder")
        for path in found:
            with archive.open(str(path)) as member:
                return _parse(member)
    return None


def _parse(stream: IO[bytes]) -> Element:
    def refuse(name: str, *_: object) -> None:
        # An entity can name another file, or swell to gigabytes.
        raise ValueError(
            f"line {parser.CurrentLineNumber} declares the XML entity {name}, as CVAT never does"
        )

    parser, tree = expat.ParserCreate(), TreeBuilder()
    parser.EntityDeclHandler, parser.buffer_text = refuse, True
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.CharacterDataHandler = tree.data
    try:
        parser.ParseFile(stream)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(f"the XML is cut off or damaged: {error}") from None
    return tree.close()


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _tasks(file: Path, root: Element) -> list[_Task]:
    if root.find("image") is not None:
        raise ValueError(
            'it is "CVAT for images": export as "CVAT for video 1.1", or as COCO for `build coco`'
        )
    metas = [meta for path in ("task", "job", "project/tasks/task") for meta in root.findall(f"meta/{path}")]
    if not metas:
        raise ValueError("its <meta> has no task, job or project")
    tasks: dict[str, _Task] = {}
    offsets: Counter[str] = Counter()
    for meta in metas:
        task = tasks[_text(meta, "id")] = _task(file, meta, root)
        # In a project, frames run on across the tasks of a subset.
        task.offset, task.is_alone = offsets[task.subset], len(metas) == 1
        offsets[task.subset] += task.frames.start + task.frames.step * len(task.frames)
    for track in root.findall("track"):
        if len(metas) > 1 and track.get("task_id") not in tasks:
            raise ValueError(f"track {track.get('id')}: its task_id, {track.get('task_id')}, is no task's")
        tasks.get(track.get("task_id", ""), task).tracks.append(track)
    return list(tasks.values())


def _task(file: Path, meta: Element, root: Element) -> _Task:
    count, start = (
        whole_number(_text(meta, "size"), "size"),
        whole_number(_text(meta, "start_frame") or 0, "start_frame"),
    )
    step = int(found[1]) if (found := _STEP.search(_text(meta, "frame_filter"))) else 1
    if not (0 < count <= _MOST_FRAMES and start >= 0 and step > 0):
        raise ValueError(f"its {meta.tag} cannot have {count} frames from frame {start} in steps of {step}")
    # A job has these beside it, and not inside.
    size = None
    for sides in (meta.findall("original_size") or root.findall("meta/original_size"))[:1]:
        height, width = (whole_number(_text(sides, side), side) for side in ("height", "width"))
        size = read.as_size(height, width)
    source = _text(meta, "source") or _text(root, "meta/source")
    own_name = file.parent.name if file.name == _XML_NAME else file.stem
    name = read.video_stem(PurePosixPath(source).name or _text(meta, "name") or own_name)
    job = f"-job{_text(meta, 'id')}" if meta.tag == "job" else ""
    return _Task(
        file, name, range(start, start + step * count, step), size, source, job, _text(meta, "subset")
    )


def _load(task: _Task, context: ReadContext) -> Video:
    where = f"{task.file}, {task.name}"
    context.depend_on(task.movie)
    measured, rate = size_and_rate(task.movie) if task.movie.is_file() else (None, None)
    pictures = _exported_pictures(task, context)
    if not (size := task.size or measured or next(filter(None, map(read.picture_size, pictures)), None)):
        raise CorruptFile(
            where, "the picture's size is unknown: the export has no original_size and no images"
        )
    movie = None if pictures else task.movie
    if movie:
        folder = frames_folder(safe_name(task.name), movie, task.file, context)
        pictures = [folder / f"frame_{frame:06d}.jpg" for frame in task.frames]

    numbers = range(task.frames.start + task.offset, task.frames.stop + task.offset, task.frames.step)
    tracks, by_label = [], defaultdict(list)
    for element in task.tracks:
        tracks.append(track := read_track(element, numbers, size, where, context))
        by_label[read.as_phrase(element.get("label", ""), "label")].append(track)
    phrases = [Phrase(label, labelled) for label, labelled in by_label.items() if label]
    per_second = (rate or _FRAMES_PER_SECOND) / task.frames.step
    return Video(
        task.name + task.job, size, task.frames, pictures, per_second, tracks, phrases, movie, task.name
    )


def _exported_pictures(task: _Task, context: ReadContext) -> list[Path]:
    """A place for each frame, if the export was saved with its images; else none."""
    if _is_zip(task.file):
        found = _unpacked(task, context)
    else:
        images = task.file.parent / "images"
        context.depend_on(images, images / task.subset)
        found = _by_frame(task, read.listed(images / task.subset) or read.listed(images))
    if not found:
        return []
    folder = next(iter(found.values())).parent
    return [found.get(frame) or folder / f"frame_{frame + task.offset:06d}.png" for frame in task.frames]


def _unpacked(task: _Task, context: ReadContext) -> dict[int, Path]:
    """Copies of the task's pictures, by frame."""
    version = short_digest((str(task.file), file_version(task.file), task.subset, task.offset))
    folder, copies = context.extracted_dir / f"{safe_name(task.name)}-{version}", {}
    with errors_in(task.file), _zip_file(task.file) as archive:
        found = [path for path in _members(archive) if path.suffix.lower() in read.PICTURE_ENDINGS]
        in_subset = [path for path in found if path.parent.name == task.subset]
        for frame, path in _by_frame(
            task, in_subset or [p for p in found if p.parent.name == "images"]
        ).items():
            # It is named by its frame, so no name in the zip file can lead out of the folder.
            copy = copies[frame] = folder / f"frame_{frame + task.offset:06d}{path.suffix.lower()}"
            if not copy.is_file():
                folder.mkdir(parents=True, exist_ok=True)
                with archive.open(str(path)) as member, replacing(copy) as draft, open(draft, "wb") as file:
                    shutil.copyfileobj(member, file)
    return copies


def _by_frame(task: _Task, pictures: Sequence[_Path]) -> dict[int, _Path]:
    if all(_FRAME_NAME.fullmatch(path.stem) for path in pictures) and (task.size or not task.is_alone):
        numbered = {read.frame_number(path.name): path for path in pictures}
        return {n: numbered[n + task.offset] for n in task.frames if n + task.offset in numbered}
    # A task that was made of pictures keeps their names, and has them in that order.
    is_all = task.is_alone and len(pictures) == len(task.frames)
    return dict(zip(task.frames, sorted(pictures), strict=True)) if is_all else {}
