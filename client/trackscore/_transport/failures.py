"""What the client can tell about a call that failed: whether to try again, and whether the worker died.

A stream that breaks looks the same whether its worker died or only the connection did. The difference
matters, since only a death can be a group's fault. Later answers to `GetServerInfo` show which it was.
"""

import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import grpc

from trackscore._errors import AuthenticationError, ServerFaultError, TrackscoreError


class CallFailure(NamedTuple):
    cause: str
    refusal: type[TrackscoreError] | None = None
    """The error to raise, if the address will go on failing until someone changes a setting or a file."""


def failure_of(address: str, call: Any) -> CallFailure:
    cause = f"{address}: {call.code().name}: {call.details()}"
    if call.code() in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
        return CallFailure(cause, AuthenticationError)
    if call.code() == grpc.StatusCode.UNIMPLEMENTED:
        return CallFailure(f"not a trackscore server: {cause}", ServerFaultError)
    return CallFailure(cause)


class WorkerReport(NamedTuple):
    """What a worker said in the trailers of `GetServerInfo`. The times are by this process's clock."""

    asked_at: float = 0.0
    worker_id: str = ""
    dead_workers: frozenset[str] = frozenset()
    server_started_at: float = 0.0
    """Counted back from `asked_at`, so that a slow answer cannot make an old server look restarted."""


@dataclass(eq=False)
class BrokenStream:
    """A stream that ended with groups unanswered. Every piece that was on it refers to this one record."""

    cause: str
    worker_id: str
    heard_at: float
    """When the stream last carried a response."""
    worker_died: bool | None = None
    """None until that is known."""
    at: float = field(default_factory=time.monotonic)

    def learn_from(self, report: WorkerReport) -> None:
        if self.worker_died is not None:
            return
        if report.worker_id == self.worker_id and report.asked_at > self.at:
            self.worker_died = False
        # A container that runs out of memory dies whole, and the only sign is a newer server in its place.
        elif self.worker_id in report.dead_workers or report.server_started_at > self.heard_at:
            self.worker_died = True
