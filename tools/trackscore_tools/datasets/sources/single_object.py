"""GOT-10k and LaSOT: a folder for each sequence, with a line `x,y,w,h` a frame and flags for absence."""

import re
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import ObjectTrack, Phrase, Size, Video
from trackscore_tools.datasets.context import CorruptFile, FoundVideo, ReadContext, errors_in

_RESOLUTION = re.compile(r"resolution\W+(\d+)\W+(\d+)")
_CELL = re.compile(r'[^\s,;"]+')


@dataclass(frozen=True)
class SequenceLayout:
    pictures: str
    """Their folder, within the sequence's."""
    frames_per_second: float
    absences: tuple[tuple[str, int], ...]
    """Each file of flags, with the value that means "cannot be seen"."""

    def find_videos(self, context: ReadContext) -> list[FoundVideo]:
        files = [file for file in read.find_files(context.path, "groundtruth.txt") if file.is_file()]
        # LaSOT lists its test set above the folders of its classes.
        lists = cache(lambda folder: set(read.read_text(folder / "testing_set.txt", optional=True).split()))
        videos = []
        for file in files:
            held = next(filter(None, map(lists, file.parents[1:3])), None)
            is_held_out = file.parent.name in held if held else None
            videos.append(FoundVideo(file, partial(_load, file, self), is_held_out, file.parent))
        return videos


GOT_10K = SequenceLayout("", 10, (("absence.label", 1), ("cover.label", 0)))
LASOT = SequenceLayout("img", 30, (("full_occlusion.txt", 1), ("out_of_view.txt", 1)))


def _load(file: Path, layout: SequenceLayout, context: ReadContext) -> Video | None:
    folder = file.parent
    lines = read.read_text(file).strip(" \t\n,;").splitlines()
    if len(lines) < 2:
        context.leave_out("sequences with only their first box, as in a test split")
        return None
    pictures_dir = (context.frames_dir / folder.name if context.frames_dir else folder) / layout.pictures
    context.depend_on(folder, pictures_dir)
    size = _stated_size(folder / "meta_info.ini") or read.first_size(pictures_dir)
    if size is None:
        raise CorruptFile(file, f"the picture's size is unknown: there is no picture in {pictures_dir}")

    track, absent = ObjectTrack("1"), _absent_frames(folder, layout, len(lines))
    for index, line in enumerate(lines):
        if index in absent:
            continue
        # A box that cannot be used does not say that the object is hidden.
        track.unknown.add(index)
        with context.skipping(f"{file}, line {index + 1}"):
            if len(cells := _CELL.findall(line)) != 4:
                raise ValueError(f"{line[:60]!r} is not x,y,w,h")
            left, top, width, height = map(float, cells)
            if detection := read.box_detection(left, top, width, height, size):
                track.detections[index] = detection
                track.unknown.remove(index)
            else:
                context.leave_out("boxes with no area in the picture, on frames not flagged as absent")

    # Both count their pictures from 1, and a copy that was extracted anew may count from 0.
    first = 0 if 0 in read.numbered(pictures_dir) else 1
    frames = range(first, first + len(lines))
    pictures = [pictures_dir / f"{frame:08d}.jpg" for frame in frames]
    text = read.as_phrase(read.read_text(folder / "nlp.txt", optional=True), "the text")
    phrases = [Phrase(text, [track])] if text else []
    return Video(folder.name, size, frames, pictures, layout.frames_per_second, [track], phrases)


def _stated_size(file: Path) -> Size | None:
    with errors_in(file):
        found = _RESOLUTION.search(read.read_text(file, optional=True))
        return found and read.as_size(int(found[2]), int(found[1]))


def _absent_frames(folder: Path, layout: SequenceLayout, count: int) -> set[int]:
    absent: set[int] = set()
    for name, value in layout.absences:
        # Without the file, the stale box of a hidden object would pass for a detection.
        with errors_in(folder / name):
            flags = [float(flag) for flag in _CELL.findall(read.read_text(folder / name))]
            if len(flags) != count:
                raise ValueError(f"it has {len(flags)} flags for {count} boxes")
        absent.update(index for index, flag in enumerate(flags) if flag == value)
    return absent
