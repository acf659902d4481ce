"""What a reply to the page is made from: the filters in its address, and each run as it is at one moment."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from sqlite3 import Connection, Row

from trackscore_server.verifiers.rows import Json, ShownPicture
from trackscore_tools.files.chats import Picture
from trackscore_tools.pictures import Thumbnail, named_pictures
from trackscore_tools.report.cards import Cards
from trackscore_tools.view import queries
from trackscore_tools.view.filters import BadQuery, Query
from trackscore_tools.view.following import Follower
from trackscore_tools.view.queries import NotFound

# Decoding takes much memory, so browsers' requests take turns at it.
_DECODING = threading.Semaphore(2)


class Run:
    def __init__(self, number: int, follower: Follower, stack: ExitStack) -> None:
        self.number, self.follower, self.index, self._stack = number, follower, follower.index, stack
        self.load = lru_cache(1)(self.index.load)
        self._cards = lru_cache(1)(lambda entry, whole: Cards(self.load(entry), whole=whole))

    @cached_property
    def db(self) -> Connection:
        return self._stack.enter_context(self.index.reading())

    def card(self, line: Row, *, whole: bool = False) -> Json:
        """Of one of `queries`' rollouts."""
        card = self._cards(line["entry"], whole).rollout(line["place"])
        return {**card, "address": address_of(line), "run": self.number}

    def row(self, line: Row, *, whole: bool = False) -> Json:
        """The row that goes with that card."""
        record = self.load(line["entry"]).record

        def show(place: int, picture: Picture) -> ShownPicture | None:
            size = self.follower.finder.sides(picture, record)
            return size and ShownPicture(f"picture/{line['address']}/{place}?run={self.number}", *size)

        return self._cards(line["entry"], whole).row(show)

    def picture(self, address: str, place: str) -> Thumbnail:
        """By its place in a row, and never by a path, so only what a row names can be asked for."""
        record = self.load(queries.entry(self.db, address)["id"]).record
        pictures = {str(index): picture for index, picture in enumerate(named_pictures(record.fields))}
        with _DECODING:
            if place in pictures and (made := self.follower.finder.thumbnail(pictures[place], record)):
                return made
        raise NotFound


@dataclass(frozen=True)
class Request:
    runs: list[Run]
    query: Query

    @property
    def run(self) -> Run:
        """The one that the address names, or else the first."""
        by_number = {str(run.number): run for run in self.runs}
        if (number := self.query.get("run", "0")) not in by_number:
            raise BadQuery(f"run must be one of {', '.join(by_number)}, not {number!r}")
        return by_number[number]


@contextmanager
def reading(followers: Sequence[Follower], query: Query) -> Iterator[Request]:
    with ExitStack() as stack:
        yield Request([Run(number, follower, stack) for number, follower in enumerate(followers)], query)


def address_of(line: Row) -> str:
    return f"{line['address']}/{line['place']}"
