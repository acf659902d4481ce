"""Finds single entries, groups and rollouts in the viewer's index."""

from sqlite3 import Connection, Row

from trackscore_server.verifiers.rows import Json
from trackscore_tools.view.filters import TIED, Where
from trackscore_tools.view.schema import OF_ENTRY, PLACE_BITS

_ROLLOUT = f"r.*, r.id - (e.id << {PLACE_BITS}) AS place, e.address, e.prompt"
_GROUP = f"SELECT *, {TIED} AS tied, (SELECT address FROM entries WHERE id = entry) AS address FROM groups"


class NotFound(Exception):
    """Nothing has that address."""


def choices(db: Connection) -> Json:
    """What the filters' menus offer."""
    kinds = db.execute("SELECT DISTINCT kind FROM groups ORDER BY 1")
    reasons = db.execute("SELECT reason FROM reasons WHERE reason != '' ORDER BY 1")
    return {"tasks": [kind for (kind,) in kinds], "reasons": [reason for (reason,) in reasons]}


def entry(db: Connection, address: str) -> Row:
    """Raises `NotFound`."""
    return _one(db, "SELECT * FROM entries WHERE address = ?", address)


def rollout_id(db: Connection, address: str, place: str) -> int:
    """Raises `NotFound`."""
    sql = (
        f"SELECT r.id FROM entries e JOIN rollouts r ON r.id = (e.id << {PLACE_BITS}) + ? AND r.entry = e.id"
    )
    return int(_one(db, f"{sql} WHERE e.address = ?", place, address)[0])


def rollout(db: Connection, id_: int) -> Row:
    return _one(db, f"SELECT {_ROLLOUT} FROM rollouts r JOIN entries e ON e.id = r.entry WHERE r.id = ?", id_)


def group_of(db: Connection, member: Row) -> Row:
    """Of an entry or a rollout."""
    return _one(db, f"{_GROUP} WHERE grp = ? AND history = ?", member["grp"], member["history"])


def members(db: Connection, group: Row) -> list[Row]:
    """The best first."""
    sql = f"SELECT {_ROLLOUT} FROM entries e CROSS JOIN rollouts r ON {OF_ENTRY}"
    sql += " WHERE e.grp = ? AND e.history = ? ORDER BY reward DESC, r.id"
    return db.execute(sql, (group["grp"], group["history"])).fetchall()


def groups_of_prompt(db: Connection, *addresses: str) -> list[Row]:
    """In order of step, and of every history."""
    sql = f"{_GROUP} WHERE prompt IN ({', '.join('?' * len(addresses))}) ORDER BY step, entry"
    return db.execute(sql, addresses).fetchall()


def sample_of_groups(db: Connection, where: Where, size: int) -> list[Row]:
    """Of the live history. They are spread by a multiplicative hash, and so the same each time."""
    sql = f"{_GROUP} WHERE {where} AND history = 0 ORDER BY entry * 2654435761 % 4294967296 LIMIT {size}"
    return db.execute(sql, where.parameters).fetchall()


def entries_of(db: Connection, group: Row, rollouts: int) -> list[int]:
    """Its first few, which hold that many rollouts if the group does."""
    sql = "SELECT id, scored FROM entries WHERE grp = ? AND history = ? AND scored ORDER BY id"
    found = []
    for id_, scored in db.execute(sql, (group["grp"], group["history"])).fetchall():
        if rollouts > 0:
            found.append(id_)
        rollouts -= scored
    return found


def _one(db: Connection, sql: str, *parameters: object) -> Row:
    found: Row | None = db.execute(sql, parameters).fetchone()
    if found is None:
        raise NotFound
    return found
