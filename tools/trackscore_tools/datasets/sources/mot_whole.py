"""A MOTChallenge sequence as its benchmark counts it: every box as it stands, and those that are ignored."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from trackscore_tools.datasets.annotations import Detection, IgnoredBox, ObjectTrack, Phrase, Video
from trackscore_tools.datasets.context import CorruptFile

if TYPE_CHECKING:
    from trackscore_tools.datasets.sources.mot import MotLine

_PEDESTRIAN = 1
# People on vehicles, people who never move, likenesses of people, and reflections. MOT20 adds bicycles.
_DISTRACTORS, _MOT20_DISTRACTORS = {2, 7, 8, 12}, {2, 6, 7, 8, 12}


def add_tracks(video: Video, lines: Sequence["MotLine"], file: Path) -> None:
    """`video.frames` count from 1 and have no gap. Raises `CorruptFile`."""
    # An export from a labelling tool lists classes of its own, whose numbers are not MOTChallenge's.
    has_classes = not file.with_name("labels.txt").is_file()
    distractors = _MOT20_DISTRACTORS if video.name.startswith("MOT20") else _DISTRACTORS
    tracks: dict[int, ObjectTrack] = {}
    ignored = []
    for line in without_repeats(lines, file):
        kind = line.kind if has_classes and line.kind > 0 else _PEDESTRIAN
        if line.flag and kind == _PEDESTRIAN:
            tracks.setdefault(line.id, ObjectTrack(str(line.id))).detections[line.frame - 1] = Detection(
                line.corners
            )
        else:
            ignored.append(IgnoredBox(line.frame - 1, line.corners, kind in distractors))
    video.tracks, video.ignored = [tracks[id_] for id_ in sorted(tracks)], ignored
    if video.name.startswith("MOT"):
        video.phrases = [Phrase("pedestrian", video.tracks)]


def without_repeats(lines: Sequence["MotLine"], file: Path) -> list["MotLine"]:
    """A repeated line is harmless. Raises `CorruptFile` if an id has two boxes in a frame."""
    seen: dict[tuple[int, int], MotLine] = {}
    for line in lines:
        if seen.setdefault((line.frame, line.id), line)[1:] != line[1:]:
            raise CorruptFile(
                f"{file}, line {line.number}", f"id {line.id} has two boxes in frame {line.frame}"
            )
    return list(seen.values())
