"""Puts questions to the judge: a bounded number at a time, each only once, and each within one deadline.

A server has one `Judge`, in its supervisor, which all its workers share. Its work runs on an event loop of
its own, so a question that waits holds no thread.
"""

import asyncio
import hashlib
import logging
import math
import threading
from collections import OrderedDict, deque
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar

from trackscore._protocol.wire import backoff_seconds
from trackscore._rows.reasoning import answer_text
from trackscore_server.verifiers.base import JudgeFailed, JudgeUnavailable
from trackscore_server.verifiers.judge.endpoint import CallError, Endpoint, Refused, Rejected, TryAgain
from trackscore_server.verifiers.judge.questions import JudgeQuestion, Ruling
from trackscore_server.verifiers.rows import shorten
from trackscore_server.verifiers.settings import JudgeSettings

log = logging.getLogger(__name__)

T = TypeVar("T")
_MOST_REMEMBERED = 32_768
_REPLY_CHARACTERS = 1000
_LONGEST_PAUSE_SECONDS = 5.0


@dataclass
class JudgeCounts:
    """Totals since the start, for the metrics."""

    calls: int = 0
    retries: int = 0
    failures: int = 0
    seconds: float = 0.0


@dataclass(eq=False)
class _Case:
    """A question that has no ruling yet."""

    question: JudgeQuestion
    key: bytes = b""
    outcome: "asyncio.Future[Ruling | Exception]" = field(default_factory=asyncio.Future)
    askers: int = 0
    task: "asyncio.Task[None] | None" = None
    last_fault: str = "it did not reply"


