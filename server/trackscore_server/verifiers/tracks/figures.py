"""The field's figures for tracking rows. All come from the entries that the scorer reads, and its credit."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from trackscore.v1.scoring_pb2 import Score
from trackscore_server.arrays import Floats, Ints, integers
from trackscore_server.metrics.tracking import Counts, Frame, measure
from trackscore_server.verifiers.tracks.answers import Answer
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.rules import tube_overlaps
from trackscore_server.verifiers.tracks.truth import Truth


def add_tube_figures(
    scores: list[Score], answers: Sequence[Answer], truth: Truth, entries: Entries, options: Options
) -> None:
    """The measures of spatio-temporal grounding, under any rule, for the rows that are a single tube."""
    overlaps, invalid = tube_overlaps(truth, entries), integers([answer.invalid_count for answer in answers])
    columns = truth.object_counts[entries.rollout_rows], overlaps.viou(invalid), overlaps.tiou(invalid)
    for score, answer, objects, viou, tiou in zip(
        scores, answers, *(c.tolist() for c in columns), strict=True
    ):
        if objects <= 1:
            zeroed = answer.is_zeroed(lenient=options.lenient)
            score.figures["viou"], score.figures["tiou"] = (0, 0) if zeroed else (viou, tiou)


def tube_figures(of_score: Mapping[str, float]) -> dict[str, float]:
    """One rollout's part in those that papers report, under their names there.

    >>> tube_figures({"viou": 0.5, "tiou": 0.8})
    {'vIoU': 0.5, 'tIoU': 0.8, 'vIoU@0.3': 1.0, 'vIoU@0.5': 0.0}
    """
    shares = {f"vIoU@{bar}": float(of_score["viou"] > bar) for bar in (0.3, 0.5)}
    return {"vIoU": of_score["viou"], "tIoU": of_score["tiou"], **shares}


def tracking_counts(truth: Truth, entries: Entries) -> Counts:
    """For IDF1 and HOTA, of one rollout on one row. They take too long to come with every score.

    The similarity is the credit: IoU for a box, and 1 for a point inside the mask.
    """
    located = entries.located
    tracks, frames, places = entries.tracks[located], entries.frames[located], entries.locations[:, located]
    # A second guess for one id and frame is a track of its own.
    again = np.zeros(len(tracks), bool)
    again[1:] = (tracks[1:] == tracks[:-1]) & (frames[1:] == frames[:-1])
    tracks[again] = len(entries.track_ids) + np.arange(again.sum())

    visible = truth.visible[:-1].nonzero()[0]
    true_frames, compared = truth.frames[visible], []
    for number in np.unique(true_frames).tolist():
        targets, here = visible[true_frames == number], frames == number
        compared.append(
            Frame(truth.owners[targets], tracks[here], partial(_credit, truth, targets, places[:, here]))
        )
    # With nothing there to match, the other frames can stand as one.
    stray = tracks[~np.isin(frames, true_frames)]
    return measure([*compared, Frame(visible[:0], stray, np.zeros((0, len(stray))))])


def _credit(truth: Truth, targets: Ints, places: Floats, columns: Ints) -> Floats:
    """With shape (targets, columns). All columns at once could take gigabytes."""
    credit = truth.credit(targets.repeat(len(columns)), np.tile(places[:, columns], len(targets)))
    return np.asarray(credit, np.float64).reshape(len(targets), len(columns))
