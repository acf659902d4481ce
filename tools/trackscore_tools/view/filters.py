"""The filters in an address, as SQL. Users' words only ever go in as parameters."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from sqlite3 import Connection

from trackscore_tools.runs.identity import TIE
from trackscore_tools.view.index import as_words

TIED = f"(scored > 1 AND highest - lowest < {TIE})"
_RANGE = re.compile(r"\s*(-?\d{1,18})\s*(?:(?:-|to|\.\.)\s*(-?\d{1,18})\s*)?")
_OUTCOMES = {
    "ok": "r.reason = ''",
    "failed": "r.reason != '' AND r.reward IS NOT NULL",
    "tied": f"r.grp IN (SELECT id FROM groups WHERE {TIED})",
}
_LAST_WORD = re.compile(r"[^\W\d_]{2,}$")

Query = Mapping[str, str]


class BadQuery(Exception):
    """The message is for the user."""


@dataclass
class Where:
    conditions: list[str] = field(default_factory=lambda: ["1"])
    parameters: list[object] = field(default_factory=list)

    def add(self, condition: str, *parameters: object) -> None:
        self.conditions.append(f"({condition})")
        self.parameters += parameters

    def __str__(self) -> str:
        return " AND ".join(self.conditions)


def of_groups(query: Query, *, table: str = "g", group: str = "g.id") -> Where:
    """The filters that take a group whole or not at all."""
    where = Where()
    if task := query.get("task"):
        where.add(f"{table}.kind = ?", task)
    for name, column in (("step", f"{table}.step"), ("groups", group)):
        if text := query.get(name):
            if not (found := _RANGE.fullmatch(text)):
                raise BadQuery(f"{name} must be a number or a range such as 10-20, not {text!r}")
            where.add(f"{column} BETWEEN ? AND ?", int(found[1]), int(found[2] or found[1]))
    return where


def of_rollouts(db: Connection, query: Query) -> Where:
    """For `rollouts r`: all but the `text`."""
    where = of_groups(query, table="r", group="r.grp")
    for name, sign, margin in (("low", ">=", -TIE), ("high", "<=", TIE)):
        if text := query.get(name):
            where.add(f"r.reward {sign} ?", _number(text) + margin)
    if (outcome := query.get("outcome")) in _OUTCOMES:
        where.add(_OUTCOMES[outcome])
    elif outcome:
        where.add("r.reason = ?", outcome)
    if text := query.get("id", "").strip():
        in_prompt = "SELECT rowid FROM prompt_words WHERE prompt_words MATCH ?"
        entries = f"SELECT id FROM entries WHERE instr(ids, ?) OR wording IN ({in_prompt})"
        where.add(f"r.entry IN ({entries})", text.lower(), _phrase(db, "prompt_words", text))
    return where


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


def _number(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise BadQuery(f"a reward must be a number, not {text!r}")
