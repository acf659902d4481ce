"""Scores tracking groups as whole arrays.

For an ordinary group, numpy's cost for each call outweighs the arithmetic. So groups with the same
options are scored together.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from trackscore.v1.scoring_pb2 import Score
from trackscore.v1.tracks_pb2 import TracksRow
from trackscore_server.verifiers.base import Context, Prediction, check_limit
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.tracks.answers import Answer, read_answer
from trackscore_server.verifiers.tracks.arrays import integers
from trackscore_server.verifiers.tracks.assignment import PAIR_BUDGET
from trackscore_server.verifiers.tracks.details import add_object_scores
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.outcome import Outcome
from trackscore_server.verifiers.tracks.rules import rule_for
from trackscore_server.verifiers.tracks.truth import Truth, count_targets

Group = tuple[TracksRow, Sequence[Prediction]]
# Objects times targets. A larger row has work enough alone, and padding others to it would waste memory.
_SMALL_ROW = 512


class TracksVerifier:
    def __init__(self, settings: ScoringSettings) -> None:
        self._limits, self._defaults = settings.limits, settings.tracks

    def score(self, *, row: TracksRow, predictions: Sequence[Prediction], context: Context) -> list[Score]:
        return self.score_together([(row, predictions)], context)[0]

    def score_together(self, groups: Sequence[Group], context: Context) -> list[list[Score]]:
        alike: dict[tuple[Options, int | None], list[int]] = {}
        for index, (row, predictions) in enumerate(groups):
            options, targets = Options.of(row, self._defaults), count_targets(row, self._limits)
            if context.details:
                check_limit(
                    len(predictions) * targets,
                    "frames of detail (completions x targets)",
                    limit=self._limits.max_detail_frames,
                    key="max_detail_frames",
                )
            alone = len(row.objects) * targets > _SMALL_ROW
            alike.setdefault((options, index if alone else None), []).append(index)

        results: list[list[Score]] = [[] for _ in groups]
        for (options, _), indices in alike.items():
            scores = self._scores([groups[index] for index in indices], options, context)
            for index in indices:
                results[index] += islice(scores, len(groups[index][1]))
        return results

    def close(self) -> None:
        """There is nothing to stop."""

    def _scores(self, groups: Sequence[Group], options: Options, context: Context) -> Iterator[Score]:
        """In as few batches as keep memory bounded: one, for any ordinary groups."""
        truth = Truth([row for row, _ in groups], boxes=options.task == "box", limits=self._limits)
        scores: list[Score] = []
        answers: list[Answer] = []
        rows: list[int] = []
        pairs, width = 0, truth.width + 1
        for row, ((_, predictions), targets) in enumerate(
            zip(groups, truth.target_counts.tolist(), strict=True)
        ):
            for prediction in predictions:
                context.keep_alive()
                answer = read_answer(prediction, options)
                cost = (len(answer.entries) + 1) * width + targets
                if answers and pairs + cost > PAIR_BUDGET:
                    scores += _score_batch(answers, rows, truth, options, context)
                    answers, rows, pairs = [], [], 0
                answers.append(answer)
                rows.append(row)
                pairs += cost
        if answers:
            scores += _score_batch(answers, rows, truth, options, context)
        return iter(scores)


def _score_batch(
    answers: Sequence[Answer], rows: list[int], truth: Truth, options: Options, context: Context
) -> list[Score]:
    entries, rule = Entries(answers, integers(rows), options), rule_for(truth, options)
    outcome = Outcome(truth, entries, rule, free_ids=options.task == "ref", keep_alive=context.keep_alive)
    invalid = integers([answer.invalid_count for answer in answers])
    extras = outcome.extras + invalid
    rewards = rule.rewards(entries, totals=outcome.totals, extras=extras, invalid=invalid)
    boxes = options.task == "box"

    scores = []
    for answer, reward, extra, targets, visible_targets, overlap, tested, right, matched in zip(
        answers,
        rewards.tolist(),
        extras.tolist(),
        truth.target_counts[entries.rollout_rows].tolist(),
        truth.visible_counts[entries.rollout_rows].tolist(),
        *map(
            outcome.sum_by_rollout,
            (outcome.overlap, outcome.tested, outcome.visibility_right, outcome.matched),
        ),
        strict=True,
    ):
        score = Score()
        figures = score.tracks
        figures.missing_entry_count = targets - int(matched)
        if answer.reason:
            score.reason, score.reason_detail = answer.reason, answer.reason_detail
            score.reward = reward if options.lenient and not answer.unreadable else 0
            figures.invalid_entry_count = answer.invalid_count
        else:
            score.reward, score.format_ok = reward, True
        if extra:
            figures.extra_entry_count = extra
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
