"""The way to the judge, and what the verifiers that ask it share."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.verifiers.base import Context, InvalidRow
from trackscore_server.verifiers.rows import AskJudge
from trackscore_server.verifiers.settings import JUDGE_KEY_VARIABLE, JudgeSettings

if TYPE_CHECKING:
    from trackscore_server.verifiers.judge.judge import Judge

MOST_BYTES = 16_000
"""Of a caption, a question or a row's golds: about 4,000 tokens of English. Tokens go more by bytes than by
characters, so this holds for other scripts too."""


class OwnJudge:
    """The judge of this process. It starts on first use, since its HTTP library takes 0.2 s to load."""

    def __init__(self, settings: JudgeSettings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._judge: Judge | None = None

    def started(self) -> "Judge":
        """Raises `ValueError` for a key that cannot be sent."""
        from trackscore_server.verifiers.judge.judge import Judge

        key = os.environ.get(JUDGE_KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ValueError(f"{JUDGE_KEY_VARIABLE} must be printable ASCII")
        with self._lock:
            self._judge = self._judge or Judge(self._settings, key)
            return self._judge

    def ask(self, questions: Sequence[Any]) -> Future[list[Any]]:
        return (self._judge or self.started()).ask(questions)

    def close(self) -> None:
        if self._judge:
            self._judge.close()


def require_judge(context: Context, verifier: str) -> AskJudge:
    if context.ask_judge is None:
        raise InvalidRow(
            f"{verifier} rows need a judge, and none is configured: "
            "give the server's configuration a [judge] table with an endpoint and a model"
        )
    return context.ask_judge


def check_length(what: str, *texts: str) -> None:
    if (size := sum(len(text.encode()) for text in texts)) > MOST_BYTES:
        raise InvalidRow(f"{what}: {size:,} bytes are too many for the judge; the limit is {MOST_BYTES:,}")


def too_long(detail: str) -> pb.Score:
    return pb.Score(reward=0, reason=pb.REASON_TOO_LARGE, reason_detail=detail)


def derailed(score: pb.Score) -> None:
    score.format_ok, score.reason = False, pb.REASON_JUDGE_DERAILED
    score.reason_detail = "the judge answers a control question, but not a question about this text"
