"""Finds out why a reward is low, by scoring the same rollouts under other readings. It changes no reward."""

import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from trackscore import Score
from trackscore._rows.reasoning import answer_text, facts_of
from trackscore_server.answers.json_values import is_unfinished
from trackscore_server.arrays import Floats
from trackscore_server.scoring.registry import row_class
from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_server.verifiers.readings import Case, Reading, Rereading
from trackscore_tools.files.chats import Picture, pictures_of, read_chat
from trackscore_tools.pictures import picture_sides
from trackscore_tools.runs.rollouts import ScoredRecord

# Every reading is tried on a few rollouts, and only the best of them on all.
_SCREENED_ROWS, _SCREENED_COMPLETIONS, _SHORTLIST = 24, 2, 6
# A gain must be worth changing a setting for, both as a reward and as a share of the present one.
_LEAST_GAIN, _LEAST_SHARE = 0.02, 0.1
# Hundreds of readings are tried, so the usual two standard errors would often be reached by luck.
_STANDARD_ERRORS = 3.0
# Added to the squared deviations, so that a handful of rows that happen to agree do not seem certain.
_DOUBT = 0.05

_MOST_ROWS, _MOST_CAUSES = 512, 5
CUT_OFF, MORE_TOKENS = "cut off", "raise the token limit"
MANY = 0.1
"""The share of a task's rollouts from which a fault is named as a cause."""
_OPEN_QUOTE = re.compile(r'coords="[^"<]*\Z')
_SHARES = {
    "cut_off": "were cut off",
    "one_position": "repeat one position throughout",
    "no_better_than_blind": "do no better than the best blind policy",
}


