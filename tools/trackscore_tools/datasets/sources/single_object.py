"""GOT-10k and LaSOT: a folder for each sequence, with a line `x,y,w,h` a frame and flags for absence."""

import math
import re
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import NO_SIZE, Detection, ObjectTrack, Phrase, Size, Video
from trackscore_tools.datasets.context import CorruptFile, FoundVideo, ReadContext, errors_in

SidedBox = tuple[float, float, float, float]
"""Left, top, width and height."""
_Flags = tuple[tuple[Path, int], ...]
"""Each file of flags, with the value that means "cannot be seen"."""

_RESOLUTION = re.compile(r"resolution\W+(\d+)\W+(\d+)")
_CATEGORY = re.compile(r"object_class\W+(.+)")
_LASOT_NAME = re.compile(r"([a-zA-Z_]+)-[0-9]+")
_CELL = re.compile(r'[^\s,;"]+')


@dataclass(frozen=True)
class _Sequence:
    """Where its files are."""

    folder: Path
    truth: Path
    absences: _Flags
    text: Path


@dataclass(frozen=True)
class SequenceLayout:
    pictures: str
    """Their folder, within the sequence's."""
    frames_per_second: float
    absences: tuple[tuple[str, int], ...]
    kit_ignores: tuple[str, ...] = ()
    """The files among those that its benchmark does not read."""

    def find_videos(self, context: ReadContext) -> list[FoundVideo]:
        files = [file for file in read.find_files(context.path, "groundtruth.txt") if file.is_file()]
        # LaSOT lists its test set above the folders of its classes.
        lists = cache(lambda folder: set(read.read_text(folder / "testing_set.txt", optional=True).split()))
        flags = [flag for flag in self.absences if not (context.whole and flag[0] in self.kit_ignores)]
        videos = []
        for file in files:
            held, folder = next(filter(None, map(lists, file.parents[1:3])), None), file.parent
            absences = tuple((folder / name, value) for name, value in flags)
            load = partial(_load, _Sequence(folder, file, absences, folder / "nlp.txt"), self)
            videos.append(FoundVideo(file, load, folder.name in held if held else None, folder))
        return videos or self._in_the_kit(context)

    def _in_the_kit(self, context: ReadContext) -> list[FoundVideo]:
        """LaSOT's kit has all the truth in one folder, with `absent` and `nlp` inside, and no pictures."""
        videos = []
        for absent in read.find_files(context.path, ".txt"):
            folder, name = absent.parent.parent, absent.name
            if absent.parent.name == "absent" and (folder / name).is_file():
                sequence = _Sequence(
                    folder / absent.stem, folder / name, ((absent, 1),), folder / "nlp" / name
                )
                videos.append(FoundVideo(sequence.truth, partial(_load, sequence, self)))
        return videos


GOT_10K = SequenceLayout("", 10, (("absence.label", 1), ("cover.label", 0)), kit_ignores=("absence.label",))
LASOT = SequenceLayout("img", 30, (("full_occlusion.txt", 1), ("out_of_view.txt", 1)))


def box_lines(file: Path) -> list[str]:
    return read.read_text(file).strip(" \t\n,;").splitlines()


def read_box(line: str) -> SidedBox:
    """Raises `ValueError`."""
    if len(cells := _CELL.findall(line)) != 4:
        raise ValueError(f"{line[:60]!r} is not x,y,w,h")
    left, top, width, height = map(float, cells)
    return left, top, width, height


def _load(sequence: _Sequence, layout: SequenceLayout, context: ReadContext) -> Video | None:
    folder, file = sequence.folder, sequence.truth
    if len(lines := box_lines(file)) < 2:
        context.leave_out("sequences with only their first box, as in a test split")
        return None
    pictures_dir = (context.frames_dir / folder.name if context.frames_dir else folder) / layout.pictures
    context.depend_on(folder, pictures_dir, *(flags for flags, _ in sequence.absences))
    size = _stated_size(folder / "meta_info.ini") or read.first_size(pictures_dir)
    if size is None and not context.whole:
        raise CorruptFile(file, f"the picture's size is unknown: there is no picture in {pictures_dir}")

    absent = _absent_frames(sequence.absences, len(lines))
    if size and not context.whole:
        track = _seen_track(file, lines, absent, size, context)
    else:
        # The first box is the tracker's start, whatever its flag says.
        track = _whole_track(file, lines, absent - {0})
    # Both count their pictures from 1, and a copy that was extracted anew may count from 0.
    first = 0 if 0 in read.numbered(pictures_dir) else 1
    frames = range(first, first + len(lines))
    pictures = [pictures_dir / f"{frame:08d}.jpg" for frame in frames]
    text = read.as_phrase(read.read_text(sequence.text, optional=True), "the text")
    phrases = [Phrase(text, [track])] if text else []
    video = Video(folder.name, size or NO_SIZE, frames, pictures, layout.frames_per_second, [track], phrases)
    video.has_size, video.source_indices = bool(size), range(len(lines))
    if named := _CATEGORY.search(
        read.read_text(folder / "meta_info.ini", optional=True)
    ) or _LASOT_NAME.fullmatch(folder.name):
        video.labels = {"category": named[1].strip()}
    return video


def _seen_track(
    file: Path, lines: list[str], absent: set[int], size: Size, context: ReadContext
) -> ObjectTrack:
    track = ObjectTrack("1")
    for index, line in enumerate(lines):
        if index in absent:
            continue
        # A box that cannot be used does not say that the object is hidden.
        track.unknown.add(index)
        with context.skipping(f"{file}, line {index + 1}"):
            if detection := read.box_detection(*read_box(line), size):
                track.detections[index] = detection
                track.unknown.remove(index)
            else:
                context.leave_out("boxes with no area in the picture, on frames not flagged as absent")
    return track


def _whole_track(file: Path, lines: list[str], absent: set[int]) -> ObjectTrack:
    """A box that is not a proper one has no area here. Its frame counts, and nothing can match it."""
    track = ObjectTrack("1")
    for index, line in enumerate(lines):
        if index in absent:
            continue
        try:
            left, top, width, height = box = read_box(line)
        except ValueError as error:
            raise CorruptFile(f"{file}, line {index + 1}", error) from None
        corners = left, top, left + max(width, 0), top + max(height, 0)
        track.detections[index] = Detection(corners if math.isfinite(sum(box)) else (0, 0, 0, 0))
    return track


def _stated_size(file: Path) -> Size | None:
    with errors_in(file):
        found = _RESOLUTION.search(read.read_text(file, optional=True))
        return found and read.as_size(int(found[2]), int(found[1]))


def _absent_frames(files: _Flags, count: int) -> set[int]:
    absent: set[int] = set()
    for file, value in files:
        # Without the file, the stale box of a hidden object would pass for a detection.
        with errors_in(file):
            flags = [float(flag) for flag in _CELL.findall(read.read_text(file))]
            if len(flags) != count:
                raise ValueError(f"it has {len(flags)} flags for {count} boxes")
        absent.update(index for index, flag in enumerate(flags) if flag == value)
    return absent
