"""Totals of scores, by kind of row."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from trackscore import Score
from trackscore_server.terminal import format_table


@dataclass
class Totals:
    rows: int = 0
    invalid_rows: int = 0
    rollouts: int = 0
    reward: float = 0.0
    format_ok: int = 0
    reasons: Counter[str] = field(default_factory=Counter)

    def add(self, scores: Sequence[Score]) -> None:
        self.rows += 1
        self.invalid_rows += any(score.error for score in scores)
        for score in scores:
            if score.reward is not None:
                self.rollouts += 1
                self.reward += score.reward
                self.format_ok += score.format_ok
            if score.reason:
                self.reasons[score.reason] += 1


class Summary:
    def __init__(self) -> None:
        self.by_kind: defaultdict[str, Totals] = defaultdict(Totals)
        self.all = Totals()

    def add(self, kind: str, scores: Sequence[Score]) -> None:
        self.by_kind[kind].add(scores)
        self.all.add(scores)

    def __str__(self) -> str:
        lines = [["verifier", "rows", "invalid rows", "rollouts", "mean reward", "format ok"]]
        for kind, totals in (*sorted(self.by_kind.items()), ("all", self.all)):
            count = totals.rollouts
            rates = (
                [f"{totals.reward / count:.4f}", f"{totals.format_ok / count:.1%}"] if count else ["-", "-"]
            )
            lines.append([kind, f"{totals.rows:,}", f"{totals.invalid_rows:,}", f"{count:,}", *rates])
        failures = ", ".join(f"{reason} {count:,}" for reason, count in self.all.reasons.most_common())
        return format_table(lines) + (f"\nformat failures: {failures}" if failures else "")
