"""Reads the results of ordinary trackers, and writes them as answers to built rows.

The results are MOTChallenge's lines, or YouTube-VIS's or SA-Co's JSON.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from trackscore import InvalidRowError
from trackscore._rows import values
from trackscore_server.arrays import GRID_SIZE
from trackscore_server.metrics.overlaps import iou
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.row import Claim, TrackingRow
from trackscore_server.verifiers.tracks.shapes import Shapes
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import Detection, ObjectTrack, Size
from trackscore_tools.datasets.builder import on_pixels
from trackscore_tools.datasets.context import CorruptFile, errors_in
from trackscore_tools.datasets.sampler import grid_box
from trackscore_tools.datasets.sources.mot import UNTRACKED, MotLine, read_lines, sequence_folder
from trackscore_tools.datasets.sources.youtube_vis import read_track, with_ids

# Detectors also list the tracks that they think unlikely.
_LEAST_SCORE = 0.5

# As MOTChallenge matches a box to the truth.
_LEAST_IOU = 0.5
# Far less than any real difference between two fits.
_TIE_BREAK = 1e-6


class _MotResults:
    """A file `SEQUENCE.txt`, or a folder of them. In a folder without any, each `gt.txt` is read."""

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

    def tracks(self, metadata: values.Fields, size: Size) -> list[ObjectTrack]:
        name = values.as_text(metadata.get("video_id"), "metadata.video_id")
        if not (files := self._files.get(name)):
            raise InvalidRowError(
                f"there are no results for {name!r:.80}: they belong in a file {name!s:.80}.txt"
            )
        if len(files) > 1:
            raise InvalidRowError(f"both {files[0]} and {files[1]} are for one video: name the folder of one")
        by_frame, tracks = self._by_frame(files[0]), dict[int, ObjectTrack]()
        for place, frame in enumerate(_integers(metadata, "frame_numbers")):
            for line in by_frame.get(frame, ()):
                # In results those columns hold a confidence or nothing, and no benchmark reads them.
                is_ignored = self._is_truth and (
                    not line.flag or (line.is_hidden and not metadata.get("has_covered_boxes"))
                )
                if line.id != UNTRACKED and not is_ignored and (seen := line.detection(size)):
                    tracks.setdefault(line.id, ObjectTrack(str(line.id))).detections[place] = seen
        return list(tracks.values())


def _has_tracks(file: Path) -> bool:
    """A dataset has other text files too: detections, parts of the truth, labels and lists of sequences."""
    if file.parent.name == "gt":
        return False
    try:
        return any(line.id != UNTRACKED for line in read_lines(file)[0])
    except CorruptFile:
        return False


class _JsonResults:
    """A list of tracks, or a file of truth with such a list as its `annotations`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._by_video: defaultdict[str, list[Mapping[str, Any]]] = defaultdict(list)
        with errors_in(path):
            contents = read.read_json(path)
            listed = contents.get("annotations") if isinstance(contents, dict) else contents
            for video_id, track in with_ids(listed, "the tracks", "video_id"):
                self._by_video[video_id].append(track)
            for tracks in self._by_video.values():
                tracks.sort(key=_score, reverse=True)

    def tracks(self, metadata: values.Fields, size: Size) -> list[ObjectTrack]:
        if metadata.get("source_video_id") is None:
            raise InvalidRowError(
                "metadata.source_video_id is missing: JSON results are for rows from youtube-vis"
            )
        places, category, tracks = _integers(metadata, "frame_indices"), metadata.get("category_id"), []
        # A tracker that found nothing in a video writes nothing for it.
        for number, item in enumerate(self._by_video.get(str(metadata["source_video_id"]), ())):
            with errors_in(f"{self._path}, video {metadata['source_video_id']}"):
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
                read.check_shape(own, size, "a mask is")
                tracks.append(_scaled(read_track({**item, **clip}, number, own, len(places)), own, size))
        return tracks


def _by_frame(file: Path) -> dict[int, list[MotLine]]:
    lines, faults = read_lines(file) if file.stat().st_size else ([], [])
    if faults:
        # A box that is passed over would count against the tracker.
        raise faults[0]
    by_frame: defaultdict[int, list[MotLine]] = defaultdict(list)
    for line in lines:
        by_frame[line.frame].append(line)
    return by_frame


def _integers(metadata: values.Fields, key: str) -> list[int]:
    return [values.as_integer(item, key) for item in values.as_list(metadata.get(key), f"metadata.{key}")]


