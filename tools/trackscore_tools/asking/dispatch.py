"""Asks for the answers that the output lacks, a few at a time, and stops if the server is down."""

import asyncio
import hashlib
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trackscore import InvalidRowError
from trackscore_server.verifiers.judge.replies import ModelAnswer
from trackscore_tools.asking.endpoint import (
    Endpoint,
    EndpointRefused,
    EndpointUnavailable,
    RequestFailed,
)
from trackscore_tools.asking.output import AnswerFile, AnswerId
from trackscore_tools.asking.prompts import EvalRow, chat_messages

# A server may choke on one row and be well otherwise. It is checked only after this many fail in succession.
_ROWS_BEFORE_A_CHECK = 3


@dataclass
class RequestSender:
    read_rows: Callable[[], Iterable[EvalRow]]
    endpoint: Endpoint
    output: AnswerFile
    folders: Sequence[Path]
    """Where relative paths of pictures start."""
    on_result: Callable[[int, str | None], None]
    """Called for each request, with its row's line, and the cause if it failed."""
    _unavailable: set[str] = field(default_factory=set)
    """The rows for which the server was unavailable, since it last answered."""
    _last_answered: EvalRow | None = None
    _checking: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run(self, *, samples: int, concurrency: int) -> None:
        """Raises `RequestFailed` when there is no use in going on."""
        # The workers share one iterator, so only the rows in flight are in memory.
        waiting = (
            (row, answer_id)
            for row in self.read_rows()
            for sample in range(samples)
            if (answer_id := AnswerId(row.digest, sample)) not in self.output.answered
        )
        workers = [asyncio.create_task(self._ask_each(waiting)) for _ in range(concurrency)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
            await self.endpoint.close()

    async def _ask_each(self, waiting: Iterator[tuple[EvalRow, AnswerId]]) -> None:
        for row, answer_id in waiting:
            try:
                answer = await self._ask(row, answer_id.sample)
            except EndpointRefused:
                raise
            except (RequestFailed, InvalidRowError) as failure:
                self.output.add_failure(answer_id, row.fields, str(failure))
                self.on_result(row.line, str(failure))
                if isinstance(failure, EndpointUnavailable):
                    self._unavailable.add(row.digest)
                    await self._stop_if_down()
            else:
                self.output.add_answer(answer_id, row.fields, answer, self.endpoint.unknown_fields)
                self.on_result(row.line, None)

    async def _ask(self, row: EvalRow, sample: int) -> ModelAnswer:
        # Each request has a seed of its own, in the 31 bits that every server takes.
        digest = hashlib.sha256(f"{self.endpoint.params.seed} {row.digest} {sample}".encode()).digest()
        seed = int.from_bytes(digest[:4], "big") >> 1
        answer = await self.endpoint.ask(chat_messages(row.fields, self.folders), seed=seed)
        self._last_answered = row
        self._unavailable.clear()
        return answer

    async def _stop_if_down(self) -> None:
        """Neighbouring rows often fail together, as those of one long video do, so another row is tried.

        Its answer is not kept. Raises `EndpointUnavailable` or `EndpointRefused`.
        """
        async with self._checking:
            if len(self._unavailable) < _ROWS_BEFORE_A_CHECK:
                return
            row = self._last_answered or await asyncio.to_thread(self._likeliest_to_be_answered)
            try:
                await self._ask(row, 0)
            except EndpointRefused:
                raise
            except EndpointUnavailable:
                # An answer to another worker meanwhile also shows that the server is there.
                if len(self._unavailable) >= _ROWS_BEFORE_A_CHECK:
                    raise
            except (RequestFailed, InvalidRowError):
                self._unavailable.clear()

    def _likeliest_to_be_answered(self) -> EvalRow:
        """One that an earlier run got an answer to, else a random one, so that the next run tries another."""
        answered = {answer_id.row for answer_id in self.output.answered.copy()}
        return min(
            self.read_rows(),
            key=lambda row: (row.digest in self._unavailable, row.digest not in answered, random.random()),
        )
