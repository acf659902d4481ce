"""Searches answers with a row's `output_regex`, in processes that can be killed."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from trackscore.v1.scoring_pb2 import REASON_EVALUATION_FAILED, REASON_TIMEOUT, Reason
from trackscore_server.sandbox.lanes import Sandbox
from trackscore_server.sandbox.process import CallFailed, OutOfTime
from trackscore_server.verifiers.base import InvalidRow
from trackscore_server.verifiers.mcqa import patterns
from trackscore_server.verifiers.settings import MIB, ScoringSettings

_MEMORY_BYTES = 1024 * MIB


class Overrun(NamedTuple):
    """A pattern could not finish on a completion. That one scores 0, whatever else could be found in it."""

    reason: Reason
    detail: str


Captures = list[tuple[int, int] | Overrun | None]


class PatternSearch:
    def __init__(self, settings: ScoringSettings, *, width: int) -> None:
        self._seconds = settings.mcqa.regex_timeout_seconds
        # Beside its own needs, a process holds a message's texts twice, at up to 4 bytes a character.
        memory_bytes = _MEMORY_BYTES + 8 * settings.limits.max_message_bytes
        self._sandbox = Sandbox(patterns.__name__, width=width, memory_bytes=memory_bytes)

    def searcher(self, keep_alive: Callable[[], None]) -> Callable[[str, list[str]], Captures | None]:
        """Gives `search(pattern, texts)`, for one group: where the pattern's capture is in each text.

        That is None if the pattern does not compile. It may raise `InvalidRow`.
        """
        return partial(self._search, self._sandbox.caller(keep_alive))

    def close(self) -> None:
        self._sandbox.close()

    def _search(self, call: Callable[..., Any], pattern: str, texts: list[str]) -> Captures | None:
        seconds, name = self._seconds, f"output_regex '{pattern[:200]}'"

        def run(texts: list[str]) -> Any:
            return call("last_captures", pattern, texts, seconds, cpu_seconds=seconds * (len(texts) + 1))

        def alone(text: str) -> Any:
            try:
                return run([text])[1][0]
            except OutOfTime:
                return Overrun(REASON_TIMEOUT, f"{name} took over {seconds:g} s of CPU time")
            except CallFailed as failure:
                return Overrun(REASON_EVALUATION_FAILED, f"{name} failed: {failure}")

        try:
            groups, captures = run(texts)
        except CallFailed:
            # The process is gone, with no word on which text did it, or whether any did.
            try:
                groups, _ = run([])
            except CallFailed as failure:
                raise InvalidRow(f"{name} cannot be compiled: {failure}") from None
            captures = [*map(alone, texts)] if groups in (0, 1) else []
        if groups is not None and groups > 1:
            raise InvalidRow(f"{name} has {groups} groups, and may have one at most; use (?:...)")
        return None if groups is None else list(captures)
