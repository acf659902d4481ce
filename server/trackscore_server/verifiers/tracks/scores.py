"""From answers that have been read to their scores, for rows that share their options."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec
import numpy as np

from trackscore.v1.scoring_pb2 import Score
from trackscore.v1.tracks_pb2 import ObjectScore
from trackscore_server.arrays import NONE, integers
from trackscore_server.verifiers.base import Context
from trackscore_server.verifiers.tracks.answers import Answer
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.figures import add_tube_figures
from trackscore_server.verifiers.tracks.geometry import BOXES, POINTS
from trackscore_server.verifiers.tracks.options import Options, Task
from trackscore_server.verifiers.tracks.outcome import Outcome, find_outcome
from trackscore_server.verifiers.tracks.rules import RULES, Rule
from trackscore_server.verifiers.tracks.truth import Truth

# Frame, visible, score, overlap, tested, matched and says visible, as in `Outcome`.
_Slot = tuple[int, bool, float, float, bool, bool, bool]

_ENCODER = msgspec.json.Encoder(order="sorted")
_EXPONENT = re.compile(r"e[-+\d]")


def score_answers(
    answers: Sequence[Answer], rows: list[int], truth: Truth, options: Options, context: Context
) -> list[Score]:
    """`rows` has the row of each answer, by its place in `truth`."""
    entries, rule = (
        Entries(answers, integers(rows), truth, options),
        RULES[options.reward_rule](truth, options),
    )
    outcome = find_outcome(truth, entries, rule, options.task, context.keep_alive)
    invalid = integers([answer.invalid_count for answer in answers])
    extras = outcome.extras + invalid
    rewards = rule.rewards(entries, totals=outcome.totals, extras=extras, invalid=invalid)
    by_iou = options.task.geometry is not POINTS

    scores = []
    for answer, reward, extra, targets, visible_targets, overlap, tested, right, matched, located in zip(
        answers,
        rewards.tolist(),
        extras.tolist(),
        truth.target_counts[entries.rollout_rows].tolist(),
        truth.visible_counts[entries.rollout_rows].tolist(),
        *map(
            outcome.slots.sum_by_rollout,
            (outcome.overlap, outcome.tested, outcome.visibility_right, outcome.matched),
        ),
        entries.located_counts().tolist(),
        strict=True,
    ):
        score = Score()
        figures = score.tracks
        figures.missing_entry_count = targets - int(matched)
        if answer.reason:
            score.reason, score.reason_detail = answer.reason, answer.reason_detail
            score.reward = 0 if answer.is_zeroed(lenient=options.lenient) else reward
            figures.invalid_entry_count = answer.invalid_count
        else:
            score.reward, score.format_ok = reward, True
        if visible_targets and not located:
            score.gave_up = not answer.unreadable
        if extra:
            figures.extra_entry_count = extra
        if targets:
            figures.visibility_accuracy = right / targets
        if tested and by_iou:
            figures.mean_iou = overlap / visible_targets
        elif tested:
            figures.in_mask_rate = overlap / tested
        scores.append(score)

    if options.task.geometry is BOXES and (rule.one_object or options.task.free_ids):
        add_tube_figures(scores, answers, truth, entries, options)
    if context.details:
        add_object_scores(scores, truth, entries, outcome, rule, options.task, context)
        for answer, score in zip(answers, scores, strict=True):
            context.keep_alive()
            if answer.json_text is not None:
                score.extracted_answer = canonical_json(answer.json_text)
    return scores


def add_object_scores(
    scores: Sequence[Score],
    truth: Truth,
    entries: Entries,
    outcome: Outcome,
    rule: Rule,
    task: Task,
    context: Context,
) -> None:
    """Every array becomes a list once, for all rollouts: slicing numpy's for each object costs far more."""
    rows, targets, points = entries.rollout_rows, outcome.slots.targets, task.geometry is POINTS
    of_truth = truth.frames[targets], truth.visible[targets]
    of_answer = outcome.scores, outcome.overlap, outcome.tested, outcome.matched, outcome.says_visible
    slots = zip(*(array.tolist() for array in (*of_truth, *of_answer)), strict=True)
    sizes, track_ids = truth.sizes.tolist(), entries.track_ids.tolist()
    means = outcome.totals / np.maximum(rule.counted[rows], 1)
    for score, row, tracks, row_means in zip(
        scores, rows.tolist(), outcome.tracks.tolist(), means.tolist(), strict=True
    ):
        context.keep_alive()
        add = score.tracks.object_scores.add
        # The last three are padded to the widest row.
        for object_id, size, track, mean in zip(truth.ids[row], sizes[row], tracks, row_means, strict=False):
            item = add()
            item.id, item.mean_score, item.visibility_total = object_id, mean, size
            if track != NONE:
                item.matched = True
                if task.free_ids:
                    item.assigned_prediction_id = track_ids[track]
            _add_frames(item, islice(slots, size), points)


def _add_frames(item: ObjectScore, slots: Iterator[_Slot], points: bool) -> None:
    """Sets only what is not the default, and not by keyword, which takes protobuf twice as long."""
    add, right = item.frame_scores.add, 0
    for number, visible, score, overlap, tested, matched, says_visible in slots:
        frame = add()
        frame.frame = number
        if visible:
            frame.gt_visible = True
        if score:
            frame.score = score
        if not matched:
            item.missing_frames.append(number)
            continue
        frame.matched, frame.predicted_visible = True, says_visible
        right += says_visible == visible
        if tested and points:
            frame.in_mask = bool(overlap)
        elif tested:
            frame.iou = overlap
    item.visibility_correct = right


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
