"""One page of the rollouts that pass the filters, in under a second on a million."""

import json
from dataclasses import dataclass
from itertools import islice
from sqlite3 import Connection, Row

from trackscore_tools.view import filters, queries
from trackscore_tools.view.filters import BadQuery, Query, Where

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
    has_earlier: bool
    has_more: bool
    count: int
    """On all pages."""
    is_capped: bool
    """There are more than `count`."""


def page_of(db: Connection, query: Query) -> ListPage:
    """It starts `from` a rollout, or lies `after` or `before` one, and so stays put while the run grows."""
    search = _Search(db, query)
    cursor = next((name for name in ("from", "after", "before") if query.get(name)), None)
    start = queries.rollout_id(db, *query[cursor].rpartition("/")[::2]) if cursor else None
    if cursor == "before":
        earlier = search.beyond(start, _PAGE + 1, backwards=True)
        start, cursor = (earlier[_PAGE - 1], "from") if len(earlier) > _PAGE else (None, None)
    numbers = search.beyond(start, _PAGE + 1, inclusive=cursor == "from")
    has_earlier = cursor == "after" or bool(cursor and search.beyond(start, 1, backwards=True))
    lines = [queries.rollout(db, number) for number in numbers[:_PAGE]]
    return ListPage(lines, has_earlier, len(numbers) > _PAGE, search.count, search.is_capped)


class _Search:
    def __init__(self, db: Connection, query: Query) -> None:
        sort = query.get("sort") or "-order"
        if (key := _SORTS.get(sort.removeprefix("-"))) is None:
            raise BadQuery(f"sort must be one of {', '.join(_SORTS)}, not {sort!r}")
        self._db, self._descends, self._keys = db, sort.startswith("-"), [*dict.fromkeys([key, "r.id"])]
        if exact := filters.with_exact_id(db, query):
            # Those come first in either direction.
            self._keys.insert(
                0, f"(r.entry {'' if self._descends else 'NOT'} IN ({', '.join(map(str, exact))}))"
            )
        self._where, self._phrase = filters.of_rollouts(db, query), filters.completion_phrase(db, query)
        if self._phrase or query.get("id"):
            found = self._numbers(self._phrase, self._where, "", _MOST_COUNTED + 1)
            self.count, self.is_capped = min(len(found), _MOST_COUNTED), len(found) > _MOST_COUNTED
            if not self.is_capped:
                # These are all, so the search need not be done again.
                self._where = Where().add("r.id IN (SELECT value FROM json_each(?))", json.dumps(found))
                self._phrase = None
        else:
            counting = db.execute(
                f"SELECT count(*) FROM rollouts r WHERE {self._where}", self._where.parameters
            )
            self.count, self.is_capped = counting.fetchone()[0], False

    def beyond(
        self, start: int | None, limit: int, *, backwards: bool = False, inclusive: bool = False
    ) -> list[int]:
        """The rollouts that follow one, or the first."""
        direction, sign = ("ASC", ">") if self._descends == backwards else ("DESC", "<")
        order = "ORDER BY " + ", ".join(f"{key} {direction}" for key in self._keys)
        where, keys, phrase = self._where.copy(), ", ".join(self._keys), self._phrase
        if start is not None:
            values = self._db.execute(f"SELECT {keys} FROM rollouts r WHERE r.id = ?", (start,)).fetchone()
            where.add(f"({keys}) {sign}{'=' * inclusive} ({', '.join('?' * len(values))})", *values)
        # Very many rollouts have the phrase, so the first few in order most likely fill the page.
        # The start of a word cannot be tried so: each try would gather all the rollouts that have it.
        if phrase and not phrase.endswith("*"):
            has_it = "SELECT 1 FROM completion_words(?) WHERE rowid = ?"
            tried = self._numbers(None, where, order, _TRIED_FIRST)
            matches = (number for number in tried if self._db.execute(has_it, (phrase, number)).fetchone())
            if len(numbers := list(islice(matches, limit))) == limit:
                return numbers
        return self._numbers(phrase, where, order, limit)

    def _numbers(self, phrase: str | None, where: Where, order: str, limit: int) -> list[int]:
        tables, words = (_WITH_WORDS, [phrase]) if phrase else ("rollouts r", [])
        # The same number, but SQLite knows that the words come in its order, and can stop at the limit.
        order = order.replace("r.id", "w.rowid") if phrase else order
        sql = f"SELECT r.id FROM {tables} WHERE {where} {order} LIMIT {limit}"
        return [number for (number,) in self._db.execute(sql, [*words, *where.parameters])]
