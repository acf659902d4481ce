"""What the viewer asks of its index."""

import math
from sqlite3 import Connection, Row

from trackscore_server.verifiers.rows import Json
from trackscore_tools.view import filters
from trackscore_tools.view.filters import TIED, Query

_MOST_POINTS = 200
_LEAST_GROUPS_A_POINT = 32
_FIGURES = f"""
    sum(scored) AS scored, sum(total) AS total, sum(failures) AS failures, sum(invalid) AS invalid,
    sum({TIED}) AS tied, sum(scored > 1) AS couldTie, count(*) AS groups
"""


class NotFound(Exception):
    """Nothing has that address."""


def choices(db: Connection) -> Json:
    """What the filters' menus offer."""
    kinds = db.execute("SELECT DISTINCT kind FROM groups ORDER BY 1")
    reasons = db.execute("SELECT reason FROM reasons WHERE reason != '' ORDER BY 1")
    return {"tasks": [kind for (kind,) in kinds], "reasons": [reason for (reason,) in reasons]}


def series(db: Connection, query: Query) -> Json:
    """Each task's figures, in all and over steps. Without steps, over the groups in their order."""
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
