"""The pieces that wait to be sent, and when to give up on them.

A piece whose stream has broken twice is a *suspect*. It travels with nothing else in flight, so that if
workers go on dying, its group can be blamed and no other.
"""

import logging
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from trackscore._errors import AuthenticationError, ServerUnavailableError, WorkerCrashError
from trackscore._protocol.security import TLS_ADVICE
from trackscore._transport.failures import BrokenStream, CallFailure, WorkerReport
from trackscore._transport.groups import PendingGroup, Piece
from trackscore.v1.scoring_pb2 import Limits

log = logging.getLogger("trackscore")

# Several groups to a message save per-message work; small messages keep the workers evenly loaded.
_MESSAGE_BYTES, _MESSAGE_GROUPS = 1 << 20, 32
# Below both of these, a message costs more than an even load saves.
_FEW_BYTES, _FEW_GROUPS = 1 << 19, 10
_LOOK_AHEAD_GROUPS = 64
_BREAKS_TO_SUSPECT = 2
_DEATHS_TO_BLAME = 3
# How long a suspect waits to hear whether its worker died, before it is sent again anyway.
_VERDICT_SECONDS = 10.0
_WARN_AFTER_SECONDS = 3.0
_MOST_CAUSES = 3


class Backlog:
    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self.pieces: deque[Piece] = deque()
        self.held: list[Piece] = []
        """The suspects that wait to hear whether their workers died."""
        self.wants_limits = False
        """A piece waits for a worker to state its limits again."""
        self._broken: weakref.WeakSet[BrokenStream] = weakref.WeakSet()

    def has_few(self) -> bool:
        return _are_few(self.pieces)

    def take(
        self, limits: Limits, *, limits_at: float, share: int, in_flight: Iterable[Sequence[Piece]]
    ) -> list[Piece]:
        """Pieces for one message: about one in `share` of those waiting, and none beside a suspect.

        `limits_at` is when the worker was asked for its `limits`.
        """
        busy = [pieces for pieces in in_flight if pieces]
        if any(_is_suspect(pieces[0]) for pieces in busy):
            return []
        taken: list[Piece] = []
        size, room = 0, min(_MESSAGE_BYTES, limits.max_message_bytes)
        fair_share = len(self.pieces) // share
        while self.pieces and len(taken) < _MESSAGE_GROUPS:
            # A message starts with the oldest piece, so that no kind can keep another waiting.
            index = self._next_like(taken[-1]) if taken else 0
            piece = self.pieces[index]
            if not _are_few(taken) and (len(taken) >= fair_share or piece.kind != taken[-1].kind):
                break
            if piece.pending.is_over:
                del self.pieces[index]
            elif not piece.fits(limits):
                # Cutting may reject a row or a completion for good, so first ask for the limits again:
                # the server may have restarted with higher ones.
                if len(piece.payload) > limits.max_message_bytes and limits_at < piece.pending.created_at:
                    self.wants_limits = True
                    break
                del self.pieces[index]
                self.put_back(piece.cut(limits))
            elif _is_suspect(piece):
                return taken if taken or busy else [self.pieces.popleft()]
            elif taken and size + len(piece.payload) > room:
                break
            else:
                del self.pieces[index]
                taken.append(piece)
                size += len(piece.payload)
        return taken

    def _next_like(self, piece: Piece) -> int:
        """The place of the next piece of its kind, else 0. A worker scores each kind as one batch."""
        near = enumerate(islice(self.pieces, _LOOK_AHEAD_GROUPS))
        return next((index for index, other in near if other.kind == piece.kind), 0)

    def put_back(self, pieces: Sequence[Piece]) -> None:
        self.pieces.extendleft(reversed(pieces))

    def put_back_lost(self, pieces: Sequence[Piece], stream: BrokenStream) -> None:
        """For the pieces that were on a stream when it broke."""
        self._broken.add(stream)
        for piece in reversed(pieces):
            piece.breaks = (*piece.breaks, stream)
            if _breaks_while_alone(piece):
                self.held.append(piece)
            else:
                self.pieces.appendleft(piece)
        self.review(stream.at)

    def learn_from(self, report: WorkerReport) -> None:
        for stream in list(self._broken):
            stream.learn_from(report)

    def review(self, now: float) -> None:
        """Fails or sends again each held piece about which enough is known."""
        held, self.held = self.held, []
        for piece in held:
            breaks = _breaks_while_alone(piece)
            deaths = sum(stream.worker_died is True for stream in breaks)
            possible_deaths = sum(stream.worker_died is not False for stream in breaks)
            may_wait = now - breaks[-1].at < min(_VERDICT_SECONDS, self._timeout_seconds / 3)
            is_overdue = now - max(breaks[0].at, piece.pending.answered_at) > self._timeout_seconds
            if deaths >= _DEATHS_TO_BLAME:
                message = f"a worker died or hung each of the {deaths} times it had this group alone"
                piece.pending.fail(WorkerCrashError(f"{message}: {breaks[-1].cause}"))
            elif possible_deaths >= _DEATHS_TO_BLAME and may_wait:
                self.held.append(piece)
            elif len(breaks) - deaths > 1 and is_overdue:
                # Each try gets heartbeats, which count as progress, so the deadline would never end this.
                message = f"the connection was lost {len(piece.breaks)} times before this group was scored"
                hint = "Does a proxy limit how long a connection may last?"
                piece.pending.fail(ServerUnavailableError(f"{message} ({breaks[-1].cause}). {hint}"))
            else:
                # Half the work may be done before the next break, or may fit in a worker's memory.
                self.put_back(piece.halves())


