"""Answers to a tracking row that need no model: the perfect one, and those given without looking."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from trackscore_server.verifiers.tracks.arrays import GRID_SIZE
from trackscore_tools.rows.tracking import Claim, Target, TrackingRow, as_place


def perfect_places(row: TrackingRow) -> list[Sequence[float] | None]:
    """The best place for each visible target; None where nothing earns any credit.

    On the grid these are whole numbers, as prompts ask. At other sizes they are whole if they can be.
    """
    if not row.task.geometry.needs_masks:
        return [_best_box(row, target) for target in row.visible]
    return [_whole(row, index, _point_inside(row, index, target)) for index, target in enumerate(row.visible)]


def perfect_answer(row: TrackingRow, places: Sequence[Sequence[float] | None]) -> str:
    """`places` are the row's `perfect_places`."""
    claims: list[Claim] = []
    for target in row.targets:
        if target.shape is not None:
            claims.append((target.id, target.frame, places[target.shape] or row.task.geometry.centre))
        elif row.task.has_reference:
            claims.append((target.id, target.frame, None))
    return row.write(claims)


def blind_answers(row: TrackingRow) -> dict[str, str]:
    """By policy. Each is told the row's ids and frames, and nothing that the later pictures show."""
    cells = [(target.id, target.frame) for target in row.targets]
    answers = {"always_absent": row.write((*cell, None) for cell in cells)}
    if cells and all(id_ in row.references for id_, _ in cells):
        answers["repeat_reference"] = row.write(((id_, frame, row.references[id_]) for id_, frame in cells))
    answers["always_centre"] = row.write(
        (*cell, row.task.geometry.centre) for cell in cells or [(1, min(row.layout.frame_times, default=1))]
    )
    return answers


def _point_inside(row: TrackingRow, index: int, target: Target) -> Sequence[float] | None:
    if given := as_place(target.xy, 2):
        point = [round(value) for value in given]
        if row.shapes.holds(index, point):
            return point
    return row.shapes.inner_point(index)


def _whole(row: TrackingRow, index: int, point: Sequence[float] | None) -> Sequence[float] | None:
    """The point moved to whole numbers of the answer's own units, unless that takes it off the mask."""
    if point is None or row.options.answer_size == GRID_SIZE:
        return point
    moved = row.layout.on_grid([round(value) for value in row.layout.written(point)])
    return moved if as_place(moved, 2) and row.shapes.holds(index, moved) else point


def _best_box(row: TrackingRow, target: Target) -> Sequence[float] | None:
    if row.options.answer_size != GRID_SIZE:
        left, top, right, bottom = target.box
        return target.box if left < right and top < bottom else None
    # IoU falls as an edge moves away from the true one, so only its two integer neighbours can be best.
    edges = ({math.floor(edge), math.ceil(edge)} for edge in target.box)
    boxes = [box for box in product(*map(sorted, edges)) if box[0] < box[2] and box[1] < box[3]]
    if not boxes:
        return None
    credit = row.truth.credit(np.full(len(boxes), target.number), np.array(boxes, float).T)
    return boxes[int(credit.argmax())] if credit.any() else None
