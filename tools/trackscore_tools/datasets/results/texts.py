"""Results as text: MOTChallenge's lines, or a single-object tracker's line `x,y,w,h` for each frame."""

import math
import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from trackscore import InvalidRowError
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import Detection, ObjectTrack
from trackscore_tools.datasets.context import CorruptFile
from trackscore_tools.datasets.results.base import NoResults, Results, Run, Wanted
from trackscore_tools.datasets.sources.mot import UNTRACKED, MotLine, read_lines, sequence_folder
from trackscore_tools.datasets.sources.mot_whole import without_repeats
from trackscore_tools.datasets.sources.single_object import SidedBox, box_lines, read_box

# GOT-10k's kit keeps each run of a sequence as NAME/NAME_001.txt and so on.
_RUN = re.compile(r"(.+)_[0-9]{3}")


class TextResults(Results):
    """A file `SEQUENCE.txt`, or a folder of them. In a folder without any, each `gt.txt` is read."""

    def __init__(self, files: list[Path]) -> None:
        truths = [file for file in files if file.name == "gt.txt"]
        others = [file for file in files if file.name != "gt.txt"]
        sequences = {sequence_folder(file).name for file in truths}
        # TrackEval's layout has the truth and the results under one folder.
        self._is_truth = bool(truths) and not any(
            file.stem in sequences or _has_tracks(file) for file in others
        )
        self._named: defaultdict[str, list[Path]] = defaultdict(list)
        self._in_folder: defaultdict[str, list[Path]] = defaultdict(list)
        self._runs: defaultdict[str, list[Path]] = defaultdict(list)
        for file in truths if self._is_truth else others:
            self._named[sequence_folder(file).name if self._is_truth else file.stem].append(file)
            self._in_folder[file.parent.name].append(file)
            if (run := _RUN.fullmatch(file.stem)) and run[1] == file.parent.name:
                self._runs[run[1]].append(file)
        self.most_runs = max(map(len, self._runs.values()), default=1)
        # A video's rows follow one another, so a few files at a time are enough.
        self._read = lru_cache(self.most_runs)(_read)

    def runs(self, wanted: Wanted) -> list[Run]:
        name = wanted.video
        files = self._named.get(name) or self._runs.get(name) or [*filter(_has_tracks, self._in_folder[name])]
        if not files:
            raise NoResults(f"there are no results for {name!r:.80}: they belong in a file {name!s:.80}.txt")
        if len(files) > 1 and (files is not self._runs.get(name) or files[0].parent != files[-1].parent):
            raise InvalidRowError(
                f"both {files[0]} and {files[-1]} are for one video: name the folder of one"
            )
        return [self._run(file, wanted) for file in files]

    def _run(self, file: Path, wanted: Wanted) -> Run:
        boxes, lines = self._read(file)
        if wanted.rules in ("lasot", "got10k") and not (boxes or lines):
            raise NoResults(f"{file} is empty")
        if boxes or wanted.rules in ("lasot", "got10k"):
            return [_single_track(boxes, file, wanted)]
        places = {frame: place for place, frame in enumerate(wanted.integers("frame_numbers"))}
        if wanted.rules:
            lines = without_repeats(lines, file)
            # Without a seqinfo.ini the truth ends at its last box. What comes later is false, and counts.
            beyond = sorted({line.frame for line in lines if line.frame > max(places, default=0)})
            places |= {frame: place for place, frame in enumerate(beyond, len(places))}
        tracks: dict[int, ObjectTrack] = {}
        for line in sorted(
            (line for line in lines if line.frame in places), key=lambda line: places[line.frame]
        ):
            seen = Detection(line.corners) if wanted.rules else line.detection(wanted.size)
            if seen and self._counts(line, wanted):
                tracks.setdefault(line.id, ObjectTrack(str(line.id))).detections[places[line.frame]] = seen
        return list(tracks.values())

    def _counts(self, line: MotLine, wanted: Wanted) -> bool:
        if line.id == UNTRACKED and not wanted.rules:
            return False
        # In results those columns hold a confidence or nothing, and no benchmark reads them.
        keeps_covered = wanted.rules or wanted.metadata.get("has_covered_boxes")
        return not self._is_truth or bool(line.flag and (keeps_covered or not line.is_hidden))


def _has_tracks(file: Path) -> bool:
    """A dataset has other text files too: detections, parts of the truth, labels and lists of sequences."""
    if file.parent.name == "gt":
        return False
    try:
        return any(line.id != UNTRACKED for line in read_lines(file)[0])
    except CorruptFile:
        return False


def _read(file: Path) -> tuple[list[SidedBox], list[MotLine]]:
    """Whichever of the two it holds. Raises `CorruptFile`, since a box passed over would be a miss."""
    if not (texts := box_lines(file)):
        return [], []
    try:
        read_box(texts[0])
    except ValueError:
        lines, faults = read_lines(file)
        if faults:
            raise faults[0] from None
        return [], lines
    boxes = []
    for number, text in enumerate(texts, 1):
        try:
            boxes.append(read_box(text))
        except ValueError as error:
            raise CorruptFile(f"{file}, line {number}", error) from None
    return boxes, []


def _single_track(boxes: list[SidedBox], file: Path, wanted: Wanted) -> ObjectTrack:
    indices = wanted.integers("frame_indices")
    length = max(indices, default=0) + 1
    # LaSOT's kit cuts a file that is too long, and GOT-10k's refuses it.
    if len(boxes) < length or (len(boxes) > length and wanted.rules == "got10k"):
        raise CorruptFile(file, f"it has {len(boxes):,} lines of x,y,w,h, and the row needs {length:,}")
    track = ObjectTrack("1")
    for place, index in enumerate(indices):
        left, top, width, height = box = boxes[index]
        # That is how a tracker says that it has lost the object.
        if not (math.isfinite(sum(box)) and width > 0 and height > 0):
            continue
        seen = (
            Detection((left, top, left + width, top + height))
            if wanted.rules
            else read.box_detection(*box, wanted.size)
        )
        if seen:
            track.detections[place] = seen
    return track
