"""What a completion located, read by the scorer's own parser, and how that compares with the truth."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from trackscore import Score
from trackscore_server.metrics.tracking import Frame
from trackscore_server.verifiers.tracks.arrays import Floats, Ints, integers
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.truth import Truth
from trackscore_server.verifiers.tracks.verifier import read_answer
from trackscore_tools.rows.tracking import TrackingRow


@dataclass(frozen=True)
class Predictions:
    """The valid, located entries, sorted by id and frame."""

    ids: Ints
    frames: Ints
    places: Floats
    """A column for each entry."""
    tracks: Ints
    """Ids numbered from 0. A second guess for one id and frame is a track of its own."""


def read_predictions(row: TrackingRow, completion: str, score: Score) -> Predictions:
    text = "" if score.reason == "too_large" else completion
    entries = Entries([read_answer(text, row.layout)], integers([0]), row.truth, row.options)
    located = entries.located
    tracks, frames = entries.tracks[located], entries.frames[located]
    ids = entries.track_ids[tracks]
    again = np.zeros(len(tracks), bool)
    again[1:] = (tracks[1:] == tracks[:-1]) & (frames[1:] == frames[:-1])
    tracks[again] = len(entries.track_ids) + np.arange(again.sum())
    return Predictions(ids, frames, entries.locations[:, located], tracks)


def compare(row: TrackingRow, predictions: Predictions) -> list[Frame]:
    """The similarity is the scorer's credit: IoU for a box, and 1 for a point inside the mask."""
    truth = row.truth
    visible = truth.visible[:-1].nonzero()[0]
    true_frames = truth.frames[visible]
    frames = []
    for number in np.unique(true_frames).tolist():
        targets, entries = visible[true_frames == number], (predictions.frames == number).nonzero()[0]
        similarity = partial(_credit, truth, targets, predictions.places[:, entries])
        frames.append(Frame(truth.owners[targets], predictions.tracks[entries], similarity))
    # With nothing there to match, the other frames can stand as one.
    stray = predictions.tracks[~np.isin(predictions.frames, true_frames)]
    return [*frames, Frame(visible[:0], stray, np.zeros((0, len(stray))))]


def _credit(truth: Truth, targets: Ints, places: Floats, columns: Ints) -> Floats:
    """With shape (targets, columns). All columns at once could take gigabytes."""
    credit = truth.credit(targets.repeat(len(columns)), np.tile(places[:, columns], len(targets)))
    return np.asarray(credit, np.float64).reshape(len(targets), len(columns))
