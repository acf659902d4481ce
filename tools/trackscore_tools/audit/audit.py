"""Tries the perfect and the blind answers on each row, and sums up what is found, as JSON or as text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from trackscore import InvalidRowError, JudgeFailedError
from trackscore._rows.parts import part_fault
from trackscore_server.scoring.registry import row_classes
from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_server.verifiers.rows import PERFECT, ValidRow
from trackscore_tools.audit.budget import Budget
from trackscore_tools.files.records import LABELS, Record
from trackscore_tools.rows import UNKNOWN, kind_of
from trackscore_tools.terminal import format_table, printable

RULES = ("idf1", "gym")
"""The columns of the table of rewards. A verifier without rules earns the same in each."""
EASY_REWARD = 0.9
_OF_ANY_ROW = ("invalid", "unsolvable", "easy")
FINDINGS = {
    "invalid": "invalid",
    "unsolvable": "not solvable",
    "unjudged": "the judge failed",
    **{name: words for kind in row_classes() for name, words in kind.WARNINGS.items()},
    "easy": f"a blind policy earns {EASY_REWARD} or more",
}

_EXAMPLES_SHOWN = 5
# So many rows wait for the judge side by side, and lend each other their golds.
_ROWS_TOGETHER = 64


@dataclass
class RowAudit:
    record: Record
    kind: str = UNKNOWN
    findings: dict[str, str] = field(default_factory=dict)
    """The particulars of each of the `FINDINGS` that applies."""
    answers: dict[str, str] = field(default_factory=dict)
    """By policy, the perfect one first."""
    rewards: dict[str, dict[str, float]] = field(default_factory=dict)
    """By policy and rule."""
    row_class: type[ValidRow] = ValidRow
    has_rules: bool = False
    has_guesses: bool = False

    @property
    def usable(self) -> bool:
        return self.findings.keys().isdisjoint(("invalid", "unsolvable"))


def audit_rows(records: Iterable[Record], scorer: InProcessScorer) -> Iterator[tuple[Record, RowAudit]]:
    """Each record with its audit, in order."""
    records, earlier = iter(records), list[ValidRow]()
    with ThreadPoolExecutor(_ROWS_TOGETHER) as threads:
        while some := [(record, *_check(record, scorer)) for record in islice(records, _ROWS_TOGETHER)]:
            rows = [row for _, _, row in some if row]
            waiting = []
            for place, (result, row) in enumerate((result, row) for _, result, row in some if row):
                others = [*rows[place + 1 :], *rows[:place], *earlier]
                if row.asks_judge:
                    waiting.append(threads.submit(_audit, row, others, result))
                else:
                    _audit(row, others, result)
            for future in waiting:
                future.result()
            earlier = rows
            yield from ((record, result) for record, result, _ in some)


def _check(record: Record, scorer: InProcessScorer) -> tuple[RowAudit, ValidRow | None]:
    result = RowAudit(record)
    try:
        result.record, verifier = record.read(scorer.encoder)
        result.kind = kind_of(result.record.fields, verifier)
        return result, scorer.row(result.record.fields)
    except InvalidRowError as error:
        result.findings["invalid"] = str(error)
        return result, None


def _audit(row: ValidRow, others: Sequence[ValidRow], result: RowAudit) -> None:
    try:
        _try_answers(row, others, result)
    except (InvalidRowError, JudgeFailedError) as error:
        result.findings = {"invalid" if isinstance(error, InvalidRowError) else "unjudged": str(error)}
        result.answers, result.rewards = {}, {}


def _try_answers(row: ValidRow, others: Sequence[ValidRow], result: RowAudit) -> None:
    if (perfect := row.perfect_answer()) is not None:
        result.answers[PERFECT] = perfect
        if why := row.why_unsolvable(perfect):
            result.findings["unsolvable"] = why
    blind = row.blind_answers() | row.borrowed_answers(others)
    result.answers |= row.other_right_answers() | blind
    result.row_class, result.has_rules = type(row), bool(row.rule)
    result.has_guesses = row.blind_answers_are_guesses
    for name, particulars in row.warnings():
        result.findings.setdefault(name, particulars)

    texts, easy = list(result.answers.values()), []
    by_rule = row.rewards_by_rule(texts)
    own = by_rule[row.rule] if row.rule else row.rewards(texts)
    by_rule = dict.fromkeys(RULES, own) | by_rule
    for index, policy in enumerate(result.answers):
        result.rewards[policy] = {rule: rewards[index] for rule, rewards in by_rule.items()}
        if policy in blind and not result.has_guesses and round(own[index], 9) >= EASY_REWARD:
            easy.append(f"{policy} earns {own[index]:.3g}" + (f" under {row.rule}" if row.rule else ""))
    for name, part in row.judged_parts().items():
        # On its own, since a judge that pays for a trick would be hidden in the mean of the parts.
        alone = RowAudit(result.record)
        _try_answers(part, [one for other in others for one in other.judged_parts().values()], alone)
        result.rewards |= {f"{name}: {policy}": rewards for policy, rewards in alone.rewards.items()}
        if "easy" in alone.findings:
            easy.append(part_fault(name, alone.findings["easy"]))
    if easy:
        result.findings["easy"] = "; ".join(easy)


class Audit:
    def __init__(self) -> None:
        self.rows: Counter[str] = Counter()
        self.usable = 0
        self.findings: dict[str, list[dict[str, Any]]] = {finding: [] for finding in FINDINGS}
        self._tried: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._totals: defaultdict[tuple[str, str, str], float] = defaultdict(float)
        self._under_own_rule: Counter[tuple[str, str, str]] = Counter()
        """How many rows were scored under each further rule, which only the rows that name it are."""
        self._classes: dict[str, type[ValidRow]] = {}
        self._kinds_with_guesses: set[str] = set()
        self._has_rules = False
        self._budget = Budget()

    def add(self, row: RowAudit) -> None:
        self.rows[row.kind] += 1
        self.usable += row.usable
        for finding, detail in row.findings.items():
            entry = {"line": row.record.line, **row.record.labels, "task": row.kind}
            self.findings[finding].append({**entry, "detail": detail})
        for policy, by_rule in row.rewards.items():
            self._tried[row.kind][policy] += 1
            for rule, reward in by_rule.items():
                self._totals[row.kind, policy, rule] += reward
                if rule not in RULES:
                    self._under_own_rule[row.kind, policy, rule] += 1
        if row.has_guesses:
            self._kinds_with_guesses.add(row.kind)
        if row.findings.keys().isdisjoint(("invalid", "unjudged")):
            self._classes[row.kind], self._has_rules = row.row_class, self._has_rules or row.has_rules
            self._budget.add(row.record.fields, row.answers.get(PERFECT))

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
        possible = {*_OF_ANY_ROW, *(name for kind in self._classes.values() for name in kind.WARNINGS)}
        counts = [
            [FINDINGS[name], f"{len(found):,}"]
            for name, found in self.findings.items()
            if found or name in possible
        ]
        parts.append(format_table([["finding", "rows"], *counts]))

        means = self._mean_rewards()
        width = max(map(len, means), default=0)
        rules = [*RULES, *sorted({rule for _, _, rule in self._under_own_rule})]
        rules, headings = (rules, rules) if self._has_rules else (rules[:1], ["reward"])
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
            parts.append(format_table([["mean reward", "rows", *headings], *lines]))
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
                rows = max(tried.values()) if kind in self._kinds_with_guesses else tried[policy]
                by_rule = {rule: self._totals[kind, policy, rule] / rows for rule in RULES}
                means.setdefault(kind, {})[policy] = {"rows": rows, **by_rule}
        for (kind, policy, rule), rows in self._under_own_rule.items():
            means[kind][policy][rule] = self._totals[kind, policy, rule] / rows
        return means


def _entry_line(entry: dict[str, Any]) -> str:
    label = next((f" ({entry[key]})" for key in LABELS if key in entry), "")
    return printable(f"  line {entry['line']}{label}: {entry['detail']}")
