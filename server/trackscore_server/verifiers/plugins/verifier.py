"""Scores with a user's function, in processes that can be killed."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from typing import Any

from trackscore._rows.reasoning import facts_of
from trackscore._rows.values import sendable
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.sandbox.lanes import Sandbox
from trackscore_server.sandbox.process import CallFailed, KeptWaiting, Lost, OutOfTime, SandboxError
from trackscore_server.verifiers.base import WITHHELD, Context, InvalidRow, Prediction, Scores, Verifier
from trackscore_server.verifiers.settings import (
    INHERITED_VARIABLE,
    JUDGE_KEY_VARIABLE,
    PluginSettings,
    ScoringSettings,
)
from trackscore_server.verifiers.text import unanswered
from trackscore_server.verifiers.waiting import Waiting

_PROCESSES = 2
_POLL_SECONDS = 0.1


class PluginVerifier(Verifier):
    def __init__(self, name: str, own: PluginSettings, settings: ScoringSettings) -> None:
        super().__init__(settings)
        self._name, self._seconds = f"plug-in {name!r}", own.timeout_seconds
        self._places = threading.Semaphore(own.concurrency)
        self._sandbox = Sandbox(
            f"{__package__}.runner",
            width=_PROCESSES,
            memory_bytes=own.max_memory_bytes,
            prepare=own.function,
            starts_processes=True,
            most_asleep=own.concurrency,
            # A plug-in may run code that the policy wrote.
            environment={INHERITED_VARIABLE: settings.for_plugins(), JUDGE_KEY_VARIABLE: ""},
        )

    def score(self, *, row: pb.PluginRow, predictions: Sequence[Prediction], context: Context) -> Scores:
        if not row.fields_json.lstrip().startswith("{"):
            raise InvalidRow("fields_json must be a JSON object")
        # Equal texts may have ended differently. And the empty text cannot stand in for what is not text,
        # since a plug-in may well reward it.
        keys = [(p, *facts_of(p)) if isinstance(p, str) and p is not WITHHELD else None for p in predictions]
        start, calls = self._sandbox.starter(context.keep_alive), dict[Hashable, Future[Any]]()
        try:
            for key in keys:
                if key and key not in calls:
                    calls[key] = call = self._start(start, row.fields_json, key[0], context)
                    if call.done():
                        # So that a failure spares the rest of the group.
                        self._score_of(call)
        except BaseException:
            Waiting([*calls.values()], list).cancel()
            raise
        waiting = Waiting(
            [*calls.values()],
            lambda: [self._score_of(calls[key]) if key else unanswered("it is not text") for key in keys],
        )
        return waiting.finish() if waiting.is_ready else waiting

    def check(self) -> None:
        """Raises `SandboxError` if the function cannot be loaded."""
        self._sandbox.caller(lambda: None)("is_loaded", cpu_seconds=0)

    def close(self) -> None:
        self._sandbox.close()

    def _start(
        self, start: Callable[..., Future[Any]], fields_json: str, text: Any, context: Context
    ) -> Future[Any]:
        while not self._places.acquire(timeout=_POLL_SECONDS):
            context.keep_alive()
        try:
            call = start("score", fields_json, text, clock_seconds=self._seconds)
        except BaseException:
            self._places.release()
            raise
        call.add_done_callback(lambda _: self._places.release())
        return call

    def _score_of(self, call: Future[Any]) -> pb.Score:
        """A failure costs the whole group its rewards. As a 0 it would lift the other completions."""
        try:
            verdict = call.result()
        except OutOfTime:
            detail = f"{self._name} computed for over {self._seconds:g} s"
            return pb.Score(reward=0, reason=pb.REASON_TIMEOUT, reason_detail=detail)
        except (CallFailed, KeptWaiting, Lost) as failure:
            raise InvalidRow(f"{self._name} failed: {failure}") from None
        except SandboxError as error:
            raise SandboxError(f"{self._name}: {error}") from None
        if isinstance(verdict, str):
            raise InvalidRow(sendable(f"{self._name} {verdict}"))
        reward, format_ok, figures = verdict
        score = pb.Score(reward=reward, format_ok=format_ok)
        score.figures.update({sendable(name): number for name, number in figures.items()})
        if not format_ok:
            score.reason, score.reason_detail = pb.REASON_NO_ANSWER, f"{self._name} found no answer"
        return score
