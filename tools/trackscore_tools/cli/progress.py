"""Progress and complaints on standard error."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from tqdm import tqdm

from trackscore_tools.runs.rollouts import ScoredRecord
from trackscore_tools.terminal import printable

_LOG_EVERY_SECONDS = 30


def warn(message: str) -> None:
    """One line, which does not tear a progress bar."""
    tqdm.write(printable(message), file=sys.stderr)


def with_progress(
    items: Iterable[ScoredRecord], *, show: bool = True, file: str | None = None
) -> Iterator[ScoredRecord]:
    """Names each invalid line and, on a terminal, counts the rollouts. `file` is for one of several."""
    where = f"{file}, " if file else ""
    with tqdm(unit=" rollouts", disable=None if show else True, leave=False) as bar:
        for item in items:
            if item.error:
                warn(f"{where}line {item.record.line}: {item.error}")
            bar.update(len(item.scores))
            yield item


class RequestProgress:
    """A bar on a terminal. Asking a model can take hours, so a log file gets a line now and then."""

    def __init__(self, *, done: int, total: int) -> None:
        if done:
            warn(f"resuming: {done:,} of {total:,} answers are there already")
        self._done, self._total, self._logged = done, total, time.monotonic()
        self._causes: Counter[str] = Counter()
        self._bar = tqdm(initial=done, total=total, unit=" requests", disable=None, leave=False)

    def add(self, line: int, failure: str | None) -> None:
        self._done += 1
        if failure is not None:
            # A wrong flag fails every request in the same words.
            if failure not in self._causes:
                warn(f"line {line}: {failure}")
            self._causes[failure] += 1
            self._bar.set_postfix(failed=self._causes.total(), refresh=False)
        self._bar.update()
        if self._bar.disable and time.monotonic() - self._logged >= _LOG_EVERY_SECONDS:
            self._logged = time.monotonic()
            warn(f"{self._done:,} of {self._total:,} requests done, {self._causes.total():,} failed")

    def close(self) -> None:
        self._bar.close()
