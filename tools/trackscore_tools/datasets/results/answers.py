"""Writes a tracker's results as answers to a built row."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from trackscore import InvalidRowError
from trackscore._rows import values
from trackscore_server.arrays import GRID, GRID_SIZE
from trackscore_server.metrics.overlaps import iou
from trackscore_server.verifiers.rows import video_sides
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.geometry import POINTS, PROMPTS
from trackscore_server.verifiers.tracks.row import Claim, TrackingRow
from trackscore_server.verifiers.tracks.segmentation import MaskRow
from trackscore_server.verifiers.tracks.shapes import Shapes
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import Detection, ObjectTrack, Size
from trackscore_tools.datasets.builder import on_pixels
from trackscore_tools.datasets.context import CorruptFile
from trackscore_tools.datasets.results.base import Results, Run, Wanted
from trackscore_tools.datasets.results.lists import JsonResults
from trackscore_tools.datasets.results.pngs import PngResults
from trackscore_tools.datasets.results.texts import TextResults
from trackscore_tools.datasets.sampler import grid_box, united

# As MOTChallenge matches a box to the truth.
_LEAST_IOU = 0.5
# Far less than any real difference between two fits.
_TIE_BREAK = 1e-6
# Of a pixel: enough for any tracker's digits, without the noise that adding a width leaves.
_DECIMALS = 8
_NO_TRACK = ObjectTrack("")


def read_results(path: Path, *, masks_first: bool) -> Results:
    """A folder may hold masks beside a log, or boxes beside plots. Raises `CorruptFile`."""
    if path.name.lower().endswith((".json", ".json.gz")):
        return JsonResults(path)
    texts = read.find_files(path, ".txt")
    if path.is_dir() and (masks_first or not texts) and (pngs := PngResults(path)).folders:
        return pngs
    if not texts:
        raise CorruptFile(path, "it has no SEQUENCE.txt, and no VIDEO/FRAME.png")
    return TextResults(texts)


def reading_options(fields: values.Fields, *, to_write: bool = False) -> dict[str, Any]:
    """How the answer to a row is to be read, where that is not as the row says.

    A whole sequence is answered in the picture's own pixels, so that no digit is lost. `to_write` gives the
    options under which those numbers are written as they are.
    """
    if values.get(fields, "benchmark_rules") is None:
        return {}
    return {
        "answer_format": "tracks",
        "answer_size": list((not to_write and video_sides(fields)) or GRID_SIZE),
    }


def tracker_answers(row: TrackingRow, fields: values.Fields, results: Results) -> list[str]:
    """One for each run. Raises `NoResults`, `CorruptFile`, or `InvalidRowError` for an unfit row."""
    rules = row.options.benchmark_rules
    if row.task.geometry is PROMPTS:
        raise InvalidRowError("a seg row asks for a segmenter's prompt: build mask rows to score masks")
    if not (row.video_sides or rules):
        raise InvalidRowError(
            "metadata.original_video_size is missing: the rows must come from `trackscore build`"
        )
    size = row.video_sides[::-1] if row.video_sides else (int(GRID), int(GRID))
    wanted = Wanted(values.as_mapping(fields.get("metadata"), "metadata"), size, rules, bool(row.references))
    runs = ([track for track in run if track.detections] for run in results.runs(wanted))
    if isinstance(row, MaskRow):
        return [_masks(row, run, wanted, keeps_ids=results.keeps_ids) for run in runs]
    return [row.write(_claims(row, run, wanted)) for run in runs]


def _claims(row: TrackingRow, tracks: Run, wanted: Wanted) -> list[Claim]:
    if not row.task.has_reference:
        return [
            (id_, place + row.task.first_frame, _place(row, seen, wanted.size))
            for id_, track in enumerate(tracks[: 1 if row.answer_format.one_object else None], 1)
            for place, seen in sorted(track.detections.items())
        ]
    if wanted.rules:
        # A single-object benchmark does not ask whether the tracker started on the object.
        followers = dict(zip(row.layout.ids, tracks, strict=False))
    else:
        followers = _followers(row, tracks, wanted.size, wanted.metadata.get("object_ids"))
    found = ((t, followers.get(t.id, _NO_TRACK).detections.get(t.frame)) for t in row.targets)
    return [
        (target.id, target.frame, _place(row, seen, wanted.size) if seen else None) for target, seen in found
    ]


def _masks(row: MaskRow, tracks: Run, wanted: Wanted, *, keeps_ids: bool) -> str:
    names = values.as_list(wanted.metadata.get("object_ids"), "metadata.object_ids")
    for seen in (seen for track in tracks for seen in track.detections.values()):
        if seen.mask is None or (seen.mask.height, seen.mask.width) != wanted.size:
            raise InvalidRowError("a mask row needs results that are masks of {1} x {0}".format(*wanted.size))
    by_name = {track.name.lstrip("0"): track for track in tracks}
    # SA-V's JSON files name their objects otherwise than its folders of masks do.
    has_own_names = wanted.rules == "davis" or any(str(name).lstrip("0") in by_name for name in names)
    if not row.references:
        followers = {1: united(tracks, wanted.size)}
    elif keeps_ids and has_own_names:
        followers = {id_: by_name.pop(str(name).lstrip("0"), _NO_TRACK) for id_, name in enumerate(names, 1)}
        if by_name and wanted.rules == "davis":
            raise InvalidRowError(
                f"the results for {wanted.video} have an object {min(by_name)}, and it has none"
            )
    else:
        followers = _followers(row, tracks, wanted.size, names)
    # A row that describes its object, and so finds nothing to mark, numbers its pictures from 1.
    shift = row.first_frame
    cells = [(t.id, t.frame) for t in row.targets] or [
        (1, place + shift) for place in followers[1].detections
    ]
    found = ((*cell, followers.get(cell[0], _NO_TRACK).detections.get(cell[1] - shift)) for cell in cells)
    return row.write_masks((id_, frame, seen.mask if seen else None) for id_, frame, seen in found)


def _followers(
    row: TrackingRow, tracks: list[ObjectTrack], size: Size, names: object
) -> dict[int, ObjectTrack]:
    """By object id, the track that is on it in its reference frame. A tracker's ids mean nothing to a row."""
    marked_at = {track.id: min(target.frame for target in track.frames) - 1 for track in row.message.objects}
    candidates = [track for track in tracks if not track.detections.keys().isdisjoint(marked_at.values())]
    ids = list(row.references)
    fits = np.zeros((len(ids), len(candidates)))
    for index, column in np.ndindex(fits.shape):
        track = candidates[column]
        seen = track.detections.get(marked_at[ids[index]])
        if seen and (fit := _fit(row.references[ids[index]], seen, size)):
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
    """Rounded as `build` rounds the truth. For a whole sequence that is not at all, and in pixels."""
    if row.options.benchmark_rules:
        return [round(edge, _DECIMALS) for edge in seen.box]
    left, top, right, bottom = box = grid_box(seen, size)
    if row.task.geometry is POINTS:
        inner = Shapes([seen.mask], Limits()).inner_point(0) if seen.mask is not None else None
        return inner or ((left + right) // 2, (top + bottom) // 2)
    width, height = answer_size = row.options.answer_size
    is_in_pixels = answer_size != GRID_SIZE and min(answer_size) > 1 and width % 1 == height % 1 == 0
    return on_pixels(box, (int(width), int(height))) if is_in_pixels else box
