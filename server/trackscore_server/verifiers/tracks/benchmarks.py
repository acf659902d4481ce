"""Each benchmark's own rules, applied to one answer to a whole sequence.

The reward passes over a box that it finds invalid, such as one without area. A kit counts every box that is
written, so these take the answer as it was read.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trackscore._rows import InvalidRowError, values
from trackscore_server.arrays import GRID, NONE, Bools, Floats, Ints, floats, integers, position
from trackscore_server.metrics import masks, single_object, tracking
from trackscore_server.metrics.overlaps import Overlaps, find_overlaps, iou
from trackscore_server.metrics.tallies import Benchmark, CannotMeasure, Tally
from trackscore_server.verifiers.tracks.answers import Answer
from trackscore_server.verifiers.tracks.batches import answer_reader
from trackscore_server.verifiers.tracks.entries import Entries, place
from trackscore_server.verifiers.tracks.figures import as_detections
from trackscore_server.verifiers.tracks.geometry import FARTHEST

if TYPE_CHECKING:
    from trackscore_server.verifiers.tracks.row import TrackingRow

# Scaling to the grid and back leaves noise in the last digits, and the kits' thresholds often meet ties.
_PIXEL_DECIMALS = 7


class _Boxes(NamedTuple):
    ids: Ints
    frames: Ints
    corners: Floats
    """Columns on the grid."""


def _predicted_boxes(row: "TrackingRow", answer: Answer | None) -> _Boxes:
    entries = [entry for entry in (answer.entries if answer else ()) if entry.visible and entry.location]
    corners = floats([number for entry in entries for number in entry.location or ()], width=4)
    if answer:
        every, first = np.ones(len(entries), bool), np.zeros(len(entries), np.int64)
        corners = place(corners, located=every, rollouts=first, answers=[answer], options=row.options)
    kept = ~np.isnan(corners).any(axis=0)
    ids, frames = integers([entry.id for entry in entries]), integers([entry.frame for entry in entries])
    return _Boxes(ids[kept], frames[kept], corners[:, kept].clip(-FARTHEST, FARTHEST))


def _in_pixels(corners: Floats, row: "TrackingRow") -> Floats:
    """As x, y, width and height. A row that does not know its picture's size has pixels as its units."""
    pixels = corners * np.array((row.video_sides or (GRID, GRID)) * 2)[:, None] / GRID
    return np.vstack([pixels[:2], pixels[2:] - pixels[:2]]).round(_PIXEL_DECIMALS)


def _one_object(row: "TrackingRow", answer: Answer | None) -> tuple[Floats, Floats]:
    """The true and the predicted box of each target, in order of frames. NaN where there is none."""
    if len(row.message.objects) != 1:
        raise CannotMeasure(f"a row has {len(row.message.objects)} objects, and the benchmark follows one")
    truth, said = row.truth, _predicted_boxes(row, answer)
    true, predicted = np.full((2, 4, len(truth.frames)), np.nan)
    true[:, truth.visible[:-1]] = truth.shapes
    order = truth.frames.argsort()
    # Of several boxes in one frame, the first counts.
    places, firsts = np.unique(position(truth.frames[order], said.frames), return_index=True)
    predicted[:, places[places != NONE]] = said.corners[:, firsts[places != NONE]]
    return _in_pixels(true[:, order], row), _in_pixels(predicted, row)


def _lasot(row: "TrackingRow", answer: Answer | None) -> Floats:
    true, predicted = _one_object(row, answer)
    if not row.references:
        raise CannotMeasure("a row has no reference_bbox, which is its first frame")
    first = _in_pixels(np.array([*row.references.values()]).T, row)
    return single_object.lasot_sums(
        truth=np.hstack([first, true]), predicted=np.hstack([first, predicted]) if answer else None
    )


def _got10k(row: "TrackingRow", answer: Answer | None) -> Floats:
    if not row.video_sides:
        raise CannotMeasure(
            "the kit clips boxes to the picture, and a row has no metadata.original_video_size"
        )
    true, predicted = _one_object(row, answer)
    return single_object.got10k_sums(truth=true, predicted=predicted, picture=row.video_sides)


def mot_overlaps(row: "TrackingRow", answer: Answer | None) -> Overlaps:
    """After MOTChallenge's preprocessing. Raises `CannotMeasure`."""
    truth, said, (ignored, are_distractors) = row.truth, _predicted_boxes(row, answer), _ignored(row)
    shown = truth.visible[:-1]
    true, true_order = as_detections(
        np.append(truth.frames[shown], ignored.frames), np.append(truth.owners[shown], ignored.ids)
    )
    predicted, order = as_detections(said.frames, said.ids)
    true_boxes, boxes = np.hstack([truth.shapes, ignored.corners])[:, true_order], said.corners[:, order]
    overlaps = find_overlaps(
        truth=true, predicted=predicted, similarity=lambda i, j: iou(true_boxes.take(i, 1), boxes.take(j, 1))
    )
    distractors = np.append(np.zeros(shown.sum(), bool), are_distractors)[true_order]
    return tracking.without_ignored(overlaps, counted=true_order < shown.sum(), distractors=distractors)


