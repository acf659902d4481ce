"""What a verifier is.

To add one, write `verifiers/NAME.py`, or `verifiers/NAME/verifier.py` in a package. Nothing else changes.
docs/internals/architecture.md has a whole example, and string_match.py is the shortest real one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeVar, runtime_checkable

from trackscore.v1.scoring_pb2 import Group, Score
from trackscore.v1.tracks_pb2 import TrackSet
from trackscore_server.verifiers.rows import AskJudge, ValidRow
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.waiting import Waiting

Prediction = str | TrackSet
Scores = list[Score] | Waiting[list[Score]]
Outcome = Scores | Exception


class _Withheld(str):
    """An empty text that can be told from the others by `is`."""


WITHHELD = _Withheld()
"""Stands for a prediction that is too large to be read. It must earn 0."""


class InvalidRow(Exception):
    """The ground truth cannot be scored against. The message locates the fault."""


class LimitExceeded(InvalidRow):
    """The row or its group is larger than the server accepts."""


class JudgeFailed(Exception):
    """The judge gave no verdict for this group."""


class JudgeUnavailable(JudgeFailed):
    """Nor would it for any other."""


class Abandoned(Exception):
    """Nobody waits for the scores any more."""


def check_limit(amount: int, what: str, *, limit: int, key: str) -> None:
    if amount > limit:
        raise LimitExceeded(f"{amount:,} {what}: the limit is {limit:,} (limits.{key})")


class PartScorer(Protocol):
    """The scorer, as a verifier sees it whose row holds other rows."""

    def built_in_for(self, group: Group) -> str | None:
        """The name of its verifier. None if that is a plug-in, or if it has none."""

    def start_parts(
        self, parts: Sequence[tuple[Group, Sequence[Prediction]]], keep_alive: Callable[[], None]
    ) -> list[Outcome]: ...


@dataclass(frozen=True)
class Context:
    """What a verifier is told about the call that it serves."""

    details: bool = False
    """Whether the caller asked for per-frame detail."""
    keep_alive: Callable[[], None] = lambda: None
    """Call it a few times a second during long, bounded work or waiting, from the scoring thread.

    It tells the client that the server has not hung, and raises `Abandoned` once the client has gone.
    """
    is_part: bool = False
    """Whether the row is one part of another."""
    ask_judge: AskJudge | None = None
    """None if no judge is configured."""
    scorer: PartScorer | None = None


class Verifier(ABC):
    """Scores one kind of row. It is built once in each worker, and called from many threads."""

    ROW: ClassVar[type[ValidRow]] = ValidRow
    """What it offers the tools."""

    def __init__(self, settings: ScoringSettings) -> None:
        self.settings = settings

    @abstractmethod
    def score(self, *, row: Any, predictions: Sequence[Prediction], context: Context) -> Scores:
        """One score with a finite reward for each prediction, whatever the predictions hold.

        `row` is the verifier's own message, or else a `PluginRow`. A broken one raises `InvalidRow`,
        even with no predictions. Any other exception is reported as a fault of the server.
        A verifier that has to wait for another service returns a `Waiting` at once.
        """

    def close(self) -> None:  # noqa: B027
        """Stops any processes that the verifier started."""


REGISTERED: dict[str, type[Verifier]] = {}
_Class = TypeVar("_Class", bound=type[Verifier])


def register(name: str) -> Callable[[_Class], _Class]:
    """Gives a verifier the name by which rows choose it.

    If the schema's `Group.row` has no field of that name, its rows arrive as a `PluginRow`.
    """

    def add(verifier: _Class) -> _Class:
        if REGISTERED.setdefault(name, verifier) is not verifier:
            raise ValueError(f"two verifiers are called {name}")
        return verifier

    return add


@runtime_checkable
class BatchVerifier(Protocol):
    """A verifier may add this, if it is faster on many groups at once."""

    def score_together(
        self, groups: Sequence[tuple[Any, Sequence[Prediction]]], context: Context
    ) -> Sequence[Outcome]:
        """For each (row, predictions), what `score` would return, or the exception that it would raise."""


def apply_format_weight(scores: list[Score], weight: float) -> list[Score]:
    """Pays a share of the reward for the form alone, so that a well-formed miss beats no answer. In place."""
    for score in scores if weight else ():
        # If giving up were paid too, the empty answer would collect this share at no risk.
        earned = weight if score.format_ok and not score.gave_up else 0
        score.reward = min((1 - weight) * score.reward + earned, 1)
        if parts := score.weighted_parts:
            parts.update({name: (1 - weight) * parts[name] for name in parts})
            parts["format_weight"] += earned
    return scores
