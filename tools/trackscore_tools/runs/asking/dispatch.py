"""Sends the requests that a journal lacks, a few at a time."""

import asyncio
import hashlib
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trackscore import InvalidRowError
from trackscore_tools.runs.asking.endpoint import Endpoint, Failure, Refused, Unavailable
from trackscore_tools.runs.asking.journal import Journal, Request
from trackscore_tools.runs.asking.messages import chat_messages
from trackscore_tools.runs.asking.questions import Question
from trackscore_tools.runs.asking.replies import Answer

# One row may be what brings a server down. After this many, with no answer between them, it is checked.
_ROWS_BEFORE_A_CHECK = 3


@dataclass
class Dispatch:
    questions: Callable[[], Iterable[Question]]
    """Reads them anew at each call."""
    endpoint: Endpoint
    journal: Journal
    folders: Sequence[Path]
    on_result: Callable[[int, str | None], None]
    """Called for each request, with its row's line, and the cause if it failed."""
    _unavailable: set[str] = field(default_factory=set)
    """The rows that failed so since the server last answered."""
    _control: Question | None = None
    """The row that the server last answered."""
    _checking: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run(self, *, samples: int, concurrency: int) -> None:
        """Raises `Failure` when there is no use in going on."""
        # The workers share one iterator, so only the rows in flight are in memory.
        waiting = (
            (question, request)
            for question in self.questions()
            for sample in range(samples)
            if (request := Request(question.digest, sample)) not in self.journal.answered
        )
        workers = [asyncio.create_task(self._work(waiting)) for _ in range(concurrency)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
            await self.endpoint.close()

    async def _work(self, waiting: Iterator[tuple[Question, Request]]) -> None:
        for question, request in waiting:
            try:
                answer = await self._ask(question, request)
            except Refused:
                raise
            except (Failure, InvalidRowError) as failure:
                self.journal.add_failure(request, question.row, str(failure))
                self.on_result(question.line, str(failure))
                if isinstance(failure, Unavailable):
                    self._unavailable.add(question.digest)
                    await self._stop_if_down()
            else:
                self.journal.add_answer(request, question.row, answer, self.endpoint.bodies.unknown)
                self.on_result(question.line, None)

    async def _ask(self, question: Question, request: Request) -> Answer:
        seed = _seed(self.endpoint.bodies.sampling.seed, request)
        answer = await self.endpoint.ask(chat_messages(question.row, self.folders), seed=seed)
        self._control = question
        self._unavailable.clear()
        return answer

    async def _stop_if_down(self) -> None:
        """Neighbouring rows often fail together, as those of one long video do, so another row decides.

        Its answer is not kept. Raises `Unavailable` or `Refused`.
        """
        async with self._checking:
            if len(self._unavailable) < _ROWS_BEFORE_A_CHECK:
                return
            control = self._control or await asyncio.to_thread(self._likeliest_to_be_answered)
            try:
                await self._ask(control, Request(control.digest, 0))
            except Refused:
                raise
            except Unavailable:
                # An answer to another worker meanwhile also shows that the server is there.
                if len(self._unavailable) >= _ROWS_BEFORE_A_CHECK:
                    raise
            except (Failure, InvalidRowError):
                self._unavailable.clear()

    def _likeliest_to_be_answered(self) -> Question:
        """One that an earlier run had answered, else any other. Chance lets a new run try a new one."""
        answered = {request.row for request in self.journal.answered.copy()}
        return min(
            self.questions(),
            key=lambda q: (q.digest in self._unavailable, q.digest not in answered, random.random()),
        )


def _seed(seed: int, request: Request) -> int:
    """Each request's own, in the 31 bits that every server takes."""
    return (
        int.from_bytes(hashlib.sha256(f"{seed} {request.row} {request.sample}".encode()).digest()[:4], "big")
        >> 1
    )
