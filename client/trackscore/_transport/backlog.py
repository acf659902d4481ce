"""The pieces that wait to be sent, and the search for one that kills workers."""

from collections import deque
from collections.abc import Iterable, Sequence

from trackscore._errors import ServerUnavailableError, WorkerCrashError
from trackscore._transport.groups import Piece
from trackscore._transport.losses import Loss
from trackscore.v1.scoring_pb2 import Limits

# Several groups to a message save per-message work; small messages keep the workers evenly loaded.
_MESSAGE_BYTES, _MESSAGE_GROUPS = 1 << 20, 32
# Below both of these, a message costs more than an even load saves.
_FEW_BYTES, _FEW_GROUPS = 1 << 19, 10
# A piece that was lost this often travels with nothing else in flight, so further losses are its own.
_LOSSES_TO_SUSPECT = 2
_OWN_DEATHS_TO_BLAME = 3
_VERDICT_SECONDS = 10.0


class Backlog:
    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self.pieces: deque[Piece] = deque()
        self.held: list[Piece] = []
        """Those that may have killed enough workers to be blamed. They wait until that is known."""
        self.wants_limits = False
        """A piece waits for a worker's present limits."""

    def take(
        self, limits: Limits, *, limits_at: float, share: int, in_flight: Iterable[Sequence[Piece]]
    ) -> list[Piece]:
        """Pieces for one message: at most one in `share` of them. None, while a suspect must be alone."""
        busy = [pieces for pieces in in_flight if pieces]
        if any(_is_suspect(pieces[0]) for pieces in busy):
            return []
        taken: list[Piece] = []
        size, room = 0, min(_MESSAGE_BYTES, limits.max_message_bytes)
        fair_share = len(self.pieces) // share
        while self.pieces and len(taken) < _MESSAGE_GROUPS:
            piece, small = self.pieces[0], len(taken) < _FEW_GROUPS and size < _FEW_BYTES
            if len(taken) >= fair_share and not small:
                break
            if piece.pending.is_over:
                self.pieces.popleft()
            elif not piece.fits(limits):
                # Cutting such a piece refuses something, and the server may have restarted with more room.
                if len(piece.payload) > limits.max_message_bytes and limits_at < piece.pending.created_at:
                    self.wants_limits = True
                    break
                self.pieces.popleft()
                self.put_back(piece.cut(limits))
            elif _is_suspect(piece):
                return taken if taken or busy else [self.pieces.popleft()]
            elif taken and size + len(piece.payload) > room:
                break
            else:
                taken.append(self.pieces.popleft())
                size += len(piece.payload)
        return taken

    def put_back(self, pieces: Sequence[Piece]) -> None:
        self.pieces.extendleft(reversed(pieces))

    def put_back_lost(self, pieces: Sequence[Piece], loss: Loss) -> None:
        """For the pieces that a stream held when it was lost."""
        for piece in reversed(pieces):
            piece.losses = (*piece.losses, loss)
            if _own_losses(piece):
                self.held.append(piece)
            else:
                self.pieces.appendleft(piece)
        self.review(loss.at)

    def review(self, now: float) -> None:
        """Fails or releases each held piece whose losses allow it."""
        held, self.held = self.held, []
        for piece in held:
            own = _own_losses(piece)
            deaths = sum(loss.worker_died is True for loss in own)
            cuts = sum(loss.worker_died is False for loss in own)
            if deaths >= _OWN_DEATHS_TO_BLAME:
                message = f"a worker died or hung each of the {deaths} times it had this group alone"
                piece.pending.fail(WorkerCrashError(f"{message}: {own[-1].cause}"))
            elif len(own) - cuts >= _OWN_DEATHS_TO_BLAME and now - own[-1].at < self._verdict_seconds:
                self.held.append(piece)
            elif len(own) - deaths > 1 and self._is_overdue(piece, now):
                # Heartbeats pass for progress, so nothing else would end this.
                message = f"the connection was lost {len(piece.losses)} times before this group was scored"
                hint = "Does a proxy limit how long a connection may last?"
                piece.pending.fail(ServerUnavailableError(f"{message} ({own[-1].cause}). {hint}"))
            else:
                # Half the work may fit between two cuts, or in a worker's memory.
                self.put_back(piece.halves())

    @property
    def _verdict_seconds(self) -> float:
        return min(_VERDICT_SECONDS, self._timeout_seconds / 3)

    def _is_overdue(self, piece: Piece, now: float) -> bool:
        return now - max(_own_losses(piece)[0].at, piece.pending.answered_at) > self._timeout_seconds


def _is_suspect(piece: Piece) -> bool:
    return len(piece.losses) >= _LOSSES_TO_SUSPECT


def _own_losses(piece: Piece) -> Sequence[Loss]:
    return piece.losses[_LOSSES_TO_SUSPECT:]
