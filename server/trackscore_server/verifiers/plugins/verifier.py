"""Scores with a user's function, in processes that can be killed."""

from collections.abc import Sequence

from trackscore._rows.values import sendable
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.sandbox.lanes import Sandbox
from trackscore_server.sandbox.process import CallFailed, KeptWaiting, Lost, OutOfTime, SandboxError
from trackscore_server.verifiers.base import WITHHELD, Context, InvalidRow, Prediction, Verifier
from trackscore_server.verifiers.settings import PluginSettings
from trackscore_server.verifiers.text import score_each, unanswered

_PROCESSES = 2


class PluginVerifier(Verifier):
    def __init__(self, name: str, settings: PluginSettings) -> None:
        self._name, self._seconds = f"plug-in {name!r}", settings.timeout_seconds
        self._sandbox = Sandbox(
            f"{__package__}.runner",
            width=_PROCESSES,
            memory_bytes=settings.max_memory_bytes,
            prepare=settings.function,
            starts_processes=True,
        )

    def score(
        self, *, row: pb.PluginRow, predictions: Sequence[Prediction], context: Context
    ) -> list[pb.Score]:
        if not row.fields_json.lstrip().startswith("{"):
            raise InvalidRow("fields_json must be a JSON object")
        run = self._sandbox.caller(context.keep_alive)

        def score_text(text: str) -> pb.Score:
            # A failure costs the whole group its rewards. As a 0 it would lift the other completions.
            try:
                verdict = run("score", row.fields_json, text, clock_seconds=self._seconds)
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

        # The empty text cannot stand in for what is not text: a plug-in may well reward it.
        texts = {i: p for i, p in enumerate(predictions) if isinstance(p, str) and p is not WITHHELD}
        scores = dict(zip(texts, score_each(list(texts.values()), score_text, context), strict=True))
        return [scores[i] if i in scores else unanswered("it is not text") for i in range(len(predictions))]

    def check(self) -> None:
        """Raises `SandboxError` if the function cannot be loaded."""
        self._sandbox.caller(lambda: None)("is_loaded", cpu_seconds=0)

    def close(self) -> None:
        self._sandbox.close()
