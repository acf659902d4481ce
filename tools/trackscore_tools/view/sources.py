"""Where the viewer's rollouts come from. Each source gives what is new since it was last asked."""

import errno
import os
import pickle
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Protocol

from trackscore import Client
from trackscore._rows import Encoder
from trackscore_tools.files.recording import Recording
from trackscore_tools.files.records import GrowingFile
from trackscore_tools.runs.recorded import as_recorded
from trackscore_tools.runs.rollouts import ScoredRecord, score_records, settled


class Arrival(NamedTuple):
    """A line of a file, or a message of a recording."""

    address: str
    """Its name in the viewer's addresses, which is the same whenever the viewer is started."""
    item: ScoredRecord
    """It has been through `settled`."""
    token: bytes
    """What `RolloutSource.load` needs to give `item` again."""


class RolloutSource(Protocol):
    def new_entries(self) -> Iterator[Arrival]:
        """Raises `Rewritten`, `OSError` or `TrackscoreError`, and must then be restarted."""

    def load(self, token: bytes) -> ScoredRecord: ...

    def restart(self) -> None: ...


class RecordingSource:
    """With the scores that the trainer got. Nothing is copied: an entry is read again when it is shown."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.restart()

    def restart(self) -> None:
        self._recording, self._count = Recording(self._folder), 0

    def new_entries(self) -> Iterator[Arrival]:
        for stored in self._recording.new_groups():
            self._count += 1
            address = f"{zlib.crc32(os.fsencode(stored.file)):08x}-{stored.offset}"
            token = pickle.dumps((stored.file, stored.offset, self._count))
            yield Arrival(address, as_recorded(self._recording, stored, self._count), token)

    def load(self, token: bytes) -> ScoredRecord:
        file, offset, number = pickle.loads(token)
        return as_recorded(self._recording, self._recording.group_at(file, offset), number)


class FileSource:
    """Scores the file. Neither Parquet nor gzip can be read from the middle, so the index keeps a copy."""

    def __init__(self, path: str, client: Client, encoder: Encoder) -> None:
        if path == "-" or not os.path.isfile(path):
            raise OSError(
                errno.EINVAL, "view needs a file or a recording's folder, and cannot read a pipe", path
            )
        self._path, self._client, self._encoder = path, client, encoder
        self.restart()

    def restart(self) -> None:
        self._file, self._count = GrowingFile(self._path), 0

    def new_entries(self) -> Iterator[Arrival]:
        for item in score_records(self._client, self._file.new_records(), self._encoder):
            self._count += 1
            item = settled(item, self._encoder, self._client.server_defaults)
            # The text repeats the fields.
            item.record = replace(item.record, text="")
            yield Arrival(str(self._count), item, pickle.dumps(item))

    def load(self, token: bytes) -> ScoredRecord:
        # Only this process has written to the index, which is in a private folder.
        item: ScoredRecord = pickle.loads(token)
        return item
