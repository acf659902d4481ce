"""Follows a recording or a file as it grows, and keeps the viewer's index up to date."""

import errno
import itertools
import os
import pickle
import time
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from trackscore import Client, TrackscoreError
from trackscore._rows import Encoder
from trackscore_tools.files.recording import Recording
from trackscore_tools.files.records import GrowingFile, Rewritten
from trackscore_tools.pictures import PictureFinder
from trackscore_tools.runs.recorded import as_recorded
from trackscore_tools.runs.rollouts import ScoredRecord, score_records, settled
from trackscore_tools.view.index import Arrival, Index

_LOOK_EVERY_SECONDS, _COMMIT_EVERY_SECONDS, _RETRY_SECONDS = 0.5, 1.0, 3.0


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


class Follower:
    """Keeps the index up to date with its source."""

    def __init__(self, source: RolloutSource, finder: PictureFinder, folder: Path) -> None:
        """`folder` is for the index."""
        self.source, self.finder = source, finder
        self._paths = (folder / f"{number}.sqlite" for number in itertools.count())
        self.index = Index(next(self._paths))
        self.restarts = 0
        self.is_behind = True
        self.error: str | None = None
        """Why nothing new is being read."""

    def run(self) -> None:
        """Until it is interrupted, or the index's disk fails."""
        must_restart = False
        while True:
            try:
                if must_restart:
                    self._restart()
                self._catch_up()
                must_restart, self.error, pause = False, None, _LOOK_EVERY_SECONDS
            except Rewritten:
                must_restart, pause = True, 0
            except (OSError, TrackscoreError) as error:
                # The source may have read further than was indexed.
                must_restart, self.error, pause = True, str(error), _RETRY_SECONDS
            time.sleep(pause)

    def _catch_up(self) -> None:
        committed_at = time.monotonic()
        try:
            for entry in self.source.new_entries():
                self.index.add(entry)
                self.finder.note(entry.item.record.fields)
                if time.monotonic() - committed_at > _COMMIT_EVERY_SECONDS:
                    self.index.commit()
                    self.is_behind, committed_at = True, time.monotonic()
        finally:
            self.index.commit()
        self.is_behind = False

    def _restart(self) -> None:
        old, self.index, self.is_behind = self.index, Index(next(self._paths)), True
        self.restarts += 1
        old.remove()
        self.source.restart()
