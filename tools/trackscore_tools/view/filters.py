"""Turns the filters in an address into SQL. Users' words only ever go into that as parameters."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from sqlite3 import Connection

from trackscore_tools.runs.identity import TIE
from trackscore_tools.view.schema import as_words

TIED = f"(scored > 1 AND highest - lowest < {TIE})"
_RANGE = re.compile(r"\s*(-?\d{1,18})\s*(?:(?:-|\N{EN DASH}|to|\.\.)\s*(-?\d{1,18})\s*)?")
_IN_GROUPS = "(r.grp, r.history) IN (SELECT grp, history FROM groups WHERE {})"
_OUTCOMES = {
    "ok": "r.reason = ''",
    "failed": "r.reason != '' AND r.reward IS NOT NULL",
    "cut_off": "r.cut_off",
    "tied": _IN_GROUPS.format(TIED),
}
_LAST_WORD = re.compile(r"[^\W\d_]{2,}$")

Query = Mapping[str, str]


class BadQuery(Exception):
    """The message is for the user."""


@dataclass
class Where:
    conditions: list[str] = field(default_factory=lambda: ["1"])
    parameters: list[object] = field(default_factory=list)

    def add(self, condition: str, *parameters: object) -> "Where":
        self.conditions.append(f"({condition})")
        self.parameters += parameters
        return self

    def copy(self) -> "Where":
        return Where([*self.conditions], [*self.parameters])

    def __str__(self) -> str:
        return " AND ".join(self.conditions)


def range_in(query: Query, name: str) -> tuple[int, int] | None:
    if not (text := query.get(name, "").strip()):
        return None
    if not (found := _RANGE.fullmatch(text)):
        raise BadQuery(f"{name} must be a number or a range such as 10-20, not {text!r}")
    first, last = int(found[1]), int(found[2] or found[1])
    if first > last:
        raise BadQuery(f"{name} {text!r} ends before it starts: write {last}-{first}")
    return first, last


def of_groups(query: Query) -> Where:
    """For `groups`, of every history. The filter `groups` goes by each one's first entry."""
    where = Where()
    if task := query.get("task"):
        where.add("kind = ?", task)
    for name, column in (("step", "step"), ("groups", "entry")):
        if ends := range_in(query, name):
            where.add(f"{column} BETWEEN ? AND ?", *ends)
    return where


def of_rollouts(db: Connection, query: Query) -> Where:
    """For `rollouts r`: all but the `text`."""
    where = Where().add("r.history > 0" if query.get("history") == "abandoned" else "r.history = 0")
    if task := query.get("task"):
        where.add("r.kind = ?", task)
    if steps := range_in(query, "step"):
        where.add("ifnull(r.step, -1) BETWEEN ? AND ? AND r.step IS NOT NULL", *steps)
    if entries := range_in(query, "groups"):
        where.add(_IN_GROUPS.format("entry BETWEEN ? AND ?"), *entries)
    low, high = (_number(query.get(name, "").strip()) for name in ("low", "high"))
    if low is not None and high is not None and low > high:
        raise BadQuery(f"no reward is from {low:g} and up to {high:g}")
    if low is not None:
        where.add("r.reward >= ?", low - TIE)
    if high is not None:
        where.add("r.reward <= ?", high + TIE)
    if (outcome := query.get("outcome")) in _OUTCOMES:
        where.add(_OUTCOMES[outcome])
    elif outcome:
        where.add("r.reason = ?", outcome)
    if text := query.get("id", "").strip():
        in_prompt = "SELECT rowid FROM prompt_words WHERE prompt_words MATCH ?"
        found = f"SELECT id FROM entries WHERE instr(ids, ?) OR wording IN ({in_prompt})"
        where.add(f"r.entry IN ({found})", text.lower(), _phrase(db, "prompt_words", text))
    return where


def with_exact_id(db: Connection, query: Query) -> list[int]:
    """The entries of which the filter `id` is a whole id."""
    if not (text := query.get("id", "").strip()):
        return []
    return [
        id_ for (id_,) in db.execute("SELECT id FROM entries WHERE instr(ids, ?)", (f"\n{text.lower()}\n",))
    ]


def completion_phrase(db: Connection, query: Query) -> str | None:
    """For `completion_words`."""
    text = query.get("text", "").strip()
    if text and not any(map(str.isalnum, text)):
        raise BadQuery(f"the search goes by words and numbers, and {text!r} has none")
    return _phrase(db, "completion_words", text) if text else None


def _phrase(db: Connection, table: str, text: str) -> str:
    """Its words in a row. If the table lacks the last word, that is taken for the start of one."""
    words = as_words(text).replace('"', " ").replace("\0", " ")
    last = _LAST_WORD.search(words)
    is_open = last and not db.execute(f"SELECT 1 FROM {table}(?) LIMIT 1", (f'"{last[0]}"',)).fetchone()
    return f'"{words}"*' if is_open else f'"{words}"'


def _number(text: str) -> float | None:
    try:
        if not text or math.isfinite(float(text)):
            return float(text) if text else None
    except ValueError:
        pass
    raise BadQuery(f"a reward must be a number, not {text!r}")
