"""Scores tracking groups as whole arrays.

For an ordinary group, numpy's cost for each call outweighs the arithmetic. So groups with the same
options are scored together.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from trackscore.v1.scoring_pb2 import Score
from trackscore.v1.tracks_pb2 import TracksRow
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction, check_limit
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.tracks.answers import Answer
from trackscore_server.verifiers.tracks.assignment import PAIR_BUDGET
from trackscore_server.verifiers.tracks.batch import score_answers
from trackscore_server.verifiers.tracks.layout import Layout
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.reading import checked_layout, read_answer
from trackscore_server.verifiers.tracks.truth import BrokenRow, Truth, count_targets
from trackscore_server.verifiers.workspace import workspace

# Objects times targets. A larger row has work enough alone, and padding others to it would waste memory.
_SMALL_ROW = 512


class _Group(NamedTuple):
    place: int
    row: TracksRow
    layout: Layout
    predictions: Sequence[Prediction | Answer]


class TracksVerifier:
    def __init__(self, settings: ScoringSettings) -> None:
        self._limits, self._settings = settings.limits, settings

    def score(self, *, row: TracksRow, predictions: Sequence[Prediction], context: Context) -> list[Score]:
        (outcome,) = self.score_together([(row, predictions)], context)
        if isinstance(outcome, InvalidRow):
            raise outcome
        return outcome

    def score_together(
        self, groups: Sequence[tuple[TracksRow, Sequence[Prediction | Answer]]], context: Context
    ) -> list[list[Score] | InvalidRow]:
        results: dict[int, list[Score] | InvalidRow] = {}
        alike: dict[tuple[Options, int | None], list[_Group]] = {}
        for place, (row, predictions) in enumerate(groups):
            try:
                options, targets = Options.of(row, self._settings), count_targets(row, self._limits)
                layout = checked_layout(row, options)
                if context.details:
                    check_limit(
                        len(predictions) * targets,
                        "frames of detail (completions x targets)",
                        limit=self._limits.max_detail_frames,
                        key="max_detail_frames",
                    )
            except InvalidRow as error:
                results[place] = error
                continue
            alone = len(row.objects) * targets > _SMALL_ROW
            batch = alike.setdefault((options, place if alone else None), [])
            batch.append(_Group(place, row, layout, predictions))

        for (options, _), batch in alike.items():
            unread = [p for group in batch for p in group.predictions if not isinstance(p, Answer)]
            with workspace(unread, context.keep_alive, rows=[group.row for group in batch]):
                results |= self._score_alike(batch, options, context)
        return [results[place] for place in range(len(groups))]

    def close(self) -> None:
        """There is nothing to stop."""

    def _score_alike(
        self, groups: list[_Group], options: Options, context: Context
    ) -> Iterator[tuple[int, list[Score] | InvalidRow]]:
        """A broken row is taken out, and the others stay together."""
        while groups:
            try:
                truth = Truth([group.row for group in groups], options.task.geometry, self._limits)
            except BrokenRow as broken:
                yield groups.pop(broken.index).place, broken.error
            else:
                scores = iter(_scores(groups, truth, options, context))
                yield from ((group.place, [*islice(scores, len(group.predictions))]) for group in groups)
                return


def _scores(groups: Sequence[_Group], truth: Truth, options: Options, context: Context) -> list[Score]:
    """In as few batches as keep memory bounded: one, for any ordinary groups."""
    scores: list[Score] = []
    answers: list[Answer] = []
    rows: list[int] = []
    pairs, width = 0, truth.width + 1
    for row, (group, targets) in enumerate(zip(groups, truth.target_counts.tolist(), strict=True)):
        for prediction in group.predictions:
            context.keep_alive()
            answer = read_answer(prediction, group.layout)
            cost = (len(answer.entries) + 1) * width + targets
            if answers and pairs + cost > PAIR_BUDGET:
                scores += score_answers(answers, rows, truth, options, context)
                answers, rows, pairs = [], [], 0
            answers.append(answer)
            rows.append(row)
            pairs += cost
    if answers:
        scores += score_answers(answers, rows, truth, options, context)
    return scores
