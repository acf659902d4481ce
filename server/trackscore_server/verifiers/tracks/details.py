"""What a tracking score has only when the caller asks for details: each frame's credit, and the answer."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from trackscore._protocol.details import ABSENT, FRAME_FIELDS, OBJECT_FIELDS
from trackscore.v1.scoring_pb2 import Score
from trackscore_server.arrays import NONE, Ints, integers, stretches
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.geometry import POINTS
from trackscore_server.verifiers.tracks.options import Task
from trackscore_server.verifiers.tracks.outcome import Outcome
from trackscore_server.verifiers.tracks.rules import Rule
from trackscore_server.verifiers.tracks.truth import Truth

_OBJECT, _FRAME = (
    np.dtype([(name, f"<{code}") for name, code in fields.items()])
    for fields in (OBJECT_FIELDS, FRAME_FIELDS)
)
_ENCODER = msgspec.json.Encoder(order="sorted")
_EXPONENT = re.compile(r"e[-+\d]")


def add_object_scores(
    scores: Sequence[Score], truth: Truth, entries: Entries, outcome: Outcome, rule: Rule, task: Task
) -> None:
    """In their packed form."""
    rows = entries.rollout_rows
    objects = _packed(_OBJECT, _objects(truth, entries, outcome, rule, task), truth.object_counts[rows])
    frames = _packed(_FRAME, _frames(truth, outcome, task), truth.target_counts[rows])
    for score, own_objects, own_frames in zip(scores, objects, frames, strict=True):
        figures = score.tracks
        figures.packed_objects, figures.packed_frames = own_objects, own_frames


def _objects(
    truth: Truth, entries: Entries, outcome: Outcome, rule: Rule, task: Task
) -> dict[str, NDArray[Any]]:
    """The fields of every rollout's objects, end to end."""
    rows, counts = entries.rollout_rows, truth.object_counts
    # The arrays by rollout and object are padded to the widest row.
    real = np.arange(truth.width) < counts[rows, None]
    ids, first_ids = integers([id_ for row in truth.ids for id_ in row]), counts.cumsum() - counts
    tracks, sizes = outcome.tracks[:, :-1][real], truth.sizes[rows][real]
    has_assigned_id = (tracks != NONE) & task.free_ids
    return {
        "id": ids[stretches(first_ids[rows], counts[rows])],
        "matched": tracks != NONE,
        "has_assigned_id": has_assigned_id,
        "assigned_prediction_id": np.append(entries.track_ids, 0)[tracks] * has_assigned_id,
        "mean_score": (outcome.totals / np.maximum(rule.counted[rows], 1))[real],
        "visibility_correct": np.add.reduceat(outcome.visibility_right, sizes.cumsum() - sizes),
        "visibility_total": sizes,
    }


def _frames(truth: Truth, outcome: Outcome, task: Task) -> dict[str, NDArray[Any]]:
    """The fields of every slot."""
    targets, has_points = outcome.slots.targets, task.geometry is POINTS
    return {
        "frame": truth.frames[targets],
        "score": outcome.scores,
        "iou": np.where(outcome.tested & (not has_points), outcome.overlap, 0),
        "in_mask": np.where(outcome.tested & has_points, outcome.overlap != 0, ABSENT),
        "gt_visible": truth.visible[targets],
        "matched": outcome.matched,
        "predicted_visible": np.where(outcome.matched, outcome.says_visible, ABSENT),
    }


def _packed(record: np.dtype[Any], fields: Mapping[str, NDArray[Any]], counts: Ints) -> Iterator[bytes]:
    """The records of each rollout, which has `counts` of them."""
    records = np.empty(counts.sum(), record)
    for name, values in fields.items():
        records[name] = values
    packed, ends = records.tobytes(), (counts.cumsum() * record.itemsize).tolist()
    return (packed[start:end] for start, end in pairwise([0, *ends]))


def canonical_json(valid_json: str) -> str:
    """What Python's `json` writes with sorted keys and no spaces, as NeMo Gym's `extracted_answer` is.

    >>> canonical_json('{"b": 1.50, "a": [0.00001]}')
    '{"a":[1e-05],"b":1.5}'
    """
    try:
        text = _ENCODER.encode(msgspec.json.decode(valid_json)).decode()
    except (msgspec.MsgspecError, ValueError):
        # It refuses NaN, infinities and lone surrogates.
        pass
    else:
        # msgspec is far quicker. It differs only in very large or small floats, and in what it escapes.
        if text.isascii() and "\x7f" not in text and "0.0000" not in text and not _EXPONENT.search(text):
            return text
    return json.dumps(json.loads(valid_json), sort_keys=True, separators=(",", ":"))
