"""Goes once through the rollouts, and chooses the few that a report shows."""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, zip_longest
from typing import TypeVar

from trackscore._rows import Encoder
from trackscore_server.verifiers.rows import shorten
from trackscore_tools.pictures import PictureFinder, folders_of
from trackscore_tools.report.cards import label_of, rules_in_words
from trackscore_tools.runs.identity import Grouper, is_tied, prompt_key
from trackscore_tools.runs.rollouts import ScoredRecord
from trackscore_tools.runs.summary import Summary

T = TypeVar("T")
SETS = ("worst", "best", "sample")

# Room for thousands. Escaped for the page, a character can take six bytes.
_INVALID_CHARACTERS = 130_000
_ENCODER = Encoder()


@dataclass
class GroupRewards:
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
    group: GroupRewards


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

    def add(self, item: ScoredRecord, group: GroupRewards, prompt: Hashable) -> None:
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


class Step:
    """One pass over settled records, which keeps their statistics and the few that the page shows.

    Memory grows by one number a rollout.
    """

    def __init__(self, selection: Selection, finder: PictureFinder) -> None:
        self.selection, self.finder, self.summary = selection, finder, Summary(_ENCODER, pooled=True)
        self.groups: dict[Hashable, GroupRewards] = {}
        self.rules: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By kind, how many rollouts were scored under each set of options."""
        self.invalid: defaultdict[str, list[str]] = defaultdict(list)
        """By error, the rows that have it."""
        self.resumes: list[str] = []
        """What was left out of a resumed run, in words."""
        self._grouper, self._invalid_characters = Grouper(_ENCODER), 0

    def add(self, item: ScoredRecord) -> None:
        self.summary.add(item)
        if item.error:
            self._add_invalid(item, shorten(item.error))
            return
        key = self._grouper.key(item) or len(self.groups)
        group = self.groups.setdefault(key, GroupRewards(item.kind))
        group.rewards += [score.reward for score in item.scores if score.reward is not None]
        self.rules[item.kind][rules_in_words(item)] += len(item.scores)
        self.finder.note(folders_of(item.record.fields))
        self.selection.add(item, group, prompt_key(item, _ENCODER) or key)

    def _add_invalid(self, item: ScoredRecord, error: str) -> None:
        place = f"{'group' if item.record.origin else 'line'} {item.record.line}"
        name = f"{place} ({label})" if (label := label_of(item)) else place
        self._invalid_characters += len(name) + (0 if error in self.invalid else len(error))
        if self._invalid_characters <= _INVALID_CHARACTERS:
            self.invalid[error].append(name)
