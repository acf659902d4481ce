"""From answers that have been read to their scores, for rows that share their options."""

from collections.abc import Sequence

from trackscore.v1.scoring_pb2 import Score
from trackscore_server.arrays import integers
from trackscore_server.verifiers.base import Context
from trackscore_server.verifiers.tracks.answers import Answer
from trackscore_server.verifiers.tracks.details import add_object_scores, canonical_json
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.figures import add_tube_figures
from trackscore_server.verifiers.tracks.geometry import BOXES, POINTS
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.outcome import find_outcome
from trackscore_server.verifiers.tracks.rules import RULES
from trackscore_server.verifiers.tracks.truth import Truth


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
        add_object_scores(scores, truth, entries, outcome, rule, options.task)
        for answer, score in zip(answers, scores, strict=True):
            context.keep_alive()
            if answer.json_text is not None:
                score.extracted_answer = canonical_json(answer.json_text)
    return scores
