"""MOTChallenge: a line of text for each box, and the picture's size in seqinfo.ini."""

import configparser
import csv
import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from trackscore._rows import values
from trackscore_server.build.annotations import CorruptFile, Loader, Reading, Track, Video
from trackscore_server.build.sources import reading as read

_COLUMNS = "frame, id, left, top, width, height[, flag, class, visibility]"
# With ten columns, as in MOT15, the last three are a position in the world.
_COLUMNS_WITH_VISIBILITY = 9
_MOST_FRAMES = 1_000_000
# MOT17 has each video three times, once for each detector.
_DETECTOR = re.compile(r"-(DPM|FRCNN|SDP)$")


def find_videos(reading: Reading) -> list[Loader]:
    path = reading.path.parent if reading.path.name == "seqinfo.ini" else reading.path
    files = [file for file in read.find_files(path, "gt.txt") if file == path or file.name == "gt.txt"]
    return [partial(_load, file, reading) for file in files]


def _load(file: Path, reading: Reading) -> Video:
    folder = file.parent.parent if file.parent.name == "gt" else file.parent
    with read.blaming(file):
        lines = list(_lines(read.read_text(file)))
    if not lines:
        raise CorruptFile(file, "it holds no boxes")
    # The frames before the first line and after the last may never have been annotated.
    frames = range(min(line[1] for line in lines), max(line[1] for line in lines) + 1)

    with read.blaming(folder / "seqinfo.ini"):
        info = _read_info(folder / "seqinfo.ini")
        home = reading.frames_dir / folder.name if reading.frames_dir else folder
        pictures = [home / info.get("imdir", "img1") / f"{n:06d}{info.get('imext', '.jpg')}" for n in frames]
        numbers = {
            key: _number(info[key.lower()], key)
            for key in ("imHeight", "imWidth", "frameRate", "seqLength")
            if key.lower() in info
        }
        size = read.read_size(numbers, "imHeight", "imWidth") if info else read.picture_size(pictures[0])
    if size is None:
        raise CorruptFile(
            file, f"the picture's size is unknown: {folder / 'seqinfo.ini'} is missing or empty"
        )
    if frames[-1] > numbers.get("seqLength", math.inf):
        raise CorruptFile(file, f"frame {frames[-1]} is beyond the seqLength in seqinfo.ini")

    tracks: dict[int, Track] = {}
    seen: dict[tuple[int, int], list[float]] = {}
    for number, frame, id_, rest in lines:
        with read.blaming(f"{file}, line {number}"):
            if seen.setdefault((frame, id_), rest) != rest:
                raise ValueError(f"id {id_} has two boxes in frame {frame}")
            track, index = tracks.setdefault(id_, Track(str(id_))), frame - frames[0]
            left, top, width, height, *more = rest
            sighting = read.box_sighting(left, top, width, height, size)
            hidden = len(rest) + 2 == _COLUMNS_WITH_VISIBILITY and more[2] == 0
            if more and more[0] != 1:
                track.unknown.add(index)
            elif sighting and not hidden:
                track.sightings[index] = sighting
    name = info.get("name") or folder.name
    ordered = [tracks[id_] for id_ in sorted(tracks)]
    rate = numbers["frameRate"] if numbers.get("frameRate", 0) > 0 else 30
    return Video(name, *size, frames, pictures, rate, ordered, footage=_DETECTOR.sub("", name))


def _read_info(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"), strict=False)
    try:
        # Unindented, since an indented key would be read as more of the value before it.
        parser.read_file(["[top]", *(line.strip() for line in read.read_text(path).splitlines())], path.name)
    except configparser.Error as error:
        raise ValueError(" ".join(str(error).split())) from None
    return {key: value.strip("\"'") for section in parser.values() for key, value in section.items()}


def _lines(text: str) -> Iterator[tuple[int, int, int, list[float]]]:
    """Each box's line number, frame, id and other columns."""
    width = 0
    for number, line in enumerate(text.split("\n"), 1):
        cells = _cells(line.strip())
        if not cells or line.startswith("#") or (not width and cells[0].lower().startswith("frame")):
            continue
        try:
            if len(cells) < 6 or len(cells) != (width or len(cells)):
                raise ValueError(f"{len(cells)} columns, not {width or _COLUMNS}")
            width = len(cells)
            frame, id_, *rest = (_number(cell, f"column {n}") for n, cell in enumerate(cells, 1))
            if not (frame.is_integer() and id_.is_integer() and 1 <= frame <= _MOST_FRAMES and id_ >= 0):
                raise ValueError(f"frame {cells[0]}, id {cells[1]}: frames count from 1, and ids from 0 or 1")
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        yield number, int(frame), values.as_integer(id_, f"line {number}: the id"), rest


def _cells(line: str) -> list[str]:
    """Split at whatever a spreadsheet or a script put between the columns."""
    delimiter = next((mark for mark in ";\t," if mark in line), " ")
    try:
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
    except csv.Error:
        cells = [line]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(text: str, name: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f"{name} is {text[:40]!r}, not a number such as 12.5")
