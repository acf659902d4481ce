"""Fails the groups for which no server has made progress in time."""

import logging
from collections.abc import Callable, Sequence

from trackscore._errors import AuthenticationError, ServerUnavailableError
from trackscore._transport.failures import Failure
from trackscore._transport.groups import PendingGroup

log = logging.getLogger("trackscore")

_WARN_AFTER_SECONDS = 3.0
_MOST_CAUSES = 3


class Deadline:
    def __init__(
        self, target: str, timeout_seconds: float, open_groups: Callable[[], Sequence[PendingGroup]]
    ) -> None:
        self._target, self._timeout_seconds, self._open_groups = target, timeout_seconds, open_groups
        self._progress_at = self._warned_at = 0.0
        self.last_failure: Failure | None = None
        """Of a stream or of the client itself, since the last progress."""

    def note_progress(self, now: float) -> None:
        self._progress_at, self.last_failure = now, None

    def excuse(self, seconds: float, now: float) -> None:
        oldest = min((pending.created_at for pending in self._open_groups()), default=0.0)
        self._progress_at = min(max(self._progress_at, oldest) + seconds, now)

    def check(self, now: float, probe_failures: Sequence[Failure], *, is_connected: bool) -> None:
        if now - self._progress_at < min(self._timeout_seconds, _WARN_AFTER_SECONDS):
            return
        failures = [self.last_failure] if self.last_failure else []
        failures += sorted(probe_failures, key=lambda failure: not failure.refusal)
        cause = "; ".join([*dict.fromkeys(f.cause for f in failures)][:_MOST_CAUSES]) or "no response"
        refusals = [failure.refusal for failure in failures if failure.refusal]
        error = AuthenticationError if AuthenticationError in refusals else ServerUnavailableError
        hint = "" if is_connected or refusals else ". Is `trackscore serve` running there?"
        seconds = f"{self._timeout_seconds:g} s"
        for pending in self._open_groups():
            waited = now - max(pending.created_at, self._progress_at)
            if waited > self._timeout_seconds:
                pending.fail(
                    error(
                        f"no trackscore server at {self._target} made progress for {seconds} ({cause}){hint}"
                    )
                )
            elif waited > _WARN_AFTER_SECONDS and now - self._warned_at > self._timeout_seconds:
                self._warned_at = now
                log.warning("waiting up to %s for trackscore at %s (%s)", seconds, self._target, cause)
