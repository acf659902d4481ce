"""The reward of the `seg` task, in which the policy writes a prompt for a segmenter such as SAM 2.

    the box's IoU with the mask's box x the mask's share of its greatest area x the share of right points

No segmenter runs. docs/rewards/segmentation.md has the evidence that this ranks prompts as one would.
"""

import json
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from trackscore.v1.scoring_pb2 import Score
from trackscore_server.arrays import NONE, Bools, Floats, Ints, floats, integers, on_grid
from trackscore_server.verifiers.base import Context
from trackscore_server.verifiers.tracks.answers import Answer, PromptEntry
from trackscore_server.verifiers.tracks.entries import Entries, to_grid
from trackscore_server.verifiers.tracks.geometry import Location
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.rle import Masks
from trackscore_server.verifiers.tracks.truth import Truth

# A negative point off the picture does SAM 2 no harm, so counting it as wrong would rank good masks low. It
# is no help either. Such points stay out of the share, and cost enough that a policy stops writing them.
_WITH_IDLE_POINTS = 0.95


class Points(NamedTuple):
    """Those of all the prompts, in order."""

    owners: Ints
    """Each one's entry."""
    places: Floats
    """Columns on the grid, or off it."""
    is_positive: Bools
    is_right: Bools


class Prompts:
    """The three factors of each entry's credit, for some answers to rows with at most one object."""

    def __init__(self, answers: Sequence[Answer], rows: Ints, truth: Truth, options: Options) -> None:
        self.entries = entries = Entries(answers, rows, truth, options)
        self._masks: Masks = truth.shapes
        # `areas` has one item for each target, and `greatest` one for each row.
        areas, self.greatest = self._masks.runs.areas[truth.shape_index], np.zeros(len(truth.ids), np.int64)
        np.maximum.at(self.greatest, truth.rows, areas[:-1])

        entry_rows = rows[entries.rollouts]
        targets = truth.table[truth.table_lines(entry_rows, entries.frames), 0]
        targets[~entries.located] = NONE
        shown = truth.visible[targets].nonzero()[0]
        self.box_iou: Floats = np.zeros(len(targets))
        self.box_iou[shown] = entries.credit(targets[shown], shown)
        self.area_share: Floats = areas[targets] / np.maximum(self.greatest[entry_rows], 1)

        self.points = points = self._test_points(truth.shape_index[targets], answers, options)
        is_idle = ~points.is_positive & ~on_grid(points.places) & ~np.isnan(points.places).any(axis=0)
        counted, right, idle = (
            np.bincount(points.owners, kind, len(targets)) for kind in (~is_idle, points.is_right, is_idle)
        )
        self.right_points: Floats = np.where(counted > 0, right / np.maximum(counted, 1), 1.0)
        self.right_points[idle > 0] *= _WITH_IDLE_POINTS

    @property
    def credit(self) -> Floats:
        return self.box_iou * self.area_share * self.right_points

    def _test_points(self, masks: Ints, answers: Sequence[Answer], options: Options) -> Points:
        """`masks` has the true mask of each entry's frame, or `NONE`."""
        lists: list[Sequence[Location]] = []
        for entry in self.entries.as_read:
            lists += (entry.positive, entry.negative) if isinstance(entry, PromptEntry) else ((), ())
        owners, is_negative = np.divmod(np.arange(len(lists)).repeat(integers([*map(len, lists)])), 2)
        places = floats([*chain.from_iterable(chain.from_iterable(lists))], width=2)
        # Not even `salvage` moves a point into the picture, where a negative one would be right.
        places = to_grid(places, rollouts=self.entries.rollouts[owners], answers=answers, options=options)
        in_picture, inside = on_grid(places), np.zeros(len(owners), bool)
        tested = (in_picture & (masks[owners] != NONE)).nonzero()[0]
        inside[tested] = self._masks.contain(masks[owners[tested]], places[0, tested], places[1, tested])
        is_positive = is_negative == 0
        return Points(owners, places, is_positive, in_picture & (inside == is_positive))


def score_prompts(
    answers: Sequence[Answer], rows: list[int], truth: Truth, options: Options, context: Context
) -> list[Score]:
    """An answer with several prompts earns their mean, in which an invalid one counts as 0."""
    prompts = Prompts(answers, integers(rows), truth, options)
    entries = prompts.entries
    located = entries.located_counts()
    given = located + integers([answer.invalid_count for answer in answers])
    means = (
        (np.bincount(entries.rollouts, values * entries.located, len(rows)) / np.maximum(given, 1)).tolist()
        for values in (prompts.credit, prompts.box_iou, prompts.area_share, prompts.right_points)
    )
    scores = []
    for answer, has_box, is_empty, is_there, credit, box_iou, area_share, right_points in zip(
        answers,
        located.tolist(),
        (given == 0).tolist(),
        prompts.greatest[entries.rollout_rows].tolist(),
        *means,
        strict=True,
    ):
        score = Score()
        score.reward = credit if is_there else is_empty
        figures = score.tracks
        figures.mean_iou = box_iou
        if is_there:
            score.figures["area_share"], score.figures["right_points"] = area_share, right_points
        if answer.reason:
            score.reason, score.reason_detail = answer.reason, answer.reason_detail
            figures.invalid_entry_count = figures.extra_entry_count = answer.invalid_count
            if answer.is_zeroed(lenient=options.lenient):
                score.reward = 0
        else:
            score.format_ok = True
        if is_there and not has_box:
            score.gave_up = not answer.unreadable
        scores.append(score)
    if context.details:
        for score, answer, read in zip(scores, answers, _as_read(prompts), strict=True):
            if not answer.unreadable:
                score.extracted_answer = json.dumps(read, separators=(",", ":"))
    return scores


def _as_read(prompts: Prompts) -> list[list[dict[str, object]]]:
    """Each answer's prompts, in one form whatever their format, for a program that runs the segmenter."""
    entries, points = prompts.entries, prompts.points
    lists: list[tuple[list[object], list[object]]] = [([], []) for _ in entries.frames]
    columns = points.owners, points.places.T, points.is_positive, on_grid(points.places)
    for owner, place, is_positive, in_picture in zip(*(column.tolist() for column in columns), strict=True):
        if in_picture:
            lists[owner][not is_positive].append(place)
    read: list[list[dict[str, object]]] = [[] for _ in entries.rollout_rows]
    for entry in entries.located.nonzero()[0].tolist():
        frame, box, (positive, negative) = entries.frames[entry], entries.locations[:, entry], lists[entry]
        read[entries.rollouts[entry]].append(
            {
                "frame": int(frame),
                "bbox": box.tolist(),
                "positive_points": positive,
                "negative_points": negative,
            }
        )
    return read
