"""Scores a row of parts: each part by its own verifier, and the row by their weighted mean."""

from collections.abc import Sequence
from dataclasses import dataclass

from trackscore._rows.parts import part_fault
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.verifiers.base import (
    WITHHELD,
    Context,
    InvalidRow,
    JudgeFailed,
    Outcome,
    Prediction,
    Scores,
    Verifier,
    register,
)
from trackscore_server.verifiers.parts.recipe import Recipe
from trackscore_server.verifiers.parts.row import RowOfParts
from trackscore_server.verifiers.parts.sharing import UNREAD, Sharing
from trackscore_server.verifiers.waiting import Waiting
from trackscore_server.verifiers.workspace import workspace


@dataclass
class _Group:
    recipe: Recipe
    sharing: Sharing
    rows: list[pb.Group]
    predictions: Sequence[Prediction]
    shares: list[list[Prediction]]
    outcomes: Sequence[Outcome] = ()
    """One for each part."""


@register("parts")
class PartsVerifier(Verifier):
    ROW = RowOfParts

    def score(self, *, row: pb.PartsRow, predictions: Sequence[Prediction], context: Context) -> Scores:
        (outcome,) = self.score_together([(row, predictions)], context)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def score_together(
        self, groups: Sequence[tuple[pb.PartsRow, Sequence[Prediction]]], context: Context
    ) -> list[Outcome]:
        """The parts of all the groups go to the scorer at once, so that it can join those that track."""
        assert context.scorer
        prepared = [_prepare(row, predictions, context) for row, predictions in groups]
        valid = [group for group in prepared if isinstance(group, _Group)]
        distinct = [_distinct(share) for group in valid for share in group.shares]
        rows = [row for group in valid for row in group.rows]
        jobs = [(row, texts) for row, (texts, _) in zip(rows, distinct, strict=True)]
        outcomes = map(_repeated, context.scorer.start_parts(jobs, context.keep_alive), distinct)
        for group in valid:
            group.outcomes = [next(outcomes) for _ in group.rows]
        _look_again(valid, context)
        return [_add_up(group, context) if isinstance(group, _Group) else group for group in prepared]


def _prepare(row: pb.PartsRow, predictions: Sequence[Prediction], context: Context) -> _Group | InvalidRow:
    assert context.scorer
    context.keep_alive()
    try:
        recipe = Recipe.of(row)
    except InvalidRow as error:
        return error
    rows = [part.group for part in row.parts]
    sharing = Sharing([*map(context.scorer.built_in_for, rows)], [part.tag for part in row.parts])
    with workspace(predictions, context.keep_alive):
        return _Group(recipe, sharing, rows, predictions, sharing.share(predictions))


def _distinct(share: Sequence[Prediction]) -> tuple[list[Prediction], list[int]]:
    """Without their evidence, most of a group's answers are equal. Gives each once, and each one's place."""
    places: dict[object, int] = {}
    texts: list[Prediction] = []
    order = []
    for one in share:
        # Other kinds of text carry facts, such as that they were cut off.
        order.append(places.setdefault(one if type(one) is str else id(one), len(texts)))
        if len(places) > len(texts):
            texts.append(one)
    return texts, order


def _repeated(outcome: Outcome, distinct: tuple[object, list[int]]) -> Outcome:
    def repeat(scores: list[pb.Score]) -> list[pb.Score]:
        return [scores[place] for place in distinct[1]]

    if isinstance(outcome, Waiting):
        return outcome.then(repeat)
    return repeat(outcome) if isinstance(outcome, list) else outcome


def _look_again(groups: Sequence[_Group], context: Context) -> None:
    """Replaces the scores of the parts that found no evidence at first, and find some elsewhere."""
    assert context.scorer
    jobs, places = [], []
    for group in groups:
        for part, scores in enumerate(group.outcomes):
            if isinstance(scores, list):
                unread = (index for index, score in enumerate(scores) if score.reason in UNREAD)
                texts = {
                    i: text for i in unread if (text := group.sharing.second_look(part, group.predictions[i]))
                }
                if texts:
                    jobs.append((group.rows[part], list(texts.values())))
                    places.append((scores, texts))
    for (scores, texts), again in zip(
        places, context.scorer.start_parts(jobs, context.keep_alive), strict=True
    ):
        # The row was valid a moment ago, so this is a fault of the server.
        if not isinstance(again, list):
            raise RuntimeError(f"reading a part again failed: {again}")
        for index, score in zip(texts, again, strict=True):
            if score.reason not in UNREAD:
                scores[index] = score


def _add_up(group: _Group, context: Context) -> Outcome:
    names = group.recipe.names

    def finish() -> list[pb.Score]:
        by_part = []
        for name, outcome, tag, shares in zip(
            names, group.outcomes, group.sharing.tags, group.shares, strict=True
        ):
            try:
                scores = outcome.finish() if isinstance(outcome, Waiting) else outcome
            except Exception as error:
                scores = error
            if isinstance(scores, Exception):
                raise _naming(name, scores)
            for score, text in zip(scores, shares, strict=True) if tag else ():
                if text is WITHHELD:
                    score.reason_detail = f"no <{tag}>...</{tag}> pair after the reasoning"
            by_part.append(scores)
        return [group.recipe.combine(one, details=context.details) for one in zip(*by_part, strict=True)]

    futures = [
        future for outcome in group.outcomes if isinstance(outcome, Waiting) for future in outcome.futures
    ]
    waiting = Waiting(futures, finish)
    for name, outcome in zip(names, group.outcomes, strict=True):
        if isinstance(outcome, Exception):
            waiting.cancel()
            return _naming(name, outcome)
    return waiting if futures else finish()


def _naming(part: str, error: Exception) -> Exception:
    """The same kind of error, which is now the whole row's."""
    if isinstance(error, InvalidRow | JudgeFailed):
        return type(error)(part_fault(part, error))
    named = RuntimeError(part_fault(part, f"{type(error).__name__}: {error}"))
    named.__cause__ = error
    return named
