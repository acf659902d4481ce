"""Other ways to read the same answers, which `diagnose` tries when a reward is low.

A *reading* is a row's own settings with some changes, such as "in fractions, with x and y swapped".
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from trackscore_server.arrays import Floats


@dataclass(frozen=True)
class Change:
    aspect: str
    """What it changes. A reading has at most one change to each aspect."""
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


class Case(NamedTuple):
    row: Any
    """The verifier's own kind of `ValidRow`."""
    completions: Sequence[str]
    picture_sides: tuple[int, int] | None
    """The width and height of the prompt's first picture, if they are known."""


class Rereading:
    """Scores some rows of one task again, under other readings. This plain one rewrites the completions."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.cases = cases

    def readings(self) -> Iterator[Reading]:
        """All that are worth a try, and the empty one, which changes nothing."""
        return iter([(), *((change,) for change in self.cases[0].row.OTHER_READINGS)])

    def rewards(self, reading: Reading, *, by_chance: bool = False) -> Floats:
        """Each row's mean. `by_chance` gives what such answers earn when they are not aimed at their row."""
        means = []
        for index, case in enumerate(self.cases):
            texts = self.cases[index - by_chance].completions
            rewritten = [reduce(lambda text, change: change.value(text), reading, text) for text in texts]
            means.append(fmean(case.row.rewards(rewritten)))
        return np.array(means)

    def remedy(self, change: Change) -> str:
        return change.remedy

    def habits(self, best: Reading) -> dict[str, int]:
        """For each of the policy's bad habits that are looked for, how many rollouts show it."""
        return {}

    def readable_only_as(self) -> Counter[str] | None:
        """By answer format, the rollouts that only it can read. None if the verifier has no formats."""
        return None


def values_of(reading: Reading) -> dict[str, Any]:
    return {change.aspect: change.value for change in reading}
