"""The field's figures for tracking rows. All come from the entries that the scorer reads, and its credit."""

from collections.abc import Mapping, Sequence

import numpy as np

from trackscore.v1.scoring_pb2 import Score
from trackscore_server.arrays import Ints, integers
from trackscore_server.metrics.overlaps import Detections, Overlaps, find_overlaps
from trackscore_server.verifiers.tracks.answers import Answer
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.rules import tube_overlaps
from trackscore_server.verifiers.tracks.truth import Truth


def add_tube_figures(
    scores: list[Score], answers: Sequence[Answer], truth: Truth, entries: Entries, options: Options
) -> None:
    """The measures of grounding, under any rule, for the rows that are a single tube or a single box."""
    overlaps, invalid = tube_overlaps(truth, entries), integers([answer.invalid_count for answer in answers])
    rows = entries.rollout_rows
    is_one_box = (truth.target_counts[rows] == 1) & (truth.visible_counts[rows] == 1) & options.task.free_ids
    columns = truth.object_counts[rows], overlaps.viou(invalid), overlaps.tiou(invalid), is_one_box
    for score, answer, objects, viou, tiou, one_box in zip(
        scores, answers, *(c.tolist() for c in columns), strict=True
    ):
        if objects <= 1:
            zeroed = answer.is_zeroed(lenient=options.lenient)
            score.figures["viou"], score.figures["tiou"] = (0, 0) if zeroed else (viou, tiou)
            if one_box:
                # On one frame, vIoU is the box's IoU, or the mean of several.
                score.figures["acc@0.5"] = viou > 0.5 and not zeroed


def tube_figures(of_score: Mapping[str, float]) -> dict[str, float]:
    """One rollout's part in those that papers report, under their names there.

    >>> tube_figures({"viou": 0.5, "tiou": 0.8})
    {'vIoU': 0.5, 'tIoU': 0.8, 'vIoU@0.3': 1.0, 'vIoU@0.5': 0.0}
    """
    accuracy = {"acc@0.5": of_score["acc@0.5"]} if "acc@0.5" in of_score else {}
    shares = {f"vIoU@{bar}": float(of_score["viou"] > bar) for bar in (0.3, 0.5)}
    return {**accuracy, "vIoU": of_score["viou"], "tIoU": of_score["tiou"], **shares}


def entry_overlaps(truth: Truth, entries: Entries) -> Overlaps:
    """For IDF1 and HOTA, of one rollout on one row, with the credit as the similarity."""
    targets, located = truth.visible[:-1].nonzero()[0], entries.located.nonzero()[0]
    true, true_order = as_detections(truth.frames[targets], truth.owners[targets])
    predicted, order = as_detections(entries.frames[located], entries.tracks[located])
    targets, located = targets[true_order], located[order]
    return find_overlaps(
        truth=true, predicted=predicted, similarity=lambda i, j: entries.credit(targets[i], located[j])
    )


def as_detections(frames: Ints, ids: Ints) -> tuple[Detections, Ints]:
    """In order of frames, with where each came from. A second guess for an id and a frame is a new track."""
    distinct, numbers = np.unique(ids, return_inverse=True)
    order = np.lexsort((numbers, frames))
    again = order[1:][(frames[order][1:] == frames[order][:-1]) & (np.diff(numbers[order]) == 0)]
    numbers[again] = len(distinct) + np.arange(len(again))
    # Within a frame the written order stays, since it breaks ties in TrackEval too.
    order = frames.argsort(kind="stable")
    return Detections(frames[order], numbers[order]), order
