"""A multiple-choice row as the tools see it."""

import atexit
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import ClassVar

from trackscore_server.sandbox.lanes import Sandbox
from trackscore_server.sandbox.process import CallFailed
from trackscore_server.verifiers.mcqa import patterns
from trackscore_server.verifiers.mcqa.question import Question
from trackscore_server.verifiers.settings import MIB
from trackscore_server.verifiers.text import QuestionRow

# About 8,000 tokens of reasoning. A pattern that scans it once takes milliseconds.
_CHARACTERS = 32_000
# The time of a slow pattern grows with the square of the length at least, so this share of the limit
# catches those that would pass it on a text three times as long.
_SHARE_OF_LIMIT = 1 / 8
_PASSAGES = (
    "The man in the red coat walks to the door and then he turns back because the dog is still outside ",
    "Wait, let me check the answer: at 0:12 (frame 36) there are 3 cups, so option B seems **unlikely**. ",
    "1. Look at the clip.\n\n- The speed is $v = \\frac{12}{4}$, in [m/s].\n- Answer so far: not sure\n",
)
_TEXTS = [(passage * (_CHARACTERS // len(passage) + 1))[:_CHARACTERS] for passage in _PASSAGES]


class ChoiceRow(QuestionRow):
    WARNINGS: ClassVar[Mapping[str, str]] = {"slow_pattern": "an output_regex is slow on long text"}
    blind_answers_are_guesses = True

    def plain_gold(self) -> str:
        return Question(self.message, original=self.is_original).gold

    def forms(self) -> list[tuple[str, str]]:
        forms = super().forms()
        return [*forms[:2], (f"{self.message.answer_prefix} ", ""), *forms[2:]]

    def perfect_answer(self) -> str | None:
        # If only the row's own pattern can read its answer, what that wants cannot be guessed.
        return None if self.message.output_regex and not self.working_form else super().perfect_answer()

    def blind_answers(self) -> dict[str, str]:
        letters = {option.letter.upper() for option in self.message.options if option.letter.isalpha()}
        letters = set() if self.perfect_answer() is None else letters
        return {f"always_{letter}": self.written(letter) for letter in sorted(letters) if len(letter) == 1}

    def warnings(self) -> Iterator[tuple[str, str]]:
        """With a pattern that is slow on ordinary text, a long right answer would score 0."""
        limit = self.scorer.settings.mcqa.regex_timeout_seconds
        seconds = limit * _SHARE_OF_LIMIT
        for pattern in self.message.output_regex:
            if _is_slow(pattern, seconds):
                slow = f"output_regex '{pattern[:80]}' takes over {seconds:g} s on {_CHARACTERS:,} characters"
                yield "slow_pattern", f"{slow} of ordinary text; past {limit:g} s a completion scores 0"
                return


@lru_cache(maxsize=1024)
def _is_slow(pattern: str, seconds: float) -> bool:
    run = _sandbox().caller(lambda: None)
    try:
        run("last_captures", pattern, _TEXTS, seconds, cpu_seconds=seconds * (len(_TEXTS) + 1))
    except CallFailed:
        return True
    return False


@cache
def _sandbox() -> Sandbox:
    sandbox = Sandbox(patterns.__name__, width=1, memory_bytes=1024 * MIB)
    atexit.register(sandbox.close)
    return sandbox
