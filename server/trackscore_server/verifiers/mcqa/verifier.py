"""Scores the option that an answer chooses."""

from collections.abc import Sequence

from trackscore.v1.scoring_pb2 import Score
from trackscore.v1.text_pb2 import McqaRow
from trackscore_server.answers.final import Place, alternatives
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction, Verifier, register
from trackscore_server.verifiers.defaults import options_for
from trackscore_server.verifiers.mcqa.original import ORIGINAL_MODES
from trackscore_server.verifiers.mcqa.question import SEVERAL, Question, is_letter, latin_labels, nfkc
from trackscore_server.verifiers.mcqa.row import ChoiceRow
from trackscore_server.verifiers.mcqa.search import Overrun, PatternSearch
from trackscore_server.verifiers.settings import ScoringSettings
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
_COMPLAINTS = {
    None: f"{NO_FINAL_ANSWER} that names an option",
    "strict_single_letter_boxed": "no option's capital letter in a last, closed \\boxed{}",
    "lenient_boxed": "neither an option's letter nor just one option's text in a last, closed \\boxed{}",
    "lenient_answer_colon": 'no option\'s letter or text after "Answer:"',
    "lenient_answer_colon_md": 'no single option\'s letter after any "Answer:" or answer_prefix',
}


@register("mcqa")
class McqaVerifier(Verifier):
    ROW = ChoiceRow

    def __init__(self, settings: ScoringSettings) -> None:
        super().__init__(settings)
        self._patterns = PatternSearch(settings, width=_REGEX_PROCESSES)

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
            if isinstance(found, Overrun):
                return Score(reward=0, reason=found.reason, reason_detail=found.detail)
            if not found or found == SEVERAL:
                return unanswered(SEVERAL_ANSWERS if found else complaint)
            return answered(right=found == question.gold, extracted=found)

        with workspace(predictions, context.keep_alive):
            return score_each(texts, score_text, context)

    def close(self) -> None:
        self._patterns.close()

    def _captured(
        self, output_regex: Sequence[str], texts: list[str], question: Question, context: Context
    ) -> dict[str, str | Overrun] | None:
        """The letter for each text in which a pattern finds one; None if there is no valid pattern."""
        search = self._patterns.searcher(context.keep_alive)
        found: dict[str, str | Overrun] = {}
        any_valid = False
        # Even with no text left, each pattern is sent: whether a row is valid must not depend on its answers.
        for pattern in output_regex:
            waiting = [text for text in dict.fromkeys(texts) if text not in found]
            captures = search(pattern, waiting)
            if captures is None:
                continue
            any_valid = True
            with workspace(waiting, context.keep_alive):
                for text, capture in zip(waiting, captures, strict=True):
                    context.keep_alive()
                    if isinstance(capture, Overrun):
                        found[text] = capture
                    elif capture and (letter := _letter_at(text, *capture, question)):
                        found[text] = letter
        return found if any_valid else None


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
