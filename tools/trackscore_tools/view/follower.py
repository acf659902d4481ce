"""Keeps the index up to date with its source."""

import itertools
import time
from pathlib import Path

from trackscore import TrackscoreError
from trackscore_tools.files.records import Rewritten
from trackscore_tools.pictures import PictureFinder
from trackscore_tools.view.index import Index
from trackscore_tools.view.sources import RolloutSource

_LOOK_EVERY_SECONDS, _COMMIT_EVERY_SECONDS, _RETRY_SECONDS = 0.5, 1.0, 3.0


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
