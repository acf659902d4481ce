"""The diagnosis of a file of rollouts, as numbers or as text."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from trackscore._rows import Encoder
from trackscore._rows.reasoning import answer_text
from trackscore_server.answers.json_values import is_unfinished
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.tracks.verifier import TracksVerifier
from trackscore_tools.diagnose.readings import Reading, Rollouts
from trackscore_tools.diagnose.search import Search
from trackscore_tools.diagnose.temporal import SpanCase, SpanRollouts
from trackscore_tools.diagnose.tracking import TrackingCase, TrackingRollouts
from trackscore_tools.files.chats import Picture, pictures_of, read_chat
from trackscore_tools.rows.pictures import picture_sides
from trackscore_tools.rows.temporal import SpanRow
from trackscore_tools.rows.tracking import TrackingRow, without_limits
from trackscore_tools.runs.rollouts import ScoredRecord

_MOST_ROWS, _MOST_FINDINGS = 512, 5
_OPEN_QUOTE = re.compile(r'coords="[^"<]*\Z')
_SHARES = {
    "cut_off": "were cut off",
    "one_position": "repeat one position throughout",
    "no_better_than_blind": "do no better than the best blind policy",
}


@dataclass(frozen=True)
class Finding:
    cause: str
    mean_reward: float
    """Of the whole file, with the rows of `tasks` read so."""
    remedy: str
    tasks: list[str]


@dataclass
class Diagnosis:
    mean_reward: float
    rollouts: int
    rollouts_examined: int
    findings: list[Finding]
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
        lines = [
            f"{item.cause[0].upper()}{item.cause[1:]} these earn {item.mean_reward:.2f}, "
            f"not {self.mean_reward:.2f}: {item.remedy} ({', '.join(item.tasks)})."
            for item in self.findings
        ]
        return lines or ["No other reading raises it by more than chance would."]

    def shares_in_words(self) -> dict[str, float]:
        only_as = {f"can be read only as {name}": share for name, share in self.well_formed_as.items()}
        return {_SHARES[name]: share for name, share in self.shares.items()} | only_as


class _Kept(NamedTuple):
    """What is needed of a row. Its record is not kept, since a prompt may hold megabytes of pictures."""

    kind: str
    rewards: list[float]
    case: TrackingCase | SpanCase | None
    """None for the verifiers that have no other readings."""


class Examination:
    """Takes a file's rows one by one, and keeps a random choice of them."""

    def __init__(self, encoder: Encoder, settings: ScoringSettings) -> None:
        self._encoder, self._settings = encoder, without_limits(settings)
        self._kept: list[_Kept] = []
        self._random = random.Random(0)
        self.rows = self._rollouts = self._cut_off = 0
        self._reward = 0.0

    def add(self, item: ScoredRecord) -> None:
        """`item` has no error."""
        self.rows += 1
        for text, score in zip(item.completions, item.scores, strict=True):
            self._rollouts += 1
            self._reward += score.reward or 0
            self._cut_off += not score.format_ok and _looks_cut_off(text)
        # This keeps the choice in random order as well, so that its first few rows are a fair choice too.
        place = self._random.randrange(self.rows)
        if len(self._kept) < _MOST_ROWS:
            self._kept.insert(place, self._keep(item))
        elif place < _MOST_ROWS:
            self._kept[place] = self._keep(item)

    def conclude(self) -> Diagnosis:
        by_kind: defaultdict[str, list[_Kept]] = defaultdict(list)
        for item in self._kept:
            by_kind[item.kind].append(item)
        searches = {
            kind: Search(found) for kind in sorted(by_kind) if (found := self._rollouts_of(by_kind[kind]))
        }
        mean, examined = self._reward / self._rollouts, sum(len(item.rewards) for item in self._kept)
        helpful = dict.fromkeys(
            reading for search in searches.values() for reading in search.helpful_readings()
        )
        findings = {reading: _finding(reading, searches, mean, examined) for reading in helpful}
        best = sorted(findings, key=lambda reading: (-findings[reading].mean_reward, len(reading)))[
            :_MOST_FINDINGS
        ]
        result = Diagnosis(
            mean,
            self._rollouts,
            examined,
            [findings[r] for r in best],
            {"cut_off": self._cut_off / self._rollouts},
        )

        tracking = [s.rollouts for s in searches.values() if isinstance(s.rollouts, TrackingRollouts)]
        if count := sum(sum(rollouts.counts) for rollouts in tracking):
            result.shares["one_position"] = (
                sum(r.count_static(best[0] if best else ()) for r in tracking) / count
            )
            others = sum((rollouts.count_readable_only_as() for rollouts in tracking), Counter[str]())
            result.well_formed_as = {name: number / count for name, number in others.most_common()}
        if searches:
            outcomes = [
                o for kind, s in searches.items() for o in _no_better_than_blind(by_kind[kind], s.rollouts)
            ]
            result.shares["no_better_than_blind"] = sum(outcomes) / len(outcomes)
        if not all(_agree(by_kind[kind], search) for kind, search in searches.items()):
            result.notes.append(
                "The server has defaults of its own, which the other readings lack: pass them as flags."
            )
        return result

    def _keep(self, item: ScoredRecord) -> _Kept:
        settings, fields = self._settings, item.record.fields
        group = self._encoder.group(fields)
        weight = group.format_weight if group.HasField("format_weight") else settings.format_weight
        texts = [
            "" if s.reason == "too_large" else t for t, s in zip(item.completions, item.scores, strict=True)
        ]
        case: TrackingCase | SpanCase | None = None
        if group.HasField("tracks"):
            sides = picture_sides(next(iter(pictures_of(read_chat(fields))), Picture("")), fields)
            row = TrackingRow({"objects": fields["objects"]}, group.tracks, settings)
            case = TrackingCase(row, texts, weight, sides)
        elif group.HasField("temporal"):
            metadata = fields.get("metadata")
            shown = {"frame_seconds": metadata.get("frame_seconds")} if isinstance(metadata, Mapping) else {}
            needed = {"duration": fields.get("duration"), "metadata": shown}
            case = SpanCase(SpanRow(needed, group.temporal, settings), texts, weight)
        return _Kept(item.kind, [score.reward or 0 for score in item.scores], case)

    def _rollouts_of(self, items: list[_Kept]) -> Rollouts | None:
        if tracking := [item.case for item in items if isinstance(item.case, TrackingCase)]:
            return TrackingRollouts(tracking, TracksVerifier(self._settings))
        temporal = [item.case for item in items if isinstance(item.case, SpanCase)]
        return SpanRollouts(temporal) if temporal else None