def _ignored(row: "TrackingRow") -> tuple[_Boxes, Bools]:
    """The row's `ignored` boxes, and which of them are distractors."""
    frames, corners, distractors = [], list[float](), []
    try:
        for item in values.as_list([] if row.ignored is None else row.ignored, "ignored"):
            fields = values.as_mapping(item, "an item of ignored")
            frames.append(values.as_integer(fields.get("frame"), "frame"))
            corners += (
                values.as_number(v, "bbox") for v in values.as_list(fields.get("bbox"), "bbox", length=4)
            )
            distractors.append(values.as_boolean(fields.get("distractor"), "distractor"))
    except InvalidRowError as error:
        raise CannotMeasure(f"a row's ignored boxes cannot be read: {error}") from None
    if not (np.abs(corners) <= FARTHEST).all():
        raise CannotMeasure(f"a row has an ignored box that is not within {FARTHEST:,} of the origin")
    boxes = _Boxes(np.full(len(frames), NONE), integers(frames), floats(corners, width=4))
    return boxes, np.array(distractors, bool)


def _mot(row: "TrackingRow", answer: Answer | None) -> Floats:
    return tracking.tracking_sums(mot_overlaps(row, answer))


def _j_and_f(row: "TrackingRow", answer: Answer | None, *, counted: Bools) -> Floats:
    """`counted` is over the targets. One without an entry gets an empty mask, and of several the first."""
    truth, targets = row.truth, counted.nonzero()[0]
    if answer is None:
        return np.array([len(np.unique(truth.owners[targets])), 0.0, 0.0])
    entries = Entries([answer], integers([0]), truth, row.options)
    objects = truth.objects_with(entries.track_rollouts, entries.track_ids)[entries.tracks]
    answered = truth.table[truth.table_lines(entries.rollouts, entries.frames), objects]
    entry_of = np.full(len(truth.frames) + 1, NONE)
    entry_of[answered[entries.cell_starts]] = entries.cell_starts
    return masks.j_and_f_sums(entries.masks.pairs(targets, entry_of[targets]), objects=truth.owners[targets])


def _vos(row: "TrackingRow", answer: Answer | None) -> Floats:
    """An object's first frame is its reference, and so no target. The video's last does not count either."""
    frames = row.truth.frames
    return _j_and_f(row, answer, counted=frames < frames.max(initial=0))


def _davis(row: "TrackingRow", answer: Answer | None) -> Floats:
    """As `_vos`, for the objects that are followed from the first frame."""
    frames, owners = row.truth.frames, row.truth.owners
    from_the_start = np.isin(owners, owners[frames == row.truth.reference_frames[0] + 1])
    return _j_and_f(row, answer, counted=from_the_start & (frames < frames.max(initial=0)))


def _every_frame(row: "TrackingRow", answer: Answer | None) -> Floats:
    return _j_and_f(row, answer, counted=np.ones(len(row.truth.frames), bool))


class Rules(NamedTuple):
    benchmark: Benchmark
    task: str
    """The one whose answers it can measure."""
    sums: Callable[["TrackingRow", Answer | None], Floats] | None = None
    """None for an answer is a sequence without results."""


_J_AND_F = ("j", "f", "j&f"), masks.j_and_f_figures
BENCHMARKS = {
    rules.benchmark.name: rules
    for rules in (
        Rules(Benchmark("refcoco", ("acc@0.5",)), "ref_box"),
        Rules(
            Benchmark("lasot", ("success_auc", "precision", "norm_precision"), single_object.lasot_figures),
            "box",
            _lasot,
        ),
        Rules(Benchmark("got10k", ("ao", "sr@0.5", "sr@0.75"), single_object.got10k_figures), "box", _got10k),
        Rules(
            Benchmark("mot", ("hota", "deta", "assa", "mota", "idf1"), tracking.tracking_figures, ("mota",)),
            "ref_box",
            _mot,
        ),
        Rules(Benchmark("davis", *_J_AND_F), "mask", _davis),
        Rules(Benchmark("vos", *_J_AND_F), "mask", _vos),
        Rules(Benchmark("mevis", *_J_AND_F), "mask", _every_frame),
    )
}
"""By the row's `benchmark_rules`."""
_ANY_MASKS = Rules(Benchmark("masks", *_J_AND_F), "mask", _every_frame)


def rules_for(name: object, task: str | None) -> Rules | None:
    """For a row with these `benchmark_rules`. Masks get J and F even without any."""
    if isinstance(name, str):
        return BENCHMARKS.get(name)
    return _ANY_MASKS if task == _ANY_MASKS.task else None


def usable_answer(row: "TrackingRow", completion: str) -> Answer | None:
    """None for one that the row's parsing cannot read."""
    answer = answer_reader(row.layout)(completion)
    return None if answer.is_zeroed(lenient=row.options.lenient) else answer


def tally(row: "TrackingRow", completion: str) -> Tally | None:
    """Raises `CannotMeasure`."""
    if not (rules := rules_for(row.options.benchmark_rules, row.task.name)):
        return None
    if rules.task != row.task.name:
        raise CannotMeasure(f"it takes answers to {rules.task} rows, and these are {row.task.name} rows")
    if not rules.sums:
        return None
    answer = usable_answer(row, completion)
    return Tally(rules.sums(row, answer), is_missing=answer is None)
