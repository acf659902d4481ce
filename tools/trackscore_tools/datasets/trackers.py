"""Reads the results of ordinary trackers: MOTChallenge's lines, and YouTube-VIS's or SA-Co's JSON."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from trackscore import InvalidRowError
from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import CorruptFile, Track
from trackscore_tools.datasets.sources.mot import sequence_folder
from trackscore_tools.datasets.sources.mot_lines import UNTRACKED, Line, read_lines
from trackscore_tools.datasets.sources.youtube_vis import read_track

# Detectors also list the tracks that they think unlikely.
_LEAST_SCORE = 0.5


class Results(ABC):
    @abstractmethod
    def tracks(self, metadata: values.Fields, size: read.Size) -> list[Track]:
        """For a built row, the surest first. Their frames are the places of the row's pictures.

        Raises `InvalidRowError` if the results cannot be matched to the row, and `CorruptFile`.
        """


def read_results(path: Path) -> Results:
    """Raises `CorruptFile`."""
    if path.name.lower().endswith((".json", ".json.gz")):
        return _Json(path)
    return _Lines(path)


class _Lines(Results):
    """A file `SEQUENCE.txt`, or a folder of them. Where there are no results, a sequence's `gt.txt` does."""

    def __init__(self, path: Path) -> None:
        files = read.find_files(path, ".txt")
        truths = [file for file in files if file.name == "gt.txt"]
        others = [file for file in files if file.name != "gt.txt"]
        sequences = {sequence_folder(file).name for file in truths}
        # TrackEval's layout has the truth and the results under one folder.
        self._is_truth = bool(truths) and not any(
            file.stem in sequences or _has_tracks(file) for file in others
        )
        self._files: defaultdict[str, list[Path]] = defaultdict(list)
        for file in truths if self._is_truth else others:
            self._files[sequence_folder(file).name if self._is_truth else file.stem].append(file)
        if not self._files:
            raise CorruptFile(path, "it has no SEQUENCE.txt")
        # A video's rows follow one another, so one file at a time is enough.
        self._by_frame = lru_cache(maxsize=1)(_by_frame)

    def tracks(self, metadata: values.Fields, size: read.Size) -> list[Track]:
        name = values.as_text(metadata.get("video_id"), "metadata.video_id")
        if not (files := self._files.get(name)):
            raise InvalidRowError(
                f"there are no results for {name!r:.80}: they belong in a file {name!s:.80}.txt"
            )
        if len(files) > 1:
            raise InvalidRowError(f"both {files[0]} and {files[1]} are for one video: name the folder of one")
        by_frame, tracks = self._by_frame(files[0]), dict[int, Track]()
        for place, frame in enumerate(_integers(metadata, "frame_numbers")):
            for line in by_frame.get(frame, ()):
                # In results those columns are a confidence and anything at all, which no benchmark reads.
                is_ignored = self._is_truth and (
                    not line.flag or (line.is_hidden and not metadata.get("has_covered_boxes"))
                )
                if line.id != UNTRACKED and not is_ignored and (seen := line.sighting(size)):
                    tracks.setdefault(line.id, Track(str(line.id))).sightings[place] = seen
        return list(tracks.values())


def _has_tracks(file: Path) -> bool:
    """A dataset has other text files too: detections, parts of the truth, labels and lists of sequences."""
    if file.parent.name == "gt":
        return False
    try:
        return any(line.id != UNTRACKED for line in read_lines(file, lambda fault: None))
    except CorruptFile:
        return False


class _Json(Results):
    """A list of tracks, or a file of truth with such a list as its `annotations`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._by_video: defaultdict[str, list[Mapping[str, Any]]] = defaultdict(list)
        with read.blaming(path):
            contents = read.read_json(path)
            for item in values.as_list(
                contents.get("annotations") if isinstance(contents, dict) else contents, "the tracks"
            ):
                track = values.as_mapping(item, "a track")
                self._by_video[read.as_name(track.get("video_id"), "video_id")].append(track)
            for tracks in self._by_video.values():
                tracks.sort(key=_score, reverse=True)

    def tracks(self, metadata: values.Fields, size: read.Size) -> list[Track]:
        if metadata.get("source_video_id") is None:
            raise InvalidRowError(
                "metadata.source_video_id is missing: build the rows anew, from youtube-vis"
            )
        places, category, tracks = _integers(metadata, "frame_indices"), metadata.get("category_id"), []
        # A tracker that found nothing in a video writes nothing for it.
        for number, item in enumerate(self._by_video.get(str(metadata["source_video_id"]), ())):
            with read.blaming(f"{self._path}, video {metadata['source_video_id']}"):
                if category is not None and (
                    read.as_name(item.get("category_id"), "category_id") != category
                    or _score(item) < _LEAST_SCORE
                ):
                    continue
                clip = {
                    key: _at(item[key], places, key) for key in ("segmentations", "bboxes") if item.get(key)
                }
                # A tracker may have worked at another scale, and its masks then say which.
                first = next((mask for mask in clip.get("segmentations", ()) if isinstance(mask, dict)), None)
                own = read.mask_size(first) if first else size
                if not read.same_shape(own, size):
                    raise ValueError(f"a mask is {own[1]} x {own[0]}, and the video {size[1]} x {size[0]}")
                tracks.append(_scaled(read_track({**item, **clip}, number, own, len(places)), own, size))
        return tracks


def _by_frame(file: Path) -> dict[int, list[Line]]:
    def refuse(fault: CorruptFile) -> None:
        """A box that is passed over would count against the tracker."""
        raise fault

    lines: defaultdict[int, list[Line]] = defaultdict(list)
    for line in read_lines(file, refuse) if file.stat().st_size else ():
        lines[line.frame].append(line)
    return lines


def _integers(metadata: values.Fields, key: str) -> list[int]:
    return [values.as_integer(item, key) for item in values.as_list(metadata.get(key), f"metadata.{key}")]


def _score(track: Mapping[str, Any]) -> float:
    return 1.0 if track.get("score") is None else values.as_number(track["score"], "score")


def _at(listed: Any, places: Sequence[int], name: str) -> list[Any]:
    items = values.as_list(listed, name)
    if max(places, default=0) >= len(items):
        raise ValueError(f"{name} has {len(items)} items, and the rows reach frame {max(places)}")
    return [items[place] for place in places]


def _scaled(track: Track, own: read.Size, size: read.Size) -> Track:
    """With its boxes in the video's pixels. A mask may keep its own, since points go by the grid."""
    across, down = size[1] / own[1], size[0] / own[0]
    for place, (left, top, right, bottom) in [(place, seen.box) for place, seen in track.sightings.items()]:
        box = left * across, top * down, right * across, bottom * down
        track.sightings[place] = replace(track.sightings[place], box=box)
    return track
