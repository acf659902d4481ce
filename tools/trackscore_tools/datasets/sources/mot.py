"""MOTChallenge: a line of text for each box, in truth and results alike, and perhaps a seqinfo.ini."""

import configparser
import csv
import math
import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

from trackscore._rows import values
from trackscore_server.verifiers.tracks.shapes import Box
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import NO_SIZE, Detection, ObjectTrack, Size, Video
from trackscore_tools.datasets.context import CorruptFile, FoundVideo, ReadContext, errors_in
from trackscore_tools.datasets.sources.mot_whole import add_tracks

# MOT17 has each video three times, once for each detector.
_DETECTOR = re.compile(r"-(DPM|FRCNN|SDP)$")

_COLUMNS = "frame, id, left, top, width, height[, flag, class, visibility]"
# With ten columns, as in MOT15, the last three are a position in the world.
_COLUMNS_WITH_VISIBILITY = 9
# A spreadsheet's error in the first column, such as #N/A or #REF!, is a damaged line and no comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")
_FRAMES_PER_SECOND = 30
_MOST_FRAMES = 1_000_000
UNTRACKED = -1
"""The id of a box that belongs to no track."""


class MotLine(NamedTuple):
    number: int
    frame: int
    id: int
    box: tuple[float, float, float, float]
    """Left, top, width and height, in pixels that count from 1."""
    flag: float
    """In the truth, 1 for a box that counts. In results, the tracker's confidence."""
    is_hidden: bool
    kind: float
    """The class of a true box. -1 where the file has none."""

    @property
    def corners(self) -> Box:
        """In pixels that count from 0, and not clipped."""
        left, top, width, height = self.box
        return left - 1, top - 1, left - 1 + width, top - 1 + height

    def detection(self, size: Size) -> Detection | None:
        left, top, width, height = self.box
        return read.box_detection(left - 1, top - 1, width, height, size)


def find_videos(context: ReadContext) -> list[FoundVideo]:
    path = context.path.parent if context.path.name == "seqinfo.ini" else context.path
    files = [file for file in read.find_files(path, "gt.txt") if file == path or file.name == "gt.txt"]
    return [FoundVideo(file, partial(_load, file), folder=sequence_folder(file)) for file in files]


def sequence_folder(file: Path) -> Path:
    return file.parent.parent if file.parent.name == "gt" else file.parent


def _load(file: Path, context: ReadContext) -> Video | None:
    folder, info_file = sequence_folder(file), sequence_folder(file) / "seqinfo.ini"
    context.depend_on(info_file)
    lines, faults = read_lines(file)
    if faults and context.whole:
        raise faults[0]
    context.skip(*faults)
    with errors_in(info_file):
        info = _read_info(info_file)
        keys = ("imHeight", "imWidth", "frameRate", "seqLength")
        height, width, rate, length = (
            read.as_finite(info[key.lower()], key) if key.lower() in info else None for key in keys
        )
        size = None if None in (height, width) else read.as_size(height, width, keys[:2])
    own_folder = context.frames_dir / folder.name if context.frames_dir else folder
    pictures_dir = own_folder / info.get("imdir", "img1")
    context.depend_on(pictures_dir)
    if not (size := size or read.first_size(pictures_dir)) and not context.whole:
        why = f"{info_file} does not give it, and {pictures_dir} has none"
        raise CorruptFile(file, f"the picture's size is unknown: {why}")
    if context.whole:
        lines = [line for line in lines if line.id != UNTRACKED]
        last = max((line.frame for line in lines), default=1)
        if not last <= (length := length or last) <= _MOST_FRAMES:
            raise CorruptFile(file, f"it has a box in frame {last}, and seqLength is {length:g}")
        frames = list(range(1, int(length) + 1))
    elif lines := _usable(lines, math.inf if length is None else length, context):
        # A frame with no line at all may never have been annotated, so it is not one of the video's.
        frames = sorted({line.frame for line in lines})
    else:
        return None

    # Frames count from 1, even where an exporter numbered its pictures 0, 1, 2...
    shift = list(read.numbered(pictures_dir))[:2] == [0, 1]
    pictures = [pictures_dir / f"{frame - shift:06d}{info.get('imext', '.jpg')}" for frame in frames]
    name = info.get("name") or folder.name
    per_second = (rate if rate and rate > 0 else _FRAMES_PER_SECOND) / read.usual_gap(frames)
    video = Video(name, size or NO_SIZE, frames, pictures, per_second, [], has_size=bool(size))
    video.original = _DETECTOR.sub("", name)
    if context.whole:
        add_tracks(video, lines, file)
        return video
    video.tracks = _tracks(lines, frames, video.size, context, file)
    for track in video.tracks if faults else ():
        # An unreadable line may have been this object's, so the frames next to its own are unknown.
        beside = {index + step for index in track.detections for step in (-1, 1)}
        track.unknown |= beside - track.detections.keys()
    return video


