"""A multiple-choice row, checked and ready to match answers against."""

import reprlib
from functools import cached_property

from trackscore.v1.text_pb2 import McqaRow
from trackscore_server.answers.final import Place, bare_gold
from trackscore_server.verifiers.base import InvalidRow
from trackscore_server.verifiers.text.mcqa.choice import SEVERAL, Choices
from trackscore_server.verifiers.text.mcqa.letters import is_letter, nfkc
from trackscore_server.verifiers.text.scores import required_gold

# Searching costs up to the prefix's length times the completion's.
_MAX_PREFIX_CHARACTERS = 256


def fold(text: str) -> str:
    return " ".join(text.lower().split())


def gold_letter(gold: str, choices: Choices) -> str | None:
    """A gold may be written as an answer may."""
    bare = bare_gold(gold)
    letter = bare.strip("().") if is_letter(bare.strip("().")) else choices.read(Place(bare, "whole"))
    return letter.upper() if letter and letter != SEVERAL else None


class Question:
    def __init__(self, row: McqaRow, *, original: bool) -> None:
        self.original, self.prefix = original, nfkc(row.answer_prefix)
        self._options = [(item.letter.upper(), item.text) for item in row.options if is_letter(item.letter)]
        self.letters = frozenset(letter for letter, _ in self._options)
        self.choices = Choices(self._options)
        gold = required_gold(row.expected_answer).strip()
        self.gold = (gold if original else gold_letter(gold, self.choices) or gold).upper()
        if not is_letter(self.gold):
            raise InvalidRow(f"expected_answer must be one letter, not {reprlib.repr(row.expected_answer)}")
        if len(self.prefix) > _MAX_PREFIX_CHARACTERS:
            raise InvalidRow(f"answer_prefix is longer than {_MAX_PREFIX_CHARACTERS} characters")

    def allowed(self, letter: str | None) -> str | None:
        return letter if letter in self.letters else None

    def option_equal_to(self, text: str) -> str | None:
        folded = fold(text)
        return next((letter for letter, option in self._folded_options if option == folded), None)

    def only_option_within(self, text: str) -> str | None:
        folded = fold(text)
        letters = {letter for letter, option in self._folded_options if option and option in folded}
        return letters.pop() if len(letters) == 1 else None

    @cached_property
    def _folded_options(self) -> list[tuple[str, str]]:
        return [(letter, fold(text)) for letter, text in self._options]
