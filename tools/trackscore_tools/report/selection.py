"""Chooses the few rollouts that a report shows: each task's worst and best, and some at random."""

import heapq
import random
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, zip_longest
from typing import TypeVar

from trackscore_tools.runs.groups import is_tied
from trackscore_tools.runs.rollouts import ScoredRecord

T = TypeVar("T")
SETS = ("worst", "best", "sample")


@dataclass
class Group:
    """The rollouts of one prompt at one step."""

    kind: str
    rewards: list[float] = field(default_factory=list)

    @property
    def is_tied(self) -> bool:
        return is_tied(self.rewards)


@dataclass(frozen=True, eq=False)
class Rollout:
    item: ScoredRecord
    index: int
    group: Group


class _End:
    """The rollouts of highest merit, one to a prompt, or one hopeless prompt could take every place."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._kept: dict[Hashable, tuple[tuple[float, float], Rollout]] = {}

    def offer(self, prompt: Hashable, merit: tuple[float, float], rollout: Rollout) -> None:
        if prompt not in self._kept or merit > self._kept[prompt][0]:
            self._kept[prompt] = merit, rollout
        if len(self._kept) > self._size:
            del self._kept[min(self._kept, key=lambda other: self._kept[other][0])]

    def ranked(self) -> list[Rollout]:
        return [rollout for _, rollout in sorted(self._kept.values(), key=lambda kept: kept[0], reverse=True)]


class Selection:
    """`size` is that of each of the `SETS`. It grows where there are more tasks, so that each has a place."""

    def __init__(self, *, size: int, seed: int) -> None:
        self._size, self._random, self._numbers = size, random.Random(seed), count()
        self._ends: defaultdict[str, tuple[_End, _End]] = defaultdict(lambda: (_End(size), _End(size)))
        self._sample: list[tuple[float, int, Rollout]] = []

    def add(self, item: ScoredRecord, group: Group, prompt: Hashable) -> None:
        rewards = [score.reward or 0.0 for score in item.scores]
        rollouts = [Rollout(item, index, group) for index in range(len(rewards))]
        worst, best = self._ends[item.kind]
        worst.offer(prompt, (-min(rewards), self._random.random()), rollouts[rewards.index(min(rewards))])
        best.offer(prompt, (max(rewards), self._random.random()), rollouts[rewards.index(max(rewards))])
        for rollout in rollouts:
            # Three sets' worth, to fill the places that the other two sets leave.
            push = heapq.heappush if len(self._sample) < len(SETS) * self._size else heapq.heappushpop
            push(self._sample, (self._random.random(), next(self._numbers), rollout))

    def chosen(self) -> Iterator[tuple[str, Rollout]]:
        """Each set's rollouts. Sets and tasks take turns, so that any first part is a fair choice."""
        size, ends = max(self._size, len(self._ends)), [ends for _, ends in sorted(self._ends.items())]
        worst, best = (list(_in_turns(pair[side].ranked() for pair in ends))[:size] for side in (0, 1))
        sample = [("sample", rollout) for *_, rollout in sorted(self._sample, reverse=True)]
        # In a small file the two ends meet, and a rollout goes to the end that it is nearer to.
        named = _in_turns(
            [[("worst", rollout) for rollout in worst], [("best", rollout) for rollout in best]]
        )
        taken: dict[Rollout, str] = {}
        for name, rollout in (*named, *sample):
            if len(taken) < 2 * size + self._size:
                taken.setdefault(rollout, name)
        return _in_turns([(name, rollout) for rollout in taken if taken[rollout] == name] for name in SETS)


def _in_turns(lists: Iterable[list[T]]) -> Iterator[T]:
    return (item for turn in zip_longest(*lists) for item in turn if item is not None)
