"""What the viewer asks of its index. Users' words only ever go into SQL as parameters."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from sqlite3 import Connection, Row

from trackscore_server.verifiers.rows import Json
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

_MOST_POINTS = 200
_LEAST_GROUPS_A_POINT = 32
_FIGURES = f"""
    sum(scored) AS scored, sum(total) AS total, sum(failures) AS failures, sum(invalid) AS invalid,
    sum({TIED}) AS tied, sum(scored > 1) AS couldTie, count(*) AS groups
"""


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


class NotFound(Exception):
    """Nothing has that address."""


def choices(db: Connection) -> Json:
    """What the filters' menus offer."""
    kinds = db.execute("SELECT DISTINCT kind FROM groups ORDER BY 1")
    reasons = db.execute("SELECT reason FROM reasons WHERE reason != '' ORDER BY 1")
    return {"tasks": [kind for (kind,) in kinds], "reasons": [reason for (reason,) in reasons]}


def series(db: Connection, query: Query) -> Json:
    """Each task's figures, in all and over steps. Without steps, over the groups in their order."""
    where = of_groups(query)
    chosen = f"FROM groups g WHERE {where}"
    tasks = db.execute(f"SELECT kind, {_FIGURES} {chosen} GROUP BY 1 ORDER BY 1", where.parameters).fetchall()
    first, last, stepless = db.execute(
        f"SELECT min(step), max(step), sum(step IS NULL) {chosen}", where.parameters
    ).fetchone()
    axis, least = ("id", _LEAST_GROUPS_A_POINT) if first is None else ("step", 1)
    if first is None:
        first, last = db.execute(f"SELECT min(id), max(id) {chosen}", where.parameters).fetchone()
    width = max(math.ceil(((last or 0) - (first or 0) + 1) / _MOST_POINTS), least)
    points = db.execute(
        f"SELECT ({axis} - ?) / ? * ? + ? AS start, kind, min(time) AS time, min(line) AS line, {_FIGURES} "
        f"{chosen} AND {axis} IS NOT NULL GROUP BY 1, 2 ORDER BY 1",
        [first, width, width, first, *where.parameters],
    )
    return {
        "axis": "step" if axis == "step" else "groups",
        "width": width,
        "stepless": stepless if axis == "step" else 0,
        "tasks": list(map(dict, tasks)),
        "points": list(map(dict, points)),
    }


def entry(db: Connection, address: str) -> Row:
    """Raises `NotFound`."""
    sql = "SELECT e.*, p.address AS promptAddress FROM entries e JOIN prompts p ON p.id = e.prompt"
    return _one(db, f"{sql} WHERE e.address = ?", address)


def rollout(db: Connection, address: str, place: str, columns: str = "r.*") -> Row:
    """Raises `NotFound`."""
    found = entry(db, address)
    sql = f"SELECT {columns} FROM rollouts r WHERE grp = ? AND entry = ? AND place = ?"
    return _one(db, sql, found["grp"], found["id"], place)


def token(db: Connection, entry_id: int) -> bytes:
    return bytes(_one(db, "SELECT token FROM tokens WHERE entry = ?", entry_id)[0])


def group(db: Connection, group_id: int) -> Row:
    return _one(db, f"SELECT *, {TIED} AS tied FROM groups WHERE id = ?", group_id)


def members(db: Connection, group_id: int, limit: int) -> list[Row]:
    """The best first."""
    sql = "SELECT r.*, address FROM rollouts r JOIN entries e ON e.id = r.entry WHERE r.grp = ?"
    return db.execute(f"{sql} ORDER BY reward DESC, r.id LIMIT ?", (group_id, limit)).fetchall()


def groups_of_prompt(db: Connection, address: str) -> list[int]:
    """In order of step. Raises `NotFound`."""
    (prompt,) = _one(db, "SELECT id FROM prompts WHERE address = ?", address)
    return [
        id_ for (id_,) in db.execute("SELECT id FROM groups WHERE prompt = ? ORDER BY step, id", (prompt,))
    ]


def sample_of_groups(db: Connection, query: Query, size: int) -> tuple[list[int], int]:
    """Spread by a multiplicative hash, and so the same each time. Also how many rollouts they stand for."""
    where = of_groups(query)
    chosen = f"FROM groups g WHERE {where} AND scored"
    sample = db.execute(
        f"SELECT id {chosen} ORDER BY id * 2654435761 % 4294967296 LIMIT {size}", where.parameters
    )
    (count,) = db.execute(f"SELECT ifnull(sum(scored), 0) {chosen}", where.parameters).fetchone()
    return [id_ for (id_,) in sample], count


def _one(db: Connection, sql: str, *parameters: object) -> Row:
    found: Row | None = db.execute(sql, parameters).fetchone()
    if found is None:
        raise NotFound
    return found
