"""One page of the rollouts that pass the filters, in under a second on a million."""

import json
from dataclasses import dataclass
from itertools import islice
from sqlite3 import Connection, Row

from trackscore_tools.view import queries
from trackscore_tools.view.queries import BadQuery, Query, Where

_PAGE = 50
# Of the rollouts with an id or a text. Counting a common one to its end would take as long as finding it.
_MOST_COUNTED = 10_000
_TRIED_FIRST = 1000
_SORTS = {
    "order": "r.id",
    "step": "ifnull(r.step, -1)",
    "task": "r.kind",
    "reward": "ifnull(r.reward, -1)",
    "reason": "r.reason",
    "id": "r.label",
}
_WITH_WORDS = "completion_words(?) w CROSS JOIN rollouts r ON r.id = w.rowid"


@dataclass(frozen=True)
class ListPage:
    rollouts: list[Row]
    has_more: bool
    count: int
    """On all pages."""
    is_capped: bool
    """There are more than `count`."""


def page_of(db: Connection, query: Query) -> ListPage:
    """It starts `after` a rollout, and not at a number, so it stays the same while the run grows."""
    where, phrase = queries.of_rollouts(db, query), queries.completion_phrase(db, query)
    if phrase or query.get("id"):
        found = _numbers(db, phrase, where, "", _MOST_COUNTED + 1)
        count, is_capped = min(len(found), _MOST_COUNTED), len(found) > _MOST_COUNTED
        if not is_capped:
            # These are all, so the search need not be done again.
            where, phrase = Where(), None
            where.add("r.id IN (SELECT value FROM json_each(?))", json.dumps(found))
    else:
        counting = db.execute(f"SELECT count(*) FROM rollouts r WHERE {where}", where.parameters)
        count, is_capped = counting.fetchone()[0], False
    numbers = _first(db, phrase, where, _ordered(db, query, where))
    one = "SELECT r.*, address FROM rollouts r JOIN entries e ON e.id = r.entry WHERE r.id = ?"
    lines = [db.execute(one, (number,)).fetchone() for number in numbers[:_PAGE]]
    return ListPage(lines, len(numbers) > _PAGE, count, is_capped)


def _ordered(db: Connection, query: Query, where: Where) -> str:
    """The ORDER BY clause. It also makes `where` start at the page."""
    sort = query.get("sort") or "-order"
    if (key := _SORTS.get(sort.removeprefix("-"))) is None:
        raise BadQuery(f"sort must be one of {', '.join(_SORTS)}, not {sort!r}")
    direction, beyond = ("DESC", "<") if sort.startswith("-") else ("ASC", ">")
    keys = list(dict.fromkeys([key, "r.id"]))
    if after := query.get("after"):
        address, _, place = after.rpartition("/")
        start = queries.rollout(db, address, place, ", ".join(keys))
        where.add(f"({', '.join(keys)}) {beyond} ({', '.join('?' * len(keys))})", *start)
    return "ORDER BY " + ", ".join(f"{key} {direction}" for key in keys)


def _first(db: Connection, phrase: str | None, where: Where, order: str) -> list[int]:
    """One more than a page, if there are as many."""
    # Very many rollouts have the phrase, so the first few in order most likely fill the page.
    # The start of a word cannot be tried so: each try would gather all the rollouts that have it.
    if phrase and not phrase.endswith("*"):
        has_it = "SELECT 1 FROM completion_words(?) WHERE rowid = ?"
        tried = _numbers(db, None, where, order, _TRIED_FIRST)
        matches = (number for number in tried if db.execute(has_it, (phrase, number)).fetchone())
        if len(numbers := list(islice(matches, _PAGE + 1))) > _PAGE:
            return numbers
    return _numbers(db, phrase, where, order, _PAGE + 1)


def _numbers(db: Connection, phrase: str | None, where: Where, order: str, limit: int) -> list[int]:
    tables, words = (_WITH_WORDS, [phrase]) if phrase else ("rollouts r", [])
    # The same number, but SQLite knows that the words come in its order, and can stop at the limit.
    order = order.replace("r.id", "w.rowid") if phrase else order
    sql = f"SELECT r.id FROM {tables} WHERE {where} {order} LIMIT {limit}"
    return [number for (number,) in db.execute(sql, [*words, *where.parameters])]
