"""The asyncio client. It shares the blocking client's transport, so it is tied to no event loop."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable
from contextlib import suppress
from itertools import count

from trackscore._base_client import BaseClient, Pair, Self
from trackscore._rows import Completion, Row
from trackscore._score import Score
from trackscore._transport.groups import PendingGroup


class AsyncClient(BaseClient):
    """`Client` for asyncio. Concurrent calls share streams."""

    async def score(
        self, row: Row, completions: Iterable[Completion], *, details: bool = False, step: int | None = None
    ) -> list[Score]:
        """One score for each completion. `details` adds a tracking row's per-frame results.

        `step` is the trainer's, for the recording.
        """
        return await self._await_scores(self._submit(row, completions, details, step))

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
        loop, over = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            # The loop may have been closed meanwhile.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(over.set)

        pending.on_over = wake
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
