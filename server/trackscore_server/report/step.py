"""One pass over the scored rollouts, which keeps their statistics and the few that the page shows."""

import hashlib
import heapq
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from trackscore._rows import Encoder
from trackscore_server.files.chats import read_chat
from trackscore_server.metrics.tracking import Counts, measure
from trackscore_server.report.predictions import compare, read_predictions
from trackscore_server.rows.temporal import SpanRow
from trackscore_server.rows.tracking import TrackingRow, without_limits
from trackscore_server.runs.identity import video_of
from trackscore_server.runs.rollouts import ScoredRecord
from trackscore_server.runs.summary import Summary
from trackscore_server.verifiers.settings import ScoringSettings

SETS = ("worst", "best", "sample")
_INVALID_ROWS_KEPT = 50


@dataclass
class Group:
    """The rollouts of one prompt."""

    kind: str
    rewards: list[float] = field(default_factory=list)

    @property
    def is_flat(self) -> bool:
        return max(self.rewards) - min(self.rewards) < 1e-9


@dataclass(frozen=True)
class Rollout:
    item: ScoredRecord
    index: int
    group: Group
    counts: Counts | None


class Step:
    """Memory grows by one number a rollout. `shown` is the size of each of the `SETS`."""

    def __init__(self, encoder: Encoder, settings: ScoringSettings, *, shown: int, seed: int) -> None:
        self.summary = Summary()
        self.groups: dict[object, Group] = {}
        self.counts: defaultdict[str, Counts] = defaultdict(Counts)
        """By kind, for tracking rows."""
        self.invalid: list[tuple[int, str]] = []
        """The first few invalid rows' lines and errors."""
        self.encoder, self._settings = encoder, without_limits(settings)
        self._shown, self._random = shown, random.Random(seed)
        self._heaps: dict[str, list[tuple[float, float, int, Rollout]]] = {name: [] for name in SETS}
        self._offers = 0

    def add(self, item: ScoredRecord) -> None:
        self.summary.add(item.kind, item.scores, video_of(item, self.encoder))
        if error := next((score.error for score in item.scores if score.error), None):
            if len(self.invalid) < _INVALID_ROWS_KEPT:
                self.invalid.append((item.record.line, error))
            return
        rewards = [score.reward for score in item.scores if score.reward is not None]
        group = self.groups.setdefault(self._group_key(item), Group(item.kind))
        group.rewards += rewards

        row, rollouts = self.tracking_row(item), []
        for index, (completion, score) in enumerate(zip(item.completions, item.scores, strict=True)):
            counts = None
            if row:
                counts = measure(compare(row, read_predictions(row, completion, score)))
                self.counts[item.kind].add(counts)
            rollouts.append(Rollout(item, index, group, counts))
            # Three sets' worth, to fill the places that the other two sets leave.
            self._offer("sample", 0, rollouts[-1], len(SETS) * self._shown)
        # One from each line, or a single hopeless prompt would fill the set.
        self._offer("worst", -min(rewards), rollouts[rewards.index(min(rewards))], self._shown)
        self._offer("best", max(rewards), rollouts[rewards.index(max(rewards))], self._shown)

    def tracking_row(self, item: ScoredRecord) -> TrackingRow | None:
        if item.verifier != "tracks":
            return None
        fields = item.record.fields
        return TrackingRow(fields, self.encoder.group(fields).tracks, self._settings)

    def span_row(self, item: ScoredRecord) -> SpanRow:
        fields = item.record.fields
        return SpanRow(fields, self.encoder.group(fields).temporal, self._settings)

    def chosen(self) -> Iterator[tuple[str, Rollout]]:
        """Each set's rollouts, the sets taking turns, so that any first part is a fair choice."""
        ranked = {
            name: [entry[-1] for entry in sorted(heap, reverse=True)] for name, heap in self._heaps.items()
        }
        # In a small file the two ends meet, and a rollout goes to the end that it is nearer to.
        sets: dict[str, list[Rollout]] = {name: [] for name in SETS}
        taken: set[int] = set()
        ends = (
            pair
            for worst, best in zip(ranked["worst"], ranked["best"], strict=True)
            for pair in (("worst", worst), ("best", best))
        )
        for name, rollout in (*ends, *(("sample", rollout) for rollout in ranked["sample"])):
            if id(rollout) not in taken and len(taken) < len(SETS) * self._shown:
                taken.add(id(rollout))
                sets[name].append(rollout)
        for turn in zip_longest(*sets.values()):
            yield from ((name, rollout) for name, rollout in zip(SETS, turn, strict=True) if rollout)

    def _offer(self, name: str, merit: float, rollout: Rollout, size: int) -> None:
        heap = self._heaps[name]
        self._offers += 1
        push = heapq.heappush if len(heap) < size else heapq.heappushpop
        push(heap, (merit, self._random.random(), self._offers, rollout))

    def _group_key(self, item: ScoredRecord) -> object:
        """A line with `completions` is a group. Other lines are one when row and prompt are the same."""
        fields = item.record.fields
        if fields.get("completions") is not None:
            return len(self.groups)
        prompt = (
            read_chat(fields),
            fields.get("question"),
            fields.get("source_id"),
            fields.get("uuid"),
            fields.get("_ng_task_index"),
        )
        truth = self.encoder.group(fields).SerializeToString(deterministic=True)
        return hashlib.sha256(ascii(prompt).encode() + truth).digest()