def _usable(lines: list[MotLine], last_frame: float, context: ReadContext) -> list[MotLine]:
    """Counts each line that is left out under its own cause."""
    if all(line.is_hidden for line in lines):
        context.leave_out("boxes of sequences whose visibility (column 9) is 0 on every line", len(lines))
        return []
    usable = []
    for line in lines:
        if line.id == UNTRACKED:
            context.leave_out(f"boxes with the id {UNTRACKED}, which belong to no track")
        elif line.frame > last_frame:
            context.leave_out("boxes on frames beyond the seqLength in seqinfo.ini")
        else:
            usable.append(line)
    if ignored := [line.flag for line in usable if line.flag != 1]:
        context.leave_out(f"boxes whose flag (column 7) is not 1 but, for one, {ignored[0]:g}", len(ignored))
    return usable if len(ignored) < len(usable) else []


def _tracks(
    lines: list[MotLine], frames: list[int], size: Size, context: ReadContext, file: Path
) -> list[ObjectTrack]:
    tracks: dict[int, ObjectTrack] = {}
    seen: dict[tuple[int, int], MotLine] = {}
    indices = {frame: index for index, frame in enumerate(frames)}
    for line in lines:
        track, index = tracks.setdefault(line.id, ObjectTrack(str(line.id))), indices[line.frame]
        # A repeated line is harmless, so all but the line's number is compared.
        if seen.setdefault((line.frame, line.id), line)[1:] != line[1:]:
            fault = f"id {line.id} has two boxes in frame {line.frame}"
            context.skip(CorruptFile(f"{file}, line {line.number}", fault))
            track.unknown.add(index)
        elif line.flag != 1:
            track.unknown.add(index)
        elif detection := line.detection(size):
            track.detections[index] = detection
            if line.is_hidden:
                track.covered.add(index)
    return [tracks[id_] for id_ in sorted(tracks)]


def _read_info(path: Path) -> dict[str, str]:
    # Unindented, since an indented key would be read as more of the value before it.
    lines = [line.strip() for line in read.read_text(path, optional=True).splitlines()]
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"), strict=False)
    try:
        parser.read_file(["[top]", *lines], path.name)
    except configparser.Error as error:
        raise ValueError(" ".join(str(error).split())) from None
    return {key: value.strip("\"'") for section in parser.values() for key, value in section.items()}


def read_lines(file: Path) -> tuple[list[MotLine], list[CorruptFile]]:
    """The sound lines, and a fault for each of the others. Raises `CorruptFile` unless most are sound."""
    texts = enumerate(read.read_text(file).split("\n"), 1)
    rows = [
        (n, cells) for n, text in texts if any(cells := _cells(text.strip())) and not _COMMENT.match(text)
    ]
    if rows and rows[0][1][0].lower().startswith("frame"):
        del rows[0]
    if not rows:
        raise CorruptFile(file, "it holds no boxes")
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    lines, faults = [], []
    for number, cells in rows:
        try:
            lines.append(_line(number, cells, width))
        except ValueError as error:
            faults.append(CorruptFile(f"{file}, line {number}", error))
    if len(faults) >= len(lines):
        raise faults[0]
    return lines, faults


def _line(number: int, cells: list[str], width: int) -> MotLine:
    if len(cells) < 6 or len(cells) != width:
        raise ValueError(f"{len(cells)} columns, not {width if width >= 6 else _COLUMNS}")
    frame, id_, left, top, wide, high, *more = (
        read.as_finite(cell, f"column {n}") for n, cell in enumerate(cells, 1)
    )
    if not (frame.is_integer() and id_.is_integer() and 1 <= frame <= _MOST_FRAMES and id_ >= UNTRACKED):
        raise ValueError(f"frame {cells[0]}, id {cells[1]}: frames count from 1, and ids from 0 or 1")
    if min(wide, high) < 0:
        raise ValueError(f"the box {[left, top, wide, high]} is not left, top, width and height")
    is_hidden = width == _COLUMNS_WITH_VISIBILITY and more[2] == 0
    box, flag = (left, top, wide, high), more[0] if more else 1
    kind = more[1] if width == _COLUMNS_WITH_VISIBILITY else -1
    return MotLine(number, int(frame), values.as_integer(id_, "the id"), box, flag, is_hidden, kind)


def _cells(line: str) -> list[str]:
    """Commas separate cells only where nothing else does, so a decimal comma is refused and not split."""
    delimiter = next((mark for mark in ";\t," if mark in line), " ")
    try:
        [cells] = csv.reader([line.rstrip(";, \t")], delimiter=delimiter, skipinitialspace=True)
    except csv.Error:
        return [line]
    return cells
