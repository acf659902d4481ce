"""Waits for a run to appear, follows it as it grows, and keeps the viewer's index of it up to date."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from trackscore import TrackscoreError
from trackscore_tools.files.recording import is_recording
from trackscore_tools.files.records import Rewritten
from trackscore_tools.pictures import PictureFinder
from trackscore_tools.view.cache import kept_folder
from trackscore_tools.view.index import Index, is_damage
from trackscore_tools.view.sources import RecordingSource, RolloutSource

_LOOK_EVERY_SECONDS, _RETRY_SECONDS = 0.5, 3.0
# The first groups are shown soon. After that, fewer commits make the indexing quicker.
_FIRST_COMMIT_SECONDS, _COMMIT_EVERY_SECONDS = 0.3, 4.0


class Follower:
    """A recording's index is kept for the next start. A file's is not: its scores depend on a server."""

    def __init__(
        self,
        name: str,
        path: str,
        open_file: Callable[[], RolloutSource],
        finder: PictureFinder,
        scratch: Path,
    ) -> None:
        """`scratch` is a private folder. Raises `OSError` if the path holds something other than a run."""
        self.name, self.path, self.finder = name, path, finder
        self._open_file, self._scratch, self._stack = open_file, scratch, ExitStack()
        self.restarts = 0
        self.is_behind = self.is_waiting = False
        self.error: str | None = None
        """Why nothing new is being read."""
        self.index = self._open()

    def run(self, stop: threading.Event) -> None:
        """Until it is stopped, or the index's disk fails."""
        must_reopen = False
        while not stop.is_set():
            try:
                if must_reopen or self.index.is_stale or (self.is_waiting and os.path.exists(self.path)):
                    self._reopen()
                if self.index.source:
                    self._catch_up(self.index.source, stop)
                must_reopen, self.error, pause = False, None, _LOOK_EVERY_SECONDS
            except Rewritten:
                self.index.is_stale, pause = True, 0
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
                self.index.is_stale, pause = True, 0
            except (OSError, TrackscoreError) as error:
                # The source may have read further than was indexed.
                must_reopen, self.error, pause = True, str(error), _RETRY_SECONDS
            stop.wait(pause)

    def close(self) -> None:
        self.index.close()
        self._stack.close()

    def _catch_up(self, source: RolloutSource, stop: threading.Event) -> None:
        commit_at = 0.0
        for entry in source.new_entries():
            commit_at = commit_at or time.monotonic() + _FIRST_COMMIT_SECONDS
            self.index.add(entry)
            if stop.is_set() or self.index.is_stale:
                return
            if time.monotonic() > commit_at:
                self._commit()
                self.is_behind, commit_at = True, time.monotonic() + _COMMIT_EVERY_SECONDS
        self._commit()
        self.is_behind = False

    def _commit(self) -> None:
        self.index.commit()
        self.finder.note(self.index.new_folders())

    def _reopen(self) -> None:
        self.index.close()
        self.index = self._open()
        self.restarts += 1

    def _open(self) -> Index:
        if not os.path.exists(self.path):
            index = Index.new(self._scratch, None)
        elif not is_recording(self.path):
            index = Index.new(self._scratch, self._open_file())
        else:
            index = self._open_recording()
        self.is_waiting, self.is_behind = not index.source, bool(index.source)
        return index

    def _open_recording(self) -> Index:
        source = RecordingSource(self.path)
        # Somebody may have emptied the cache since the start.
        if not (self._kept and self._kept.is_dir()):
            return Index.new(self._scratch, source)
        if index := Index.kept(self._kept):
            with suppress(Rewritten):
                assert isinstance(index.source, RecordingSource)
                index.source.check()
                # It reads the whole index, which the page need not wait for.
                threading.Thread(target=index.verify, name="verify", daemon=True).start()
                return index
            index.is_stale = True
            index.close()
        return Index.new(self._kept, source, keep=True)

    @cached_property
    def _kept(self) -> Path | None:
        return self._stack.enter_context(kept_folder(self.path))