class Judge:
    """`ask`, `run` and `close` may be called from any thread. All else runs on the loop."""

    def __init__(self, settings: JudgeSettings, key: str) -> None:
        self._settings, self.counts = settings, JudgeCounts()
        self._remembered: OrderedDict[bytes, Ruling] = OrderedDict()
        self._open: dict[bytes, _Case] = {}
        self._queue: deque[_Case] = deque()
        self._running: set[asyncio.Task[None]] = set()
        self._under_way: set[Future[Any]] = set()
        self._probe: asyncio.Task[None] | None = None
        self._answered_at = -math.inf
        """When it last gave a reply that could be read."""
        self._failing_since = math.inf
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="judge", daemon=True)
        self._thread.start()

        async def connect() -> Endpoint:
            return Endpoint(settings, key)

        self._endpoint = self.run(connect()).result()

    def ask(self, questions: Sequence[JudgeQuestion]) -> Future[list[Ruling]]:
        """It may end in `JudgeFailed` or `JudgeUnavailable`. Cancelling it withdraws the questions."""
        return self.run(self.rulings(questions))

    def run(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        # The loop keeps only weak references to its tasks, and this future has a strong one.
        self._under_way.add(future := asyncio.run_coroutine_threadsafe(work, self._loop))
        future.add_done_callback(self._under_way.discard)
        return future

    def close(self) -> None:
        async def stop() -> None:
            self._queue.clear()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            await self._endpoint.close()

        if not self._loop.is_closed():
            self.run(stop()).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def rulings(self, questions: Sequence[JudgeQuestion]) -> list[Ruling]:
        """`ask`, for a caller on the loop."""
        cases = [self._case_for(question) for question in questions]
        self._start_more()
        try:
            rulings = []
            for case in cases:
                # Shielded, since other groups may wait for the same ruling.
                if isinstance(outcome := await asyncio.shield(case.outcome), Exception):
                    raise type(outcome)(*outcome.args)
                rulings.append(outcome)
            return rulings
        finally:
            for case in cases:
                case.askers -= 1
                if not case.askers:
                    self._end(case, JudgeFailed("the question was withdrawn"))

    def _case_for(self, question: JudgeQuestion) -> _Case:
        key = hashlib.sha256(question.prompt().encode()).digest()
        if (case := self._open.get(key)) is None:
            case = _Case(question, key)
            if key in self._remembered:
                self._remembered.move_to_end(key)
                case.outcome.set_result(self._remembered[key])
            else:
                self._open[key] = case
                self._queue.append(case)
        case.askers += 1
        return case

    def _start_more(self, ended: "asyncio.Task[None] | None" = None) -> None:
        self._running -= {ended}
        while self._queue and len(self._running) < self._settings.concurrency:
            if not (case := self._queue.popleft()).outcome.done():
                case.task = self._loop.create_task(self._try_until_deadline(case))
                self._running.add(case.task)
                case.task.add_done_callback(self._start_more)

    def _end(self, case: _Case, outcome: Ruling | Exception) -> None:
        if case.outcome.done():
            return
        case.outcome.set_result(outcome)
        del self._open[case.key]
        if case.task:
            case.task.cancel()
        if isinstance(outcome, Ruling) and outcome.choice is not None:
            self._remembered[case.key] = outcome
            if len(self._remembered) > _MOST_REMEMBERED:
                self._remembered.popitem(last=False)

    async def _try_until_deadline(self, case: _Case) -> None:
        """The deadline starts now, and not in the queue, which is long in any large step."""
        seconds = self._settings.timeout_seconds
        # If this question fails, a control question shows by then whether the judge answers any.
        halfway = self._loop.call_later(seconds / 2, self._start_probe, case.question)
        try:
            self._end(case, await asyncio.wait_for(self._decide(case), seconds))
        except asyncio.TimeoutError:
            is_dead = self._answered_at < halfway.when()
            self._fail(case, f"gave no verdict in {seconds:g} s: {case.last_fault}", is_dead=is_dead)
        except Refused as error:
            self._fail(case, f"refuses this server: {error}", is_dead=True)
        except CallError as error:
            self._fail(case, str(error), is_dead=self._loop.time() - self._failing_since > seconds)
        except Exception as error:
            log.exception("asking the judge failed")
            self._end(case, RuntimeError(f"asking the judge failed with {type(error).__name__}"))
        finally:
            halfway.cancel()

    def _fail(self, case: _Case, cause: str, *, is_dead: bool) -> None:
        """A dead judge fails every open question, so that the run stops after one deadline and not many."""
        self._failing_since = min(self._failing_since, self._loop.time())
        failed = list(self._open.values()) if is_dead else [case]
        self.counts.failures += len(failed)
        if is_dead:
            log.error("the judge %s", cause)
            cause = f"{cause}. It answers no question: check it, and the server's [judge] table"
        for one in failed:
            self._end(one, (JudgeUnavailable if is_dead else JudgeFailed)(f"the judge {cause}"))

    async def _decide(self, case: _Case) -> Ruling:
        """Raises a `CallError` if the judge has failed."""
        with suppress(Rejected):
            if (ruling := await self._insist(case, case.question)).choice is not None:
                return ruling
        # The fault is the judge's, the row's or the policy's. Only the last may cost a reward. And it must,
        # or a policy could stop the run, or have its group masked, with words that trip a content filter.
        await self._check(case)
        try:
            harmless = await self._insist(case, case.question.harmless())
        except Rejected as error:
            raise Rejected(f"rejected the question: {error}") from None
        if harmless.choice is None:
            raise CallError(f"gives no verdict on this row, but the reply {shorten(harmless.reply, 200)!r}")
        try:
            # Once more, in case the judge was broken until just before those questions.
            return await self._put(case, case.question, again=True)
        except Rejected as error:
            return Ruling(None, f"(rejected: {error})")

    async def _insist(self, case: _Case, question: JudgeQuestion) -> Ruling:
        ruling = await self._put(case, question)
        return await self._put(case, question, again=True) if ruling.choice is None else ruling

    async def _check(self, case: _Case) -> None:
        """Raises a `CallError` unless the judge gets a control question right."""
        control, right = case.question.control()
        try:
            ruling = await self._insist(case, control)
        except Rejected as error:
            raise Refused(error) from None
        if ruling.choice != right:
            raise CallError(f"got a control question wrong, with the reply {shorten(ruling.reply, 200)!r}")

    def _start_probe(self, question: JudgeQuestion) -> None:
        async def probe() -> None:
            with suppress(CallError, asyncio.TimeoutError):
                await asyncio.wait_for(self._check(_Case(question)), self._settings.timeout_seconds / 2)

        if self._probe is None or self._probe.done():
            self._probe = self._loop.create_task(probe())

    async def _put(self, case: _Case, question: JudgeQuestion, *, again: bool = False) -> Ruling:
        """One reply, however many tries that takes. Raises `Refused` or `Rejected`."""
        prompt = f"{question.prompt()}\n\n{question.REMINDER}" if again else question.prompt()
        for tries in count():
            self.counts.calls += 1
            self.counts.retries += bool(tries or again)
            started_at, pause = self._loop.time(), backoff_seconds(tries, most=_LONGEST_PAUSE_SECONDS)
            try:
                answer = await self._endpoint.ask(prompt)
                break
            except TryAgain as error:
                case.last_fault, pause = str(error), max(pause, error.after_seconds)
            except Refused as error:
                # A proxy says the same while a judge that has worked restarts.
                if self._answered_at == -math.inf:
                    raise
                case.last_fault = str(error)
            finally:
                self.counts.seconds += self._loop.time() - started_at
            await asyncio.sleep(pause)
        text = None if answer.finish_reason == "length" else answer_text(answer.completion)
        if (choice := question.read(text) if text else None) is not None:
            self._answered_at, self._failing_since = self._loop.time(), math.inf
        return Ruling(choice, shorten(answer.completion, _REPLY_CHARACTERS))
