"""Scores as NeMo Gym's `mcqa` does."""

from collections.abc import Sequence

from trackscore.v1.scoring_pb2 import Score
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

_REGEX_PROCESSES = 2
_REGEX_MEMORY_BYTES = 1024 * MIB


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
        captured = self._captured_letters(row.output_regex, texts, question, context)
        if captured is None and not question.allowed(question.gold):
            letters = ", ".join(sorted(question.letters)) or "there are none"
            raise InvalidRow(f"expected_answer {question.gold!r} is not among the options ({letters})")
        complaint = mode.complaint if captured is None else f"no answer by output_regex, and {mode.complaint}"

        def score_text(text: str) -> Score:
            letter = (captured and captured.get(text)) or mode.find(text, question)
            return (
                answered(right=letter == question.gold, extracted=letter) if letter else unanswered(complaint)
            )

        return score_each(texts, score_text, context)

    def close(self) -> None:
        self._sandbox.close()

    def _captured_letters(
        self, output_regex: Sequence[str], texts: list[str], question: Question, context: Context
    ) -> dict[str, str] | None:
        """The letter for each text in which a pattern finds one; None if there is no valid pattern."""
        call, seconds = self._sandbox.caller(context.keep_alive), self._regex_seconds
        letters: dict[str, str] = {}
        any_valid = False
        # Even with no text left, each pattern is sent: whether a row is valid must not depend on its answers.
        for pattern in output_regex:
            waiting = [text for text in dict.fromkeys(texts) if text and text not in letters]
            name = f"output_regex '{pattern[:200]}'"
            try:
                groups, captures = call(
                    "last_captures", pattern, waiting, seconds, cpu_seconds=seconds * (len(waiting) + 1)
                )
            except OutOfTime:
                raise InvalidRow(
                    f"{name} ran out of time: the limit is {seconds:g} s for a completion "
                    "(mcqa.regex_timeout_seconds)"
                ) from None
            except CallFailed as failure:
                raise InvalidRow(f"{name} failed: {failure}") from None
            if groups is None:
                continue
            if groups > 1:
                raise InvalidRow(f"{name} has {groups} groups, and may have one at most; use (?:...)")
            any_valid = True
            for text, capture in zip(waiting, captures, strict=True):
                context.keep_alive()
                if capture is not None and (letter := _letter_in(capture, question)):
                    letters[text] = letter
        return letters if any_valid else None


def _letter_in(capture: str, question: Question) -> str | None:
    """Any single letter is an answer, even one that no option has."""
    answer = latin_labels(nfkc(capture)).strip().upper()
    return answer if is_letter(answer) else question.option_equal_to(answer)
