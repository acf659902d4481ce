"""Scores as NeMo Gym's `mcqa` does."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from trackscore.v1.scoring_pb2 import REASON_EVALUATION_FAILED, REASON_TIMEOUT, Reason, Score
from trackscore.v1.text_pb2 import GradingMode, McqaRow
from trackscore_server.sandbox.lanes import Sandbox
from trackscore_server.sandbox.process import CallFailed, OutOfTime
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction
from trackscore_server.verifiers.settings import MIB, ScoringSettings
from trackscore_server.verifiers.text.mcqa import patterns
from trackscore_server.verifiers.text.mcqa.letters import is_letter, latin_labels, nfkc
from trackscore_server.verifiers.text.mcqa.modes import MODES
from trackscore_server.verifiers.text.mcqa.question import Question
from trackscore_server.verifiers.text.scores import answered, score_each, texts_of, unanswered
from trackscore_server.verifiers.workspace import workspace

_REGEX_PROCESSES = 2
_REGEX_MEMORY_BYTES = 1024 * MIB


class _Overrun(NamedTuple):
    """A pattern could not finish on a completion. That one scores 0, whatever the mode would find in it."""

    reason: Reason
    detail: str


class McqaVerifier:
    def __init__(self, settings: ScoringSettings) -> None:
        override = settings.mcqa.grading_mode
        self._override = MODES[GradingMode.Value(f"GRADING_MODE_{override.upper()}")] if override else None
        self._regex_seconds = settings.mcqa.regex_timeout_seconds
        # Beside its own needs, a process holds a message's texts twice, at up to 4 bytes a character.
        memory_bytes = _REGEX_MEMORY_BYTES + 8 * settings.limits.max_message_bytes
        self._sandbox = Sandbox(patterns.__name__, width=_REGEX_PROCESSES, memory_bytes=memory_bytes)

    def score(self, *, row: McqaRow, predictions: Sequence[Prediction], context: Context) -> list[Score]:
        question, mode = Question(row), self._override or MODES.get(row.grading_mode)
        if mode is None:
            raise InvalidRow(f"grading_mode {row.grading_mode} is not one that this server knows")
        texts = [text.strip() for text in texts_of(predictions)]
        captured = self._captured(row.output_regex, texts, question, context)
        if captured is None and not question.allowed(question.gold):
            letters = ", ".join(sorted(question.letters)) or "there are none"
            raise InvalidRow(f"expected_answer {question.gold!r} is not among the options ({letters})")
        complaint = mode.complaint if captured is None else f"no answer by output_regex, and {mode.complaint}"

        def score_text(text: str) -> Score:
            found = (captured and captured.get(text)) or mode.find(text, question)
            if isinstance(found, _Overrun):
                return Score(reward=0, reason=found.reason, reason_detail=found.detail)
            return answered(right=found == question.gold, extracted=found) if found else unanswered(complaint)

        with workspace(texts, context.keep_alive):
            return score_each(texts, score_text, context)

    def close(self) -> None:
        self._sandbox.close()

    def _captured(
        self, output_regex: Sequence[str], texts: list[str], question: Question, context: Context
    ) -> dict[str, str | _Overrun] | None:
        """The letter for each text in which a pattern finds one; None if there is no valid pattern."""
        call = self._sandbox.caller(context.keep_alive)
        found: dict[str, str | _Overrun] = {}
        any_valid = False
        # Even with no text left, each pattern is sent: whether a row is valid must not depend on its answers.
        for pattern in output_regex:
            waiting = [text for text in dict.fromkeys(texts) if text and text not in found]
            captures = self._search(call, pattern, waiting)
            if captures is None:
                continue
            any_valid = True
            with workspace([capture for capture in captures if isinstance(capture, str)], context.keep_alive):
                for text, capture in zip(waiting, captures, strict=True):
                    context.keep_alive()
                    if outcome := _letter_in(capture, question) if isinstance(capture, str) else capture:
                        found[text] = outcome
        return found if any_valid else None

    def _search(
        self, call: Callable[..., Any], pattern: str, texts: list[str]
    ) -> list[str | _Overrun | None] | None:
        """What the pattern captures in each text; None if it does not compile."""
        seconds, name = self._regex_seconds, f"output_regex '{pattern[:200]}'"

        def run(texts: list[str]) -> Any:
            return call("last_captures", pattern, texts, seconds, cpu_seconds=seconds * (len(texts) + 1))

        def alone(text: str) -> Any:
            try:
                return run([text])[1][0]
            except OutOfTime:
                return _Overrun(REASON_TIMEOUT, f"{name} took over {seconds:g} s of CPU time")
            except CallFailed as failure:
                return _Overrun(REASON_EVALUATION_FAILED, f"{name} failed: {failure}")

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


def _letter_in(capture: str, question: Question) -> str | None:
    """Any single letter is an answer, even one that no option has."""
    answer = latin_labels(nfkc(capture)).strip().upper()
    return answer if is_letter(answer) else question.option_equal_to(answer)
