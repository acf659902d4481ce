"""Scores the option that an answer chooses."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from trackscore.v1.scoring_pb2 import REASON_EVALUATION_FAILED, REASON_TIMEOUT, Reason, Score
from trackscore.v1.text_pb2 import McqaRow
from trackscore_server.answers.final import Place, alternatives
from trackscore_server.sandbox.lanes import Sandbox
from trackscore_server.sandbox.process import CallFailed, OutOfTime
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction, Verifier, register
from trackscore_server.verifiers.defaults import options_for
from trackscore_server.verifiers.mcqa import patterns
from trackscore_server.verifiers.mcqa.original import ORIGINAL_MODES
from trackscore_server.verifiers.mcqa.question import SEVERAL, Question, is_letter, latin_labels, nfkc
from trackscore_server.verifiers.mcqa.row import ChoiceRow
from trackscore_server.verifiers.settings import MIB, ScoringSettings
from trackscore_server.verifiers.text import (
    NO_FINAL_ANSWER,
    SEVERAL_ANSWERS,
    answer_texts,
    answered,
    score_each,
    unanswered,
)
from trackscore_server.verifiers.workspace import workspace

_REGEX_PROCESSES = 2
_REGEX_MEMORY_BYTES = 1024 * MIB
_COMPLAINTS = {
    None: f"{NO_FINAL_ANSWER} that names an option",
    "strict_single_letter_boxed": "no option's capital letter in a last, closed \\boxed{}",
    "lenient_boxed": "neither an option's letter nor just one option's text in a last, closed \\boxed{}",
    "lenient_answer_colon": 'no option\'s letter or text after "Answer:"',
    "lenient_answer_colon_md": 'no single option\'s letter after any "Answer:" or answer_prefix',
}


class _Overrun(NamedTuple):
    """A pattern could not finish on a completion. That one scores 0, whatever the mode would find in it."""

    reason: Reason
    detail: str


@register("mcqa")
class McqaVerifier(Verifier):
    ROW = ChoiceRow

    def __init__(self, settings: ScoringSettings) -> None:
        super().__init__(settings)
        self._regex_seconds = settings.mcqa.regex_timeout_seconds
        # Beside its own needs, a process holds a message's texts twice, at up to 4 bytes a character.
        memory_bytes = _REGEX_MEMORY_BYTES + 8 * settings.limits.max_message_bytes
        self._sandbox = Sandbox(patterns.__name__, width=_REGEX_PROCESSES, memory_bytes=memory_bytes)

    def score(self, *, row: McqaRow, predictions: Sequence[Prediction], context: Context) -> list[Score]:
        options = options_for("mcqa", row, self.settings)
        mode, question = options["grading_mode"], Question(row, original=options["original_rewards"])
        texts = [text and text.strip() for text in answer_texts(predictions, original=question.original)]
        captured = self._captured(row.output_regex, [text for text in texts if text], question, context)
        if captured is None and not question.allowed(question.gold):
            letters = ", ".join(sorted(question.letters)) or "there are none"
            raise InvalidRow(f"expected_answer {question.gold!r} is not among the options ({letters})")
        complaint = ("" if captured is None else "no answer by output_regex, and ") + _COMPLAINTS[mode]

        def score_text(text: str) -> Score:
            found = (captured and captured.get(text)) or (
                ORIGINAL_MODES[mode](text, question)
                if question.original
                else question.choices.chosen(text, mode=mode, prefix=question.prefix)
            )
            if isinstance(found, _Overrun):
                return Score(reward=0, reason=found.reason, reason_detail=found.detail)
            if not found or found == SEVERAL:
                return unanswered(SEVERAL_ANSWERS if found else complaint)
            return answered(right=found == question.gold, extracted=found)

        with workspace(predictions, context.keep_alive):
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
            waiting = [text for text in dict.fromkeys(texts) if text not in found]
            captures = self._search(call, pattern, waiting)
            if captures is None:
                continue
            any_valid = True
            with workspace(waiting, context.keep_alive):
                for text, capture in zip(waiting, captures, strict=True):
                    context.keep_alive()
                    if isinstance(capture, _Overrun):
                        found[text] = capture
                    elif capture and (letter := _letter_at(text, *capture, question)):
                        found[text] = letter
        return found if any_valid else None

    def _search(
        self, call: Callable[..., Any], pattern: str, texts: list[str]
    ) -> list[tuple[int, int] | _Overrun | None] | None:
        """Where the pattern's capture is in each text; None if it does not compile."""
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


def _letter_at(text: str, start: int, end: int, question: Question) -> str | None:
    """Any single letter is an answer, even one that no option has."""
    answer = latin_labels(nfkc(text[start:end])).strip().upper()
    letter = answer if is_letter(answer) else question.option_equal_to(answer)
    if question.original or not letter:
        return letter
    # A pattern takes one letter out of "B or C" as readily as out of "B".
    rest_of_line = Place(text[start:].partition("\n")[0], "marked")
    is_hedged = any(other != letter for other in alternatives(text, start, end) if is_letter(other))
    return SEVERAL if is_hedged or question.choices.read(rest_of_line) == SEVERAL else letter
