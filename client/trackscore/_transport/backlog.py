"""The pieces that wait to be sent, and the search for one that kills workers."""

from collections import deque
from collections.abc import Iterable, Sequence

from trackscore._errors import WorkerCrashError
from trackscore._transport.groups import Piece
from trackscore.v1.scoring_pb2 import Limits

# Several groups to a message save per-message work; small messages keep the workers evenly loaded.
_MESSAGE_BYTES, _MESSAGE_GROUPS = 1 << 20, 32
# Below both of these, a message costs more than an even load saves.
_FEW_BYTES, _FEW_GROUPS = 1 << 19, 10
# A piece that was lost this often travels with nothing else in flight, so further losses are its own.
_LOSSES_TO_SUSPECT = 2
_LOSSES_TO_GIVE_UP = _LOSSES_TO_SUSPECT + 3


class Backlog:
    def __init__(self) -> None:
        self.pieces: deque[Piece] = deque()

    def take(self, limits: Limits, *, share: int, in_flight: Iterable[Sequence[Piece]]) -> list[Piece]:
        """Pieces for one message: at most one in `share` of them. None, while a suspect must be alone."""
        busy = [pieces for pieces in in_flight if pieces]
        if any(pieces[0].losses >= _LOSSES_TO_SUSPECT for pieces in busy):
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
                self.pieces.popleft()
                self.put_back(piece.cut(limits))
            elif piece.losses >= _LOSSES_TO_SUSPECT:
                return taken if taken or busy else [self.pieces.popleft()]
            elif taken and size + len(piece.payload) > room:
                break
            else:
                taken.append(self.pieces.popleft())
                size += len(piece.payload)
        return taken

    def put_back(self, pieces: Sequence[Piece]) -> None:
        self.pieces.extendleft(reversed(pieces))

    def put_back_lost(self, pieces: Sequence[Piece], cause: str) -> None:
        """For the pieces that a worker held when it vanished."""
        for piece in pieces:
            piece.losses += 1
            if piece.losses >= _LOSSES_TO_GIVE_UP:
                piece.pending.fail(
                    WorkerCrashError(
                        f"a worker died or hung each of the {piece.losses} times it had this group: {cause}"
                    )
                )
        self.put_back(pieces)