def _score(track: Mapping[str, Any]) -> float:
    return 1.0 if track.get("score") is None else values.as_number(track["score"], "score")


def _at(listed: Any, places: Sequence[int], name: str) -> list[Any]:
    items = values.as_list(listed, name)
    if max(places, default=0) >= len(items):
        raise ValueError(f"{name} has {len(items)} items, and the rows reach frame {max(places)}")
    return [items[place] for place in places]


def _scaled(track: ObjectTrack, own: Size, size: Size) -> ObjectTrack:
    """With its boxes in the video's pixels. A mask may keep its own, since points go by the grid."""
    across, down = size[1] / own[1], size[0] / own[0]
    for place, seen in track.detections.items():
        left, top, right, bottom = seen.box
        track.detections[place] = replace(
            seen, box=(left * across, top * down, right * across, bottom * down)
        )
    return track


TrackerResults = _MotResults | _JsonResults
"""`tracks` gives those for a built row, the surest first, with the places of the row's pictures as frames."""


def read_results(path: Path) -> TrackerResults:
    """Raises `CorruptFile`."""
    if path.name.lower().endswith((".json", ".json.gz")):
        return _JsonResults(path)
    return _MotResults(path)


def tracker_answer(row: TrackingRow, fields: values.Fields, results: TrackerResults) -> str:
    """Raises `InvalidRowError` for a row that `build` did not make, or that the results do not cover."""
    if not (size := row.video_sides and row.video_sides[::-1]):
        raise InvalidRowError(
            "metadata.original_video_size is missing: the rows must come from `trackscore build`"
        )
    metadata = values.as_mapping(fields.get("metadata"), "metadata")
    tracks = [track for track in results.tracks(metadata, size) if track.detections]
    claims: list[Claim] = []
    if row.task.has_reference:
        followers = _followers(row, tracks, size, metadata.get("object_ids"))
        for target in row.targets:
            seen = followers.get(target.id, ObjectTrack("")).detections.get(target.frame)
            claims.append((target.id, target.frame, _place(row, seen, size) if seen else None))
    else:
        for id_, track in enumerate(tracks[: 1 if row.answer_format.one_object else None], 1):
            for place, seen in sorted(track.detections.items()):
                claims.append((id_, place + row.task.first_frame, _place(row, seen, size)))
    return row.write(claims)


def _followers(
    row: TrackingRow, tracks: list[ObjectTrack], size: Size, names: object
) -> dict[int, ObjectTrack]:
    """By object id, the track that is on it in the reference frame. A tracker's ids mean nothing to a row."""
    candidates, ids = [track for track in tracks if 0 in track.detections], list(row.references)
    fits = np.zeros((len(ids), len(candidates)))
    for index, column in np.ndindex(fits.shape):
        track = candidates[column]
        if fit := _fit(row.references[ids[index]], track.detections[0], size):
            # Where masks overlap, several tracks fit alike. One with the object's own name then wins, so that
            # the truth's own file is a perfect answer, and after that the surest.
            is_namesake = isinstance(names, list) and names[index : index + 1] == [track.name]
            fits[index, column] = fit + _TIE_BREAK * (is_namesake - column / len(candidates) / 2)
    pairs = zip(*linear_sum_assignment(fits, maximize=True), strict=True)
    return {ids[index]: candidates[column] for index, column in pairs if fits[index, column]}


def _fit(reference: Sequence[float], seen: Detection, size: Size) -> float:
    """How well a detection matches a row's reference box or point; 0 if it is on something else."""
    left, top, right, bottom = box = grid_box(seen, size)
    if len(reference) == len(box):
        overlap = float(iou(np.array(reference, float)[:, None], np.array(box, float)[:, None])[0])
        return overlap if overlap >= _LEAST_IOU else 0
    if seen.mask is not None:
        return float(Shapes([seen.mask], Limits()).holds(0, reference))
    return float(left <= reference[0] <= right and top <= reference[1] <= bottom)


def _place(row: TrackingRow, seen: Detection, size: Size) -> Sequence[float]:
    """Rounded as `build` rounds the truth."""
    left, top, right, bottom = box = grid_box(seen, size)
    if row.task.geometry.needs_masks:
        inner = Shapes([seen.mask], Limits()).inner_point(0) if seen.mask is not None else None
        return inner or ((left + right) // 2, (top + bottom) // 2)
    width, height = answer_size = row.options.answer_size
    is_in_pixels = answer_size != GRID_SIZE and min(answer_size) > 1 and width % 1 == height % 1 == 0
    return on_pixels(box, (int(width), int(height))) if is_in_pixels else box