def _are_few(pieces: Sequence[Piece]) -> bool:
    return len(pieces) < _FEW_GROUPS and sum(len(piece.payload) for piece in pieces) < _FEW_BYTES


def _is_suspect(piece: Piece) -> bool:
    return len(piece.breaks) >= _BREAKS_TO_SUSPECT


def _breaks_while_alone(piece: Piece) -> Sequence[BrokenStream]:
    return piece.breaks[_BREAKS_TO_SUSPECT:]


class Deadline:
    """Fails the groups for which no server has made progress in time."""

    def __init__(
        self, target: str, timeout_seconds: float, open_groups: Callable[[], Sequence[PendingGroup]]
    ) -> None:
        self._target, self._timeout_seconds, self._open_groups = target, timeout_seconds, open_groups
        self._progress_at = self._warned_at = 0.0
        self.last_failure: CallFailure | None = None
        """Of a stream or of the client itself, since the last progress."""

    def note_progress(self, now: float) -> None:
        self._progress_at, self.last_failure = now, None

    def extend(self, seconds: float, now: float) -> None:
        oldest = min((pending.created_at for pending in self._open_groups()), default=0.0)
        self._progress_at = min(max(self._progress_at, oldest) + seconds, now)

    def check(self, now: float, probe_failures: Sequence[CallFailure], *, is_connected: bool) -> None:
        if now - self._progress_at < min(self._timeout_seconds, _WARN_AFTER_SECONDS):
            return
        failures = [self.last_failure] if self.last_failure else []
        failures += sorted(probe_failures, key=lambda failure: not failure.refusal)
        cause = "; ".join([*dict.fromkeys(f.cause for f in failures)][:_MOST_CAUSES]) or "no response"
        refusals = [failure.refusal for failure in failures if failure.refusal]
        error = AuthenticationError if AuthenticationError in refusals else ServerUnavailableError
        hint = "" if is_connected or refusals else f". {TLS_ADVICE}"
        seconds = f"{self._timeout_seconds:g} s"
        for pending in self._open_groups():
            waited = now - max(pending.created_at, self._progress_at)
            if waited > self._timeout_seconds:
                message = f"no trackscore server at {self._target} made progress for {seconds}"
                pending.fail(error(f"{message} ({cause}){hint}"))
            elif waited > _WARN_AFTER_SECONDS and now - self._warned_at > self._timeout_seconds:
                self._warned_at = now
                log.warning(
                    "waiting up to %s for trackscore at %s (%s)%s", seconds, self._target, cause, hint
                )
