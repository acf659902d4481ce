"""Scores a tracking group as a whole."""

from collections.abc import Iterator, Sequence

import numpy as np

from trackscore.v1.scoring_pb2 import Score
from trackscore.v1.tracks_pb2 import TracksRow
from trackscore_server.verifiers.base import Context, Prediction, check_limit
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.tracks.answers import Answer, read_answer
from trackscore_server.verifiers.tracks.assignment import PAIR_BUDGET
from trackscore_server.verifiers.tracks.details import add_object_scores
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.outcome import Outcome
from trackscore_server.verifiers.tracks.rules import rule_for
from trackscore_server.verifiers.tracks.truth import Truth


class TracksVerifier:
    def __init__(self, settings: ScoringSettings) -> None:
        self._limits, self._defaults = settings.limits, settings.tracks

    def score(self, *, row: TracksRow, predictions: Sequence[Prediction], context: Context) -> list[Score]:
        options = Options.of(row, self._defaults)
        truth = Truth(row.objects, boxes=options.task == "box", limits=self._limits)
        if context.details:
            check_limit(
                len(predictions) * truth.target_count,
                "frames of detail (completions x targets)",
                limit=self._limits.max_detail_frames,
                key="max_detail_frames",
            )
        scores: list[Score] = []
        for answers in _batches(predictions, truth, options, context):
            scores += _score_batch(answers, truth, options, context)
        return scores

    def close(self) -> None:
        """There is nothing to stop."""


def _batches(
    predictions: Sequence[Prediction], truth: Truth, options: Options, context: Context
) -> Iterator[list[Answer]]:
    """The answers, in as few batches as keep memory bounded: one, for any ordinary group."""
    batch: list[Answer] = []
    pairs = 0
    for prediction in predictions:
        context.keep_alive()
        answer = read_answer(prediction, options)
        cost = len(answer.entries) * max(truth.object_count, 1) + truth.target_count
        if batch and pairs + cost > PAIR_BUDGET:
            yield batch
            batch, pairs = [], 0
        batch.append(answer)
        pairs += cost
    if batch:
        yield batch


def _score_batch(answers: Sequence[Answer], truth: Truth, options: Options, context: Context) -> list[Score]:
    entries, rule = Entries(answers, options), rule_for(truth, options)
    outcome = Outcome(truth, entries, rule, free_ids=options.task == "ref", keep_alive=context.keep_alive)
    invalid = np.array([answer.invalid_count for answer in answers])
    extras = outcome.extras + invalid
    rewards = rule.rewards(entries, totals=outcome.totals, extras=extras, invalid=invalid)
    boxes, targets, visible_targets = options.task == "box", truth.target_count, int(truth.visible.sum())

    scores = []
    for answer, reward, extra, overlap, tested, right, matched in zip(
        answers,
        rewards.tolist(),
        extras.tolist(),
        outcome.overlap.sum(axis=1).tolist(),
        outcome.tested.sum(axis=1).tolist(),
        outcome.visibility_right.sum(axis=1).tolist(),
        outcome.matched.sum(axis=1).tolist(),
        strict=True,
    ):
        score = Score(reward=reward, format_ok=not answer.reason)
        if answer.reason:
            score.reason, score.reason_detail = answer.reason, answer.reason_detail
            if answer.unreadable or not options.lenient:
                score.reward = 0
        figures = score.tracks
        figures.missing_entry_count = targets - matched
        figures.extra_entry_count = extra
        figures.invalid_entry_count = answer.invalid_count
        if targets:
            figures.visibility_accuracy = right / targets
        if tested and boxes:
            figures.mean_iou = overlap / visible_targets
        elif tested:
            figures.in_mask_rate = overlap / tested
        scores.append(score)

    if context.details:
        for rollout, (answer, score) in enumerate(zip(answers, scores, strict=True)):
            context.keep_alive()
            add_object_scores(score.tracks, rollout, truth, entries, outcome, rule, options.task)
            if (extracted := answer.canonical_json()) is not None:
                score.extracted_answer = extracted
    return scores