class Search:
    """Takes rows of one task."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.rereading: Rereading = cases[0].row.REREADING(cases)
        self.rewards = cache(self.rereading.rewards)
        self.counts = [len(case.completions) for case in cases]

    def helpful_readings(self) -> list[Reading]:
        """In each, every change is needed."""
        first = self.rereading.cases[:_SCREENED_ROWS]
        few = type(self.rereading)(
            [c._replace(completions=c.completions[:_SCREENED_COMPLETIONS]) for c in first]
        )
        means = {reading: few.rewards(reading).mean() for reading in few.readings()}
        promising = [reading for reading in means if means[reading] > means[()] + _LEAST_GAIN / 2]
        promising.sort(key=lambda reading: (-round(means[reading], 2), len(reading)))
        shortlist = [*promising[:_SHORTLIST], *(reading for reading in promising if len(reading) == 1)]
        plainest = dict.fromkeys(map(self._simplified, shortlist))
        helpful = [reading for reading in plainest if self._helps(reading)]
        # Two changes may undo each other, as a format with y first and swapped axes do.
        return [
            reading
            for reading in helpful
            if all(
                _is_better(self.rewards(reading), self.rewards(part), least=_LEAST_GAIN)
                for part in helpful
                if set(part) < set(reading)
            )
        ]

    def _simplified(self, reading: Reading) -> Reading:
        for other in _simpler(reading):
            # A change that adds little can still be the right one, once its reading is known to help.
            if not _is_better(self.rewards(reading), self.rewards(other), least=_LEAST_GAIN):
                return self._simplified(other)
        return reading

    def _helps(self, reading: Reading) -> bool:
        now, rewards = self.rewards(()), self.rewards(reading)
        least = max(_LEAST_GAIN, _LEAST_SHARE * now.mean())
        # Larger boxes and longer spans overlap the truth more wherever they lie. That is chance, too.
        return _is_better(rewards, now, least=least) and _is_better(
            rewards, self.rewards(reading, by_chance=True), least=_LEAST_GAIN
        )


def _simpler(reading: Reading) -> Iterator[Reading]:
    """Each reading with one change fewer, or one made weaker. Parsing goes first, as the bluntest remedy."""
    for index, change in sorted(enumerate(reading), key=lambda item: item[1].aspect != "parsing"):
        yield (*reading[:index], *reading[index + 1 :])
        if change.weaker:
            yield (*reading[:index], change.weaker, *reading[index + 1 :])


def _is_better(one: Floats, other: Floats, *, least: float) -> bool:
    """A paired test, with one pair of rewards for each row."""
    gains = one - other
    gain = gains.mean()
    error = math.sqrt(((gains - gain) ** 2).sum() + _DOUBT) / len(gains)
    return bool(gain >= least and gain > _STANDARD_ERRORS * error)


@dataclass(frozen=True)
class Cause:
    cause: str
    mean_reward: float
    """Of the whole file, with the rows of `tasks` read so, or without their rollouts that were cut off."""
    remedy: str
    tasks: list[str]


@dataclass
class Diagnosis:
    mean_reward: float
    rollouts: int
    rollouts_examined: int
    findings: list[Cause]
    shares: dict[str, float]
    """Of the rollouts that each applies to. One that applies to none is left out."""
    well_formed_as: dict[str, float] = field(default_factory=dict)
    """By another format, the share of the tracking rollouts that only it can read."""
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [f"{self.rollouts:,} rollouts earn a mean reward of {self.mean_reward:.2f}."]
        if self.rollouts_examined < self.rollouts:
            lines[0] += f" A random {self.rollouts_examined:,} of them were examined."
        shares = (f"{share:6.1%}  {words}" for words, share in self.shares_in_words().items())
        return "\n".join([*lines, "", *self.findings_in_words(), "", *shares, *self.notes])

    def findings_in_words(self) -> list[str]:
        lines = [f"{self.in_words(item)}: {item.remedy} ({', '.join(item.tasks)})." for item in self.findings]
        return lines or ["No other reading raises it by more than chance would."]

    def in_words(self, finding: Cause) -> str:
        rewards = f"earn {finding.mean_reward:.2f}, not {self.mean_reward:.2f}"
        if finding.cause != CUT_OFF:
            return f"{finding.cause[0].upper()}{finding.cause[1:]} these {rewards}"
        others = f", and the others {rewards}" * (finding.mean_reward > self.mean_reward + _LEAST_GAIN)
        return f"{self.shares['cut_off']:.0%} of the answers were cut off{others}"

    def shares_in_words(self) -> dict[str, float]:
        only_as = {f"can be read only as {name}": share for name, share in self.well_formed_as.items()}
        return {_SHARES.get(name, name): share for name, share in self.shares.items()} | only_as


class _Kept(NamedTuple):
    """What is needed of a row. Its record is not kept, since a prompt may hold megabytes of pictures."""

    kind: str
    rollouts: int
    rewards: list[float]
    """Of the rollouts that were not cut off. Only those are read again: the others need more tokens."""
    case: Case | None
    """None if there are none, and for the verifiers that have no other readings."""


class Examination:
    """Takes a file's rows one by one, and keeps a random choice of them."""

    def __init__(self, scorer: InProcessScorer) -> None:
        self._scorer = scorer
        self._kept: list[_Kept] = []
        self._random = random.Random(0)
        self.rows = 0
        self._rollouts, self._cut_off = Counter[str](), Counter[str]()
        self._reward, self._reward_cut_off = 0.0, defaultdict[str, float](float)

    def add(self, item: ScoredRecord) -> None:
        """`item` has no error."""
        self.rows += 1
        kind, finished = item.kind, []
        for index, (text, score) in enumerate(zip(item.completions, item.scores, strict=True)):
            self._rollouts[kind] += 1
            self._reward += score.reward or 0
            if is_cut_off(text, score):
                self._cut_off[kind] += 1
                self._reward_cut_off[kind] += score.reward or 0
            else:
                finished.append(index)
        # This keeps the choice in random order as well, so that its first few rows are a fair choice too.
        place = self._random.randrange(self.rows)
        if len(self._kept) < _MOST_ROWS:
            self._kept.insert(place, self._keep(item, finished))
        elif place < _MOST_ROWS:
            self._kept[place] = self._keep(item, finished)

    def conclude(self) -> Diagnosis:
        by_kind: defaultdict[str, list[_Kept]] = defaultdict(list)
        for item in self._kept:
            if item.case:
                by_kind[item.kind].append(item)
        searches = {
            kind: Search([item.case for item in by_kind[kind] if item.case]) for kind in sorted(by_kind)
        }
        rollouts, examined = self._rollouts.total(), sum(item.rollouts for item in self._kept)
        mean = self._reward / rollouts
        helpful = dict.fromkeys(
            reading for search in searches.values() for reading in search.helpful_readings()
        )
        findings = {reading: _cause(reading, searches, mean, examined) for reading in helpful}
        best = sorted(findings, key=lambda reading: (-findings[reading].mean_reward, len(reading)))[
            :_MOST_CAUSES
        ]
        result = Diagnosis(
            mean,
            rollouts,
            examined,
            sorted([*self._token_limit(), *map(findings.__getitem__, best)], key=lambda c: -c.mean_reward),
            {"cut_off": self._cut_off.total() / rollouts},
        )

        rereadings = [(search.rereading, sum(search.counts)) for search in searches.values()]
        result.shares |= _shares((each.habits(best[0] if best else ()), count) for each, count in rereadings)
        formats = [
            (found, count) for each, count in rereadings if (found := each.readable_only_as()) is not None
        ]
        only_as = sum((found for found, _ in formats), Counter[str]())
        result.well_formed_as = {
            name: n / sum(count for _, count in formats) for name, n in only_as.most_common()
        }
        result.shares |= _shares(map(_no_better_than_blind, by_kind.values()))
        if not all(_agree(by_kind[kind], search) for kind, search in searches.items()):
            result.notes.append(
                "The server has defaults of its own, which the other readings lack: pass them as flags."
            )
        return result

    def _token_limit(self) -> list[Cause]:
        tasks = sorted(k for k, count in self._cut_off.items() if count >= MANY * self._rollouts[k])
        others = self._rollouts.total() - sum(self._cut_off[kind] for kind in tasks)
        reward = self._reward - sum(self._reward_cut_off[kind] for kind in tasks)
        mean = reward / others if others else self._reward / self._rollouts.total()
        return [Cause(CUT_OFF, mean, MORE_TOKENS, tasks)] if tasks else []

    def _keep(self, item: ScoredRecord, finished: list[int]) -> _Kept:
        fields, case = item.record.fields, None
        if finished and has_other_readings(item):
            sides = picture_sides(next(iter(pictures_of(read_chat(fields))), Picture("")), fields)
            case = Case(self._scorer.row(fields, check=False), [*map(item.scored_text, finished)], sides)
        rewards = [item.scores[index].reward or 0 for index in finished]
        return _Kept(item.kind, len(item.scores), rewards, case)


