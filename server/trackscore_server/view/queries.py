"""What the viewer asks of its index."""

import math
from sqlite3 import Connection, Row
from typing import Any

from trackscore_server.view import filters
from trackscore_server.view.filters import TIED, BadQuery, Query

Json = dict[str, Any]

PAGE = 50
MOST_COUNTED = 10_000
"""Of the rollouts that have a text. Counting a common phrase to its end would take as long as finding it."""
_MOST_POINTS = 200
_LEAST_GROUPS_A_POINT = 32
_SORTS = {
    "order": "r.id",
    "step": "ifnull(r.step, -1)",
    "task": "r.kind",
    "reward": "ifnull(r.reward, -1)",
    "reason": "r.reason",
    "id": "(SELECT label FROM entries WHERE id = r.entry)",
}
_FIGURES = f"""
    sum(scored) AS scored, sum(total) AS total, sum(failures) AS failures, sum(invalid) AS invalid,
    sum({TIED}) AS tied, sum(scored > 1) AS couldTie, count(*) AS groups
"""


class NotFound(Exception):
    """Nothing has that address."""


def choices(db: Connection) -> Json:
    """What the filters' menus offer."""
    return {
        "tasks": [kind for (kind,) in db.execute("SELECT DISTINCT kind FROM groups ORDER BY 1")],
        "reasons": [reason for (reason,) in db.execute("SELECT * FROM reasons ORDER BY 1") if reason],
    }


def series(db: Connection, query: Query) -> Json:
    """Each task's figures, in all and over steps. Where there are no steps, over the groups in their order."""
    where = filters.of_groups(query)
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


def rollouts(db: Connection, query: Query) -> tuple[list[Row], int]:
    """One more than a page if another follows, and how many there are in all.

    A page starts `after` a rollout, and not at a number: that is as quick for the last page as for the
    first, and stays the same page while the run grows.
    """
    sort, has_text = query.get("sort") or "-order", bool(query.get("text", "").strip())
    if (key := _SORTS.get(sort.removeprefix("-"))) is None:
        raise BadQuery(f"sort must be one of {', '.join(_SORTS)}, not {sort!r}")
    direction, beyond = ("DESC", "<") if sort.startswith("-") else ("ASC", ">")
    # Ordered by their own numbers, the words can stop at the end of the page.
    number = "w.rowid" if has_text else "r.id"
    tables = "completion_words w CROSS JOIN rollouts r ON r.id = w.rowid" if has_text else "rollouts r"
    keys = [number] if key == "r.id" else [key, number]

    where, page = filters.of_rollouts(query), filters.of_rollouts(query)
    if after := query.get("after"):
        address, _, place = after.rpartition("/")
        start = rollout(db, address, place, f"{key}, r.id")
        page.add(f"({', '.join(keys)}) {beyond} ({', '.join('?' * len(keys))})", *start[-len(keys) :])
    # Read in the direction that is wanted, few rollouts displace one that is on the page already.
    scan = f"SELECT r.id FROM {tables} WHERE {page} ORDER BY {', '.join(f'{k} {direction}' for k in keys)}"
    numbers = [found for (found,) in db.execute(f"{scan} LIMIT {PAGE + 1}", page.parameters)]
    count = len(numbers)
    if after or count > PAGE:
        matches = f"SELECT 1 FROM {tables} WHERE {where} LIMIT {MOST_COUNTED + 1 if has_text else -1}"
        (count,) = db.execute(f"SELECT count(*) FROM ({matches})", where.parameters).fetchone()
    one = "SELECT r.*, address, label FROM rollouts r JOIN entries e ON e.id = r.entry WHERE r.id = ?"
    return [db.execute(one, (found,)).fetchone() for found in numbers], count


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
    where = filters.of_groups(query)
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
