"""Sends the requests that a journal lacks, a few at a time."""

import asyncio
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from trackscore import InvalidRowError
from trackscore_server.runs.asking.endpoint import Endpoint, Failure, Refused, Sampling, Unavailable
from trackscore_server.runs.asking.journal import Journal, Request
from trackscore_server.runs.asking.messages import chat_messages
from trackscore_server.runs.asking.questions import Question

# One row may be what brings a server down. This many, with no answer between them, mean that it is down.
_ROWS_BEFORE_GIVING_UP = 3


@dataclass
class Dispatch:
    endpoint: Endpoint
    journal: Journal
    sampling: Sampling
    folders: Sequence[Path]
    on_result: Callable[[int, str | None], None]
    """Called for each request, with its row's line, and the cause if it failed."""
    _unavailable: set[str] = field(default_factory=set)

    async def run(self, questions: Iterable[Question], *, samples: int, concurrency: int) -> None:
        """Raises `Failure` when there is no use in going on."""
        # The workers share one iterator, so only the rows in flight are in memory.
        waiting = (
            (question, request)
            for question in questions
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
            sampling = replace(self.sampling, seed=_seed(self.sampling.seed, request))
            try:
                answer = await self.endpoint.ask(chat_messages(question.row, self.folders), sampling)
            except Refused:
                raise
            except (Failure, InvalidRowError) as failure:
                self.journal.add_failure(request, question.row, str(failure))
                self.on_result(question.line, str(failure))
                if isinstance(failure, Unavailable):
                    self._unavailable.add(question.digest)
                    if len(self._unavailable) >= _ROWS_BEFORE_GIVING_UP:
                        raise
            else:
                self.journal.add_answer(request, question.row, answer)
                self.on_result(question.line, None)
                self._unavailable.clear()


def _seed(seed: int, request: Request) -> int:
    """Each request's own, in the 31 bits that every server takes."""
    return (
        int.from_bytes(hashlib.sha256(f"{seed} {request.row} {request.sample}".encode()).digest()[:4], "big")
        >> 1
    )
