"""A *reading* is a way to take an answer: the row's own settings, with some changes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trackscore_server.metrics.arrays import Floats


@dataclass(frozen=True)
class Change:
    aspect: str
    """What it changes. A reading has at most one change to each."""
    value: Any
    words: str = field(compare=False)
    """To follow "read"."""
    remedy: str = field(compare=False)
    weaker: "Change | None" = field(default=None, compare=False)
    """A smaller change that may do as well."""


Reading = tuple[Change, ...]

LENIENT = Change("parsing", "lenient", "with lenient parsing", "set parsing to lenient")
SALVAGE = Change("parsing", "salvage", "with salvage parsing", "set parsing to salvage", weaker=LENIENT)
UNTAGGED = Change("require_answer_tags", False, "without answer tags", "set require_answer_tags to false")
LOOSEST = (SALVAGE, UNTAGGED)


def values_of(reading: Reading) -> dict[str, Any]:
    return {change.aspect: change.value for change in reading}


def simpler(reading: Reading) -> Iterator[Reading]:
    """Each reading with one change fewer, or one made weaker. Parsing goes first, as the bluntest remedy."""
    for index, change in sorted(enumerate(reading), key=lambda item: item[1].aspect != "parsing"):
        yield (*reading[:index], *reading[index + 1 :])
        if change.weaker:
            yield (*reading[:index], change.weaker, *reading[index + 1 :])


class Rollouts(ABC):
    """Some rows of one kind, with their completions."""

    counts: Sequence[int]
    """The completions of each row."""

    @abstractmethod
    def few(self, rows: int, completions: int) -> "Rollouts":
        """The first rows with their first completions, on which to try many readings quickly."""

    @abstractmethod
    def readings(self) -> Iterator[Reading]:
        """All that are worth a try."""

    @abstractmethod
    def rewards(self, reading: Reading, *, by_chance: bool = False) -> Floats:
        """Each row's mean. `by_chance` moves each answer to a random place, and keeps its sizes and times."""

    @abstractmethod
    def blind_rewards(self) -> Mapping[str, Floats]:
        """By policy, what it earns on each row."""

    def remedy(self, change: Change) -> str:
        return change.remedy
