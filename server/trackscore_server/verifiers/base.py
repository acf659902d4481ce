"""The interface that every verifier implements."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from trackscore.v1.scoring_pb2 import Score
from trackscore.v1.tracks_pb2 import TrackSet

Prediction = str | TrackSet


class _Withheld(str):
    """An empty text that can be told from the others by `is`."""


WITHHELD = _Withheld()
"""Stands for a prediction that is too large to be read. It must earn 0."""


class InvalidRow(Exception):
    """The ground truth cannot be scored against. The message locates the fault."""


class LimitExceeded(InvalidRow):
    """The row or its group is larger than the server accepts."""


class Abandoned(Exception):
    """Nobody waits for the scores any more."""


def check_limit(amount: int, what: str, *, limit: int, key: str) -> None:
    if amount > limit:
        raise LimitExceeded(f"{amount:,} {what}: the limit is {limit:,} (limits.{key})")


@dataclass(frozen=True)
class Context:
    """What a verifier is told about the call that it serves."""

    details: bool = False
    """Whether the caller asked for per-frame detail."""
    keep_alive: Callable[[], None] = lambda: None
    """Call it a few times a second during long, bounded work or waiting, from the scoring thread.

    It tells the client that the server has not hung, and raises `Abandoned` once the client has gone.
    """


class Verifier(Protocol):
    """Built once per worker from the `ScoringSettings`, and called from many threads."""

    def score(self, *, row: Any, predictions: Sequence[Prediction], context: Context) -> list[Score]:
        """One score with a finite reward for each prediction, whatever the predictions hold.

        `row` is the verifier's own message, or else a `PluginRow`. A broken one raises `InvalidRow`,
        even with no predictions. Any other exception is reported as a fault of the server.
        """

    def close(self) -> None:
        """Stops any processes that the verifier started."""


@runtime_checkable
class BatchVerifier(Protocol):
    """A verifier may add this, if it is faster on many groups at once."""

    def score_together(
        self, groups: Sequence[tuple[Any, Sequence[Prediction]]], context: Context
    ) -> list[list[Score] | InvalidRow]:
        """For each (row, predictions), what `score` would return, or the `InvalidRow` that it would raise."""


def apply_format_weight(scores: Iterable[Score], weight: float) -> None:
    for score in scores if weight else ():
        # If giving up were paid too, the empty answer would collect this share at no risk.
        earned = weight if score.format_ok and not score.gave_up else 0
        score.reward = min((1 - weight) * score.reward + earned, 1)