def _finding(reading: Reading, searches: dict[str, Search], mean: float, examined: int) -> Finding:
    """A reading that helps one task is also tried on the others."""
    gains = {
        kind: float((s.rewards(reading) - s.rewards(())) @ s.rollouts.counts) for kind, s in searches.items()
    }
    helped = [kind for kind, gain in gains.items() if gain > 1e-9] or [max(gains, key=gains.__getitem__)]
    remedies = []
    for change in reading:
        own = {searches[kind].rollouts.remedy(change) for kind in helped}
        remedies.append(own.pop() if len(own) == 1 else change.remedy)
    return Finding(
        f"read {', '.join(change.words for change in reading)}",
        min(mean + sum(gains[kind] for kind in helped) / examined, 1),
        ", and ".join(remedies),
        helped,
    )


def _no_better_than_blind(items: list[_Kept], rollouts: Rollouts) -> list[bool]:
    """One for each rollout. The policy is the one that does best on this kind of row as a whole."""
    blind = max(rollouts.blind_rewards().values(), key=np.sum).tolist()
    return [
        reward <= floor + 1e-9 for item, floor in zip(items, blind, strict=True) for reward in item.rewards
    ]


def _agree(items: list[_Kept], search: Search) -> bool:
    """Whether the server scored these as they are scored here."""
    means = [np.mean(item.rewards) for item in items]
    return bool(np.allclose(means, search.rewards(()), atol=1e-3))


def _looks_cut_off(text: str) -> bool:
    """It ends inside its reasoning, a bracket or a tag, or is known to have been cut off."""
    answer = answer_text(text)
    return answer is None or is_unfinished(answer) or bool(_OPEN_QUOTE.search(answer))
