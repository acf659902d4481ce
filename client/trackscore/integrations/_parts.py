"""Hands the parts of a reward to trainers, which log them by name or normalise each on its own (GDPO)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from trackscore._score import Score
from trackscore.integrations._adapter import log

WHOLE = "whole"
"""The name of the one part that a row without parts counts as. Else GDPO would learn nothing from it."""


def parts_of(score: Score) -> Mapping[str, float]:
    """Empty for a masked rollout."""
    return score.parts or ({} if score.reward is None else {WHOLE: score.reward})


def part_names(names: Iterable[str] | None) -> tuple[str, ...]:
    """The option `parts`, checked."""
    if names is None:
        return ()
    listed = tuple(names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in listed):
        raise ValueError(f"parts must be a list of names, such as ['answer', 'evidence'], not {names!r:.80}")
    return listed


def part_figures(score: Score) -> dict[str, float]:
    """For a trainer whose rollouts may differ in their keys. The prefix keeps these apart from columns."""
    return {f"parts/{name}": reward for name, reward in score.parts.items()}


def listed_part_figures(score: Score, names: tuple[str, ...]) -> dict[str, float]:
    """For a trainer that needs the same keys from every rollout. A part that the row lacks is 0.

    That is the same for all of a group, so GDPO gives it no advantage.
    """
    if score.parts and (unlisted := score.parts.keys() - names):
        _warn_once(f"the trainer is not told of the parts {sorted(unlisted)}: list them in the option parts")
    if not names:
        return {}
    own = parts_of(score)
    return {f"parts/{name}": own.get(name, 0.0) for name in (*names, WHOLE)}


class SharedScores:
    """Scores a batch once, for a trainer that calls a function of its own for each part."""

    def __init__(self, score: Callable[[Sequence[Any], Mapping[str, Any]], list[Score]]) -> None:
        """`score` takes the completions and the trainer's other arguments."""
        self._score = score
        self.names: set[str] = set()
        """Of the parts that have a function."""
        self._batch: dict[str, Any] = {}
        self._scores: list[Score] = []
        self._served: set[str | None] = set()

    def rewards(
        self, part: str | None, completions: Sequence[Any], columns: Mapping[str, Any]
    ) -> list[float | None]:
        """Of one part, with None where the row lacks it. For `part` None, the whole rewards."""
        if not self.names:
            return [score.reward for score in self._score(completions, columns)]
        lists = {name: column for name, column in columns.items() if isinstance(column, list | tuple)}
        batch = {**lists, "completions": completions}
        # A function that is called again has moved on to the next step, even if that looks the same.
        if part in self._served or not _are_equal(batch, self._batch):
            self._scores, self._batch, self._served = self._score(completions, columns), batch, set()
            self._warn_of_unlisted_parts()
        self._served.add(part)
        return [score.reward if part is None else parts_of(score).get(part) for score in self._scores]

    def _warn_of_unlisted_parts(self) -> None:
        if unlisted := {name for score in self._scores for name in parts_of(score)} - self.names:
            _warn_once(
                f"no reward function gives the parts {sorted(unlisted)}, so they train only through a "
                f"function for the whole reward. A row without parts has the one part {WHOLE!r}"
            )


def _are_equal(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """At once where both hold the same objects, as they do within a step."""
    # Arrays that are not the same object refuse to be compared.
    with suppress(ValueError, RuntimeError):
        return one == other
    return False


@lru_cache(64)
def _warn_once(message: str) -> None:
    log.warning("trackscore: %s", message)
