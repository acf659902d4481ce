"""MOTChallenge: a line of text for each box, and perhaps a seqinfo.ini."""

import configparser
import math
import re
from functools import partial
from pathlib import Path

from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import CorruptFile, Found, Reading, Track, Video
from trackscore_tools.datasets.matching import keep_frames
from trackscore_tools.datasets.sources.mot_lines import UNTRACKED, Line, as_number, read_lines

# MOT17 has each video three times, once for each detector.
_DETECTOR = re.compile(r"-(DPM|FRCNN|SDP)$")


def find_videos(reading: Reading) -> list[Found]:
    path = reading.path.parent if reading.path.name == "seqinfo.ini" else reading.path
    files = [file for file in read.find_files(path, "gt.txt") if file == path or file.name == "gt.txt"]
    return [Found(file, partial(_load, file), folder=sequence_folder(file)) for file in files]


def sequence_folder(file: Path) -> Path:
    return file.parent.parent if file.parent.name == "gt" else file.parent


def _load(file: Path, reading: Reading) -> Video | None:
    folder, sound_until = sequence_folder(file), len(reading.notes.corrupt)
    reading.depend_on(folder / "seqinfo.ini")
    lines = read_lines(file, reading.skip)
    has_odd_lines = len(reading.notes.corrupt) > sound_until
    with read.blaming(folder / "seqinfo.ini"):
        info = _read_info(folder / "seqinfo.ini")
        home = (reading.frames_dir / folder.name if reading.frames_dir else folder) / info.get(
            "imdir", "img1"
        )
        reading.depend_on(home)
        numbers = {
            key: as_number(info[key.lower()], key)
            for key in ("imHeight", "imWidth", "frameRate", "seqLength")
            if key.lower() in info
        }
        is_stated = "imHeight" in numbers and "imWidth" in numbers
        size = read.read_size(numbers, "imHeight", "imWidth") if is_stated else read.first_size(home)
    if size is None:
        raise CorruptFile(
            file,
            f"the picture's size is unknown: {folder / 'seqinfo.ini'} does not give it, and {home} has none",
        )
    if not (lines := _usable(lines, numbers.get("seqLength", math.inf), reading)):
        return None

    frames = range(min(line.frame for line in lines), max(line.frame for line in lines) + 1)
    tracks = _tracks(lines, frames, size, reading, file)
    # Frames count from 1, even where an exporter numbered its pictures 0, 1, 2...
    shift = list(read.numbered(home))[:2] == [0, 1]
    pictures = [home / f"{frame - shift:06d}{info.get('imext', '.jpg')}" for frame in frames]
    name, rate = info.get("name") or folder.name, numbers.get("frameRate", 0)
    video = Video(
        name, *size, frames, pictures, rate if rate > 0 else 30, tracks, footage=_DETECTOR.sub("", name)
    )
    # A frame with no line at all may never have been annotated.
    keep_frames(video, sorted({line.frame - frames[0] for line in lines}))
    for track in tracks if has_odd_lines else ():
        # The line that could not be read may have been this object's, just beside those that could.
        track.unknown |= {index + by for index in track.sightings for by in (-1, 1)} - track.sightings.keys()
    return video


def _usable(lines: list[Line], last_frame: float, reading: Reading) -> list[Line]:
    """Counts each line that gives no sighting under its own cause."""
    if all(line.is_hidden for line in lines):
        reading.leave_out("boxes of sequences whose visibility (column 9) is 0 on every line", len(lines))
        return []
    usable = []
    for line in lines:
        if line.id == UNTRACKED:
            reading.leave_out(f"boxes with the id {UNTRACKED}, which belong to no track")
        elif line.frame > last_frame:
            reading.leave_out("boxes on frames beyond the seqLength in seqinfo.ini")
        else:
            usable.append(line)
    if ignored := [line.flag for line in usable if line.flag != 1]:
        reading.leave_out(f"boxes whose flag (column 7) is not 1 but, for one, {ignored[0]:g}", len(ignored))
    return usable if len(ignored) < len(usable) else []


def _tracks(lines: list[Line], frames: range, size: read.Size, reading: Reading, file: Path) -> list[Track]:
    tracks: dict[int, Track] = {}
    seen: dict[tuple[int, int], Line] = {}
    for line in lines:
        track, index = tracks.setdefault(line.id, Track(str(line.id))), line.frame - frames[0]
        # A repeated line is harmless, so all but the line's number is compared.
        if seen.setdefault((line.frame, line.id), line)[1:] != line[1:]:
            reading.skip(
                CorruptFile(
                    f"{file}, line {line.number}", f"id {line.id} has two boxes in frame {line.frame}"
                )
            )
            track.unknown.add(index)
        elif line.flag != 1:
            track.unknown.add(index)
        elif sighting := line.sighting(size):
            track.sightings[index] = sighting
            if line.is_hidden:
                track.covered.add(index)
    return [tracks[id_] for id_ in sorted(tracks)]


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
