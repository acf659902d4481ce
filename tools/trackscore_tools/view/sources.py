"""Where the viewer's rollouts come from: a recording or a file, either of which may be growing."""

import errno
import hashlib
import os
import pickle
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Protocol

from trackscore import Client
from trackscore._protocol.security import FilePath
from trackscore._rows import Encoder
from trackscore_tools.files.recording import Damaged, Recording
from trackscore_tools.files.records import GrowingFile, Rewritten
from trackscore_tools.runs.history import History, Resume, recorded_step
from trackscore_tools.runs.recorded import as_recorded
from trackscore_tools.runs.rollouts import ScoredRecord, score_records, settled

_BLOCK = 256


class Arrival(NamedTuple):
    """An *entry*: a line of a file, or a message of a recording."""

    number: int
    """Its place in the file, or in the order of time, from 1."""
    address: str
    """Its name in the viewer's addresses, which is the same whenever the viewer is started."""
    item: ScoredRecord
    """It has been through `settled`."""
    token: bytes
    """What its source's `load` needs to give `item` again."""


class RolloutSource(Protocol):
    def new_entries(self) -> Iterator[Arrival]:
        """Raises `Rewritten`, `OSError` or `TrackscoreError`, after which the source is of no more use."""

    def load(self, token: bytes) -> ScoredRecord: ...

    def resumes(self) -> list[Resume]:
        """As far as the entries so far show."""


class RecordingSource:
    """With the scores that the trainer got. Nothing is copied: an entry is read again when it is shown.

    It may be pickled between two entries, and then goes on from there.
    """

    def __init__(self, folder: FilePath) -> None:
        self._recording, self._history = Recording(os.path.realpath(folder)), History()
        self._count = 0
        self._waiting: deque[tuple[int, str, int]] = deque()
        """The number, file and offset of each group that is still to be read, the next one last."""
        self._unreadable_rows: set[str] = set()

    def check(self) -> None:
        """Raises `Rewritten` if the entries so far would be different today."""
        self._look()
        for row_id in self._unreadable_rows:
            with suppress(Damaged):
                self._recording.row(row_id)
                raise Rewritten

    def new_entries(self) -> Iterator[Arrival]:
        """In blocks, of which the newest comes first."""
        while self._look():
            for _ in range(min(_BLOCK, len(self._waiting))):
                number, file, offset = self._waiting.pop()
                self._history.add(stored := self._recording.group_at(file, offset))
                item = as_recorded(self._recording, stored, number)
                if not item.record.text:
                    self._unreadable_rows.add(stored.group.row)
                address = f"{zlib.crc32(os.fsencode(file)):08x}-{offset}"
                yield Arrival(number, address, item, pickle.dumps((file, offset, number)))

    def load(self, token: bytes) -> ScoredRecord:
        file, offset, number = pickle.loads(token)
        return as_recorded(self._recording, self._recording.group_at(file, offset), number)

    def resumes(self) -> list[Resume]:
        return self._history.resumes()

    def _look(self) -> bool:
        """Whether any group is waiting."""
        places = self._recording.new_places()
        new = [(number, place.file, place.offset) for number, place in enumerate(places, self._count + 1)]
        self._count += len(new)
        newest = self._recording.group_at(*new[-1][1:]) if new else None
        if newest and newest.group.partial and recorded_step(newest) is None:
            # Such parts are joined by their times, which takes them in order.
            self._waiting.extendleft(new)
        else:
            for start in range(0, len(new), _BLOCK):
                self._waiting.extend(reversed(new[start : start + _BLOCK]))
        return bool(self._waiting)


class FileSource:
    """Scores the file. Neither Parquet nor gzip can be read from the middle, so the index keeps a copy."""

    def __init__(self, path: str, connect: Callable[[], Client], encoder: Encoder) -> None:
        if not os.path.isfile(path):
            why = "view needs a file or a recording's folder, and cannot read a pipe"
            raise OSError(errno.EINVAL, why, path)
        self._file, self._client, self._encoder = GrowingFile(path), connect(), encoder
        self._count, self._copies = 0, Counter[str]()

    def new_entries(self) -> Iterator[Arrival]:
        for item in score_records(self._client, self._file.new_records(), self._encoder):
            # An address goes by the line's contents, since a writer such as `eval` puts lines between others.
            digest = hashlib.sha256(ascii(item.record.fields or item.record.text).encode()).hexdigest()[:16]
            self._count += 1
            self._copies[digest] += 1
            item = settled(item, self._encoder, self._client.server_defaults)
            # The text repeats the fields.
            item.record = replace(item.record, text="")
            yield Arrival(self._count, f"{digest}-{self._copies[digest]}", item, pickle.dumps(item))

    def load(self, token: bytes) -> ScoredRecord:
        # The index is in a folder that only this user can open.
        item: ScoredRecord = pickle.loads(token)
        return item

    def resumes(self) -> list[Resume]:
        return []