def has_other_readings(item: ScoredRecord) -> bool:
    """Only such rows are ever scored again. The others may need a judge or a plug-in."""
    kind = row_class(item.verifier)
    return bool(kind.OTHER_READINGS) or kind.REREADING is not Rereading


def _cause(reading: Reading, searches: dict[str, Search], mean: float, examined: int) -> Cause:
    """A reading that helps one task is also tried on the others."""
    gains = {kind: float((s.rewards(reading) - s.rewards(())) @ s.counts) for kind, s in searches.items()}
    helped = [kind for kind, gain in gains.items() if gain > 1e-9] or [max(gains, key=gains.__getitem__)]
    remedies = []
    for change in reading:
        own = {searches[kind].rereading.remedy(change) for kind in helped}
        remedies.append(own.pop() if len(own) == 1 else change.remedy)
    return Cause(
        f"read {', '.join(change.words for change in reading)}",
        min(mean + sum(gains[kind] for kind in helped) / examined, 1),
        ", and ".join(remedies),
        helped,
    )


def _shares(counted: Iterable[tuple[dict[str, int], int]]) -> dict[str, float]:
    """From each task's counts by name, and its number of rollouts. A share is of the tasks that count it."""
    parts, wholes = Counter[str](), Counter[str]()
    for counts, rollouts in counted:
        parts.update(counts)
        wholes.update(dict.fromkeys(counts, rollouts))
    return {name: parts[name] / wholes[name] for name in wholes}


def _no_better_than_blind(items: list[_Kept]) -> tuple[dict[str, int], int]:
    """For `_shares`. The blind policy is the one that does best on these rows as a whole."""
    by_row, totals = [], defaultdict[str, float](float)
    for row in (item.case.row for item in items if item.case):
        answers = row.blind_answers()
        by_row.append(dict(zip(answers, row.rewards(list(answers.values())), strict=True)))
        for policy, reward in by_row[-1].items():
            totals[policy] += reward
    best = max(totals, key=totals.__getitem__, default="")
    floors = (rewards.get(best, 0) + 1e-9 for rewards in by_row)
    count = sum(reward <= floor for item, floor in zip(items, floors, strict=True) for reward in item.rewards)
    return {"no_better_than_blind": count} if totals else {}, sum(len(item.rewards) for item in items)


def _agree(items: list[_Kept], search: Search) -> bool:
    """Whether the server scored these as they are scored here."""
    means = [np.mean(item.rewards) for item in items]
    return bool(np.allclose(means, search.rewards(()), atol=1e-3))


def is_cut_off(text: str, score: Score) -> bool:
    """It failed the format, and ends inside its reasoning, a bracket or a tag, or at the token limit."""
    if score.format_ok or score.error:
        return False
    if "cut_off" in facts_of(text) or (answer := answer_text(text)) is None:
        return True
    return not answer.endswith("</answer>") and (is_unfinished(answer) or bool(_OPEN_QUOTE.search(answer)))
