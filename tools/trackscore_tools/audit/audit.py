"""The audit of a whole file, as JSON or as text."""

from collections import Counter, defaultdict
from typing import Any

from trackscore_tools.audit.budget import Budget
from trackscore_tools.audit.verdicts import FINDINGS, PERFECT, RULES, Verdict
from trackscore_tools.files.records import LABELS
from trackscore_tools.terminal import format_table, printable

_EXAMPLES_SHOWN = 5


class Audit:
    def __init__(self) -> None:
        self.rows: Counter[str] = Counter()
        self.usable = 0
        self.findings: dict[str, list[dict[str, Any]]] = {finding: [] for finding in FINDINGS}
        self._tried: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._totals: defaultdict[tuple[str, str, str], float] = defaultdict(float)
        self._under_own_rule: Counter[tuple[str, str, str]] = Counter()
        """How many rows were scored under each further rule, which only the rows that name it are."""
        self._budget = Budget()

    def add(self, verdict: Verdict) -> None:
        self.rows[verdict.kind] += 1
        self.usable += verdict.usable
        for finding, detail in verdict.findings.items():
            entry = {"line": verdict.record.line, **verdict.record.labels, "task": verdict.kind}
            self.findings[finding].append({**entry, "detail": detail})
        for policy, by_rule in verdict.rewards.items():
            self._tried[verdict.kind][policy] += 1
            for rule, reward in by_rule.items():
                self._totals[verdict.kind, policy, rule] += reward
                if rule not in RULES:
                    self._under_own_rule[verdict.kind, policy, rule] += 1
        if "invalid" not in verdict.findings:
            self._budget.add(verdict.record.fields, verdict.answers.get(PERFECT))

    @property
    def valid(self) -> int:
        return self.rows.total() - len(self.findings["invalid"])

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": self.rows.total(),
            "valid": self.valid,
            "solvable": self.usable,
            "rows_by_task": dict(sorted(self.rows.items())),
            "mean_rewards": self._mean_rewards(),
            "tokens": self._budget.to_dict(),
            "findings": self.findings,
        }

    def __str__(self) -> str:
        parts = [f"{self.rows.total():,} rows: {self.valid:,} valid, {self.usable:,} solvable"]
        counts = [[words, f"{len(self.findings[finding]):,}"] for finding, words in FINDINGS.items()]
        parts.append(format_table([["finding", "rows"], *counts]))

        means = self._mean_rewards()
        width = max(map(len, means), default=0)
        rules = [*RULES, *sorted({rule for _, _, rule in self._under_own_rule})]
        lines = [
            [
                f"{kind:<{width}}  {policy}",
                f"{mean['rows']:,}",
                *(f"{mean[rule]:.4f}" if rule in mean else "-" for rule in rules),
            ]
            for kind, policies in means.items()
            for policy, mean in policies.items()
        ]
        if lines:
            parts.append(format_table([["mean reward", "rows", *rules], *lines]))
        if advice := str(self._budget):
            parts.append(advice)

        for finding, entries in self.findings.items():
            if entries:
                listed = [f"{FINDINGS[finding]}:", *map(_entry_line, entries[:_EXAMPLES_SHOWN])]
                if len(entries) > _EXAMPLES_SHOWN:
                    listed.append(f"  and {len(entries) - _EXAMPLES_SHOWN:,} more, which --json lists")
                parts.append("\n".join(listed))
        return "\n\n".join(parts)

    def _mean_rewards(self) -> dict[str, dict[str, dict[str, float]]]:
        means: dict[str, dict[str, dict[str, float]]] = {}
        for kind, tried in sorted(self._tried.items()):
            for policy in sorted(tried, key=lambda name: (name != PERFECT, name)):
                # A letter that a question lacks still costs its policy that question.
                rows = tried[PERFECT if kind == "mcqa" else policy]
                by_rule = {rule: self._totals[kind, policy, rule] / rows for rule in RULES}
                means.setdefault(kind, {})[policy] = {"rows": rows, **by_rule}
        for (kind, policy, rule), rows in self._under_own_rule.items():
            means[kind][policy][rule] = self._totals[kind, policy, rule] / rows
        return means


def _entry_line(entry: dict[str, Any]) -> str:
    label = next((f" ({entry[key]})" for key in LABELS if key in entry), "")
    return printable(f"  line {entry['line']}{label}: {entry['detail']}")
