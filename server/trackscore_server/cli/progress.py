"""Progress and complaints on standard error."""

import sys
from collections.abc import Iterable, Iterator

from tqdm import tqdm

from trackscore_server.runs.rollouts import ScoredRecord
from trackscore_server.terminal import printable


def warn(message: str) -> None:
    """One line, which does not tear a progress bar."""
    tqdm.write(printable(message), file=sys.stderr)


def with_progress(items: Iterable[ScoredRecord], *, show: bool = True) -> Iterator[ScoredRecord]:
    """Names each invalid line and, on a terminal, counts the rollouts."""
    with tqdm(unit=" rollouts", disable=None if show else True, leave=False) as bar:
        for item in items:
            if item.error:
                warn(f"line {item.record.line}: {item.error}")
            bar.update(len(item.scores))
            yield item
