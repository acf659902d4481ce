"""The blocking client and the asyncio one. Both use the threaded transport, which needs no event loop."""

import asyncio
import contextvars
import os
import queue
import threading
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterable, Iterator
from itertools import count

from trackscore._base_client import BaseClient, Pair, Self
from trackscore._errors import TrackscoreError
from trackscore._rows import Completion, Row
from trackscore._rows.completions import as_completions
from trackscore._score import Score
from trackscore._transport.groups import PendingGroup


class Client(BaseClient):
    """Scores completions on a trackscore server. It may be shared by threads, forked and pickled.

    >>> row = {"objects": [{"id": 1, "targets": [{"frame": 1, "bbox": [0, 0, 100, 100]}]}]}
    >>> answer = '<answer>{"tracks": [{"box": 1, "frame": 1, "bbox": [0, 0, 100, 50]}]}</answer>'
    >>> with Client.local() as client:
    ...     [score.reward for score in client.score(row, [answer, "no idea"])]
    [0.5, 0.0]
    """

    def score(
        self, row: Row, completions: Iterable[Completion], *, details: bool = False, step: int | None = None
    ) -> list[Score]:
        """One score for each completion. `details` adds a tracking row's per-frame results.

        `step` is the trainer's, for the recording.
        """
        completions = as_completions(completions)
        return self._drawable(row, completions, self._scores(self._submit(row, completions, details, step)))

    def score_groups(
        self, pairs: Iterable[Pair], *, details: bool = False, step: int | None = None
    ) -> Generator[list[Score], None, None]:
        """The scores of each `(row, completions)` pair: lazily, in order, with many groups in flight.

        `pairs` is read on another thread, so results flow while it waits for its next item.
        If it raises, so does this, after the scores of the pairs before.
        """
        submitted: queue.SimpleQueue[PendingGroup | BaseException | None] = queue.SimpleQueue()
        # Not a semaphore, whose lock Ctrl-C could leave held.
        freed: queue.SimpleQueue[int] = queue.SimpleQueue()
        stopped, pid = False, os.getpid()

        def feed(items: Iterator[Pair]) -> None:
            places = 0
            try:
                for row, completions in items:
                    if stopped:
                        break
                    pending = self._submit(row, completions, details, step)
                    submitted.put(pending)
                    places += self._places(pending)
                    while places >= self._max_pending_groups and not stopped:
                        places -= freed.get()
                    if stopped:
                        pending.withdraw()
                        break
                submitted.put(None)
            except BaseException as error:
                submitted.put(error)

        context = contextvars.copy_context()
        threading.Thread(
            target=context.run, args=(feed, iter(pairs)), name="trackscore-feed", daemon=True
        ).start()
        try:
            for index in count():
                if os.getpid() != pid:
                    raise TrackscoreError(
                        "this iterator belongs to the parent process; call score_groups again"
                    )
                item = submitted.get()
                if item is None:
                    return
                if isinstance(item, BaseException):
                    raise item
                scores = self._scores(item, index)
                freed.put(self._places(item))
                yield scores
        finally:
            stopped = True
            freed.put(0)
            while not submitted.empty():
                if isinstance(item := submitted.get(), PendingGroup):
                    item.withdraw()

    def close(self) -> None:
        """Ends the connections, and the private server if there is one. A recording is then complete."""
        self._close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(BaseClient):
    """`Client` for asyncio. Concurrent calls share streams."""

    async def score(
        self, row: Row, completions: Iterable[Completion], *, details: bool = False, step: int | None = None
    ) -> list[Score]:
        """One score for each completion. `details` adds a tracking row's per-frame results.

        `step` is the trainer's, for the recording.
        """
        completions = as_completions(completions)
        scores = await self._await_scores(self._submit(row, completions, details, step))
        return self._drawable(row, completions, scores)

    async def score_groups(
        self, pairs: Iterable[Pair] | AsyncIterable[Pair], *, details: bool = False, step: int | None = None
    ) -> AsyncGenerator[list[Score], None]:
        """The scores of each `(row, completions)` pair: lazily, in order, with many groups in flight.

        If `pairs` raises, so does this, after the scores of the pairs before.
        """
        submitted: asyncio.Queue[PendingGroup | None] = asyncio.Queue()
        room = asyncio.Semaphore(self._max_pending_groups)

        async def feed() -> None:
            try:
                async for row, completions in pairs if isinstance(pairs, AsyncIterable) else _in_turns(pairs):
                    pending = self._submit(row, completions, details, step)
                    submitted.put_nowait(pending)
                    for _ in range(self._places(pending)):
                        await room.acquire()
            finally:
                submitted.put_nowait(None)

        feeder = asyncio.ensure_future(feed())
        try:
            for index in count():
                pending = await submitted.get()
                if pending is None:
                    await feeder
                    return
                scores = await self._await_scores(pending, index)
                for _ in range(self._places(pending)):
                    room.release()
                yield scores
        finally:
            feeder.cancel()
            while not submitted.empty():
                if pending := submitted.get_nowait():
                    pending.withdraw()

    async def close(self) -> None:
        """Ends the connections, and the private server if there is one. A recording is then complete."""
        await asyncio.to_thread(self._close)

    async def __aenter__(self: Self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _await_scores(self, pending: PendingGroup, index: int | None = None) -> list[Score]:
        over = asyncio.Event()
        pending.when_over(asyncio.get_running_loop(), over.set)
        try:
            if not pending.is_over:
                await over.wait()
        finally:
            pending.withdraw()
        return self._scores(pending, index)


async def _in_turns(pairs: Iterable[Pair]) -> AsyncIterator[Pair]:
    """Lets other tasks run between items."""
    for pair in pairs:
        yield pair
        await asyncio.sleep(0)
