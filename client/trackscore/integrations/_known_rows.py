"""Remembers the rows that were read lately, for trainers that hand one over again with each rollout.

A row is found by all of its contents, so forgetting one costs time and can never change a reward.
"""

import os
import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from trackscore._rows import Encoder, InvalidRowError, Sample
from trackscore._rows.samples import ReadColumns
from trackscore._rows.values import Fields
from trackscore.v1.scoring_pb2 import Group

Value = TypeVar("Value")

_LONG = 1024
# Enough for the rows that a large step has open at once. Parsed, they take up to ten times these bytes.
_MOST_ROWS, _MOST_BYTES = 1024, 32 << 20


class _LongText:
    """Hashes about 64 characters of a text and compares all of it, which is far quicker than hashing all."""

    __slots__ = ("_hash", "text")

    def __init__(self, text: str | bytes) -> None:
        self.text, self._hash = text, hash(text[:: len(text) // 64])

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is _LongText and self.text == other.text


def text_identity(text: str | bytes) -> Hashable:
    return text if len(text) < _LONG else _LongText(text)


def identity(value: Any, depth: int = 2) -> Hashable:
    """A key that only equal values share. Unlike ==, it copes with arrays and tells 1 from True."""
    if type(value) is str:
        return text_identity(value)
    if value is None:
        return None
    # A row's long text is a column, or one level below, and pickling would copy it.
    if type(value) is dict and depth:
        return tuple([(name, identity(item, depth - 1)) for name, item in value.items()])
    try:
        return text_identity(pickle.dumps(value))
    except (pickle.PicklingError, TypeError, AttributeError):
        return _Unique()


class _Unique:
    """The identity of a value that cannot be compared."""


def _size_bytes(key: Hashable) -> float:
    if isinstance(key, tuple):
        return sum(map(_size_bytes, key))
    if isinstance(key, _Unique):
        return float("inf")
    return len(key.text) if isinstance(key, _LongText) else len(key) if isinstance(key, str | bytes) else 0


class Recent(Generic[Value]):
    """Values by `identity`, of which the one that has gone unused longest makes room. Thread-safe.

    Make one at the top of a module: it lives as long as the process.
    """

    def __init__(self) -> None:
        self.clear()
        # Another thread may hold the lock at the moment of a fork.
        os.register_at_fork(after_in_child=self.clear)

    def clear(self) -> None:
        self._lock = threading.Lock()
        self._items: OrderedDict[Hashable, tuple[Hashable, Value]] = OrderedDict()
        self._bytes = 0.0

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            if found := self._items.get(key):
                # By the key that is stored, which needs no second comparison of its text.
                self._items.move_to_end(found[0])
                return found[1]
        value, size = make(), _size_bytes(key)
        with self._lock:
            if size <= _MOST_BYTES and key not in self._items:
                self._items[key] = key, value
                self._bytes += size
                while len(self._items) > _MOST_ROWS or self._bytes > _MOST_BYTES:
                    self._bytes -= _size_bytes(self._items.popitem(last=False)[0])
        return value


_rows: Recent[tuple[Sample, dict[bool, Group]]] = Recent()


def known_row(encoder: Encoder, columns: Fields, key: Hashable) -> Fields:
    """The columns, in a form that `encoder` reads and converts only once. `key` is their `identity`."""

    def read() -> tuple[Sample, dict[bool, Group]]:
        # From a copy, since the trainer may change its own once it has the reward.
        return encoder.read({name: _copy(value) for name, value in columns.items()}), {}

    try:
        return ReadColumns(columns, *_rows.get((encoder, key), read))
    except InvalidRowError:
        # The client will find the same fault, and let the server count it.
        return columns


def _copy(value: Any) -> Any:
    try:
        return value if type(value) is str else pickle.loads(pickle.dumps(value))
    except (pickle.PickleError, TypeError, AttributeError):
        return value
