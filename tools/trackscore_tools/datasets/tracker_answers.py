"""Writes a tracker's tracks as the answer to a built row."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from trackscore import InvalidRowError
from trackscore._rows import values
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.arrays import GRID_SIZE
from trackscore_server.verifiers.tracks.geometry import iou
from trackscore_server.verifiers.tracks.row import Claim, TrackingRow
from trackscore_server.verifiers.tracks.shapes import Shapes
from trackscore_tools.datasets.annotations import Sighting, Track
from trackscore_tools.datasets.builder import on_pixels
from trackscore_tools.datasets.sampler import grid_box
from trackscore_tools.datasets.trackers import Results

# As MOTChallenge matches a box to the truth.
_LEAST_IOU = 0.5
_TIE = 1e-6


def tracker_answer(row: TrackingRow, fields: values.Fields, results: Results) -> str:
    """Raises `InvalidRowError` for a row that `build` did not make, or that the results do not cover."""
    if not (size := row.video_sides and row.video_sides[::-1]):
        raise InvalidRowError(
            "metadata.original_video_size is missing: the rows must come from `trackscore build`"
        )
    metadata = values.as_mapping(fields.get("metadata"), "metadata")
    tracks = [track for track in results.tracks(metadata, size) if track.sightings]
    claims: list[Claim] = []
    if row.task.has_reference:
        followers = _followers(row, tracks, size, metadata.get("object_ids"))
        for target in row.targets:
            seen = followers.get(target.id, Track("")).sightings.get(target.frame)
            claims.append((target.id, target.frame, _place(row, seen, size) if seen else None))
    else:
        for id_, track in enumerate(tracks[: 1 if row.answer_format.one_object else None], 1):
            for place, seen in sorted(track.sightings.items()):
                claims.append((id_, place + row.task.first_frame, _place(row, seen, size)))
    return row.write(claims)


def _followers(
    row: TrackingRow, tracks: list[Track], size: tuple[int, int], names: object
) -> dict[int, Track]:
    """By object id, the track that is on it in the reference frame. A tracker's ids mean nothing to a row."""
    candidates, ids = [track for track in tracks if 0 in track.sightings], list(row.references)
    fits = np.zeros((len(ids), len(candidates)))
    for index, column in np.ndindex(fits.shape):
        track = candidates[column]
        if fit := _fit(row.references[ids[index]], track.sightings[0], size):
            # Where masks overlap, several fit alike. The truth's own file then goes by its names.
            is_namesake = isinstance(names, list) and names[index : index + 1] == [track.name]
            fits[index, column] = fit + _TIE * (is_namesake - column / len(candidates) / 2)
    pairs = zip(*linear_sum_assignment(fits, maximize=True), strict=True)
    return {ids[index]: candidates[column] for index, column in pairs if fits[index, column]}


def _fit(reference: Sequence[float], seen: Sighting, size: tuple[int, int]) -> float:
    left, top, right, bottom = box = grid_box(seen, size)
    if len(reference) == len(box):
        overlap = float(iou(np.array(reference, float)[:, None], np.array(box, float)[:, None])[0])
        return overlap if overlap >= _LEAST_IOU else 0
    if seen.mask is not None:
        return float(Shapes([seen.mask], Limits()).holds(0, reference))
    return float(left <= reference[0] <= right and top <= reference[1] <= bottom)


def _place(row: TrackingRow, seen: Sighting, size: tuple[int, int]) -> Sequence[float]:
    """Rounded as `build` rounds the truth."""
    left, top, right, bottom = box = grid_box(seen, size)
    if row.task.geometry.needs_masks:
        inner = Shapes([seen.mask], Limits()).inner_point(0) if seen.mask is not None else None
        return inner or ((left + right) // 2, (top + bottom) // 2)
    width, height = answer_size = row.options.answer_size
    is_in_pixels = answer_size != GRID_SIZE and min(answer_size) > 1 and width % 1 == height % 1 == 0
    return on_pixels(box, (int(width), int(height))) if is_in_pixels else box
