"""Reads which option a final answer chooses."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from trackscore_server.verifiers.text.final import (
    DENIAL,
    HEDGE,
    LONGEST_LINE,
    Place,
    marked_answers,
    places,
    wrapped_answer,
)
from trackscore_server.verifiers.text.latex import undecorated
from trackscore_server.verifiers.text.mcqa.letters import latin_labels, nfkc

SEVERAL = "several"
"""In place of a letter: the answer hedges, or gives one option's letter with another's text."""

_TRIM = " .,;:!?'\"()[]{}<>-\u2013\u2014\u2018\u2019\u201c\u201d\u3001\u3002"
_LEAD_IN = re.compile(
    r"(?:(?:it(?: is|'s)|i (?:choose|pick|think)|the|option|choice|letter|either|both|probably|likely"
    r"|most|clearly|therefore|thus|选项|选)\b[ ,:]{0,2}){1,4}",
    re.IGNORECASE,
)
_LEADING_LETTER = re.compile(r"[(\[{<'\"\u2018\u201c]{0,3}([^\W\d_])(?![A-Za-z0-9])(.*)")
# "A" and "I" are words when a word follows them, unless it is one that could not follow the word.
_AS_WORD = r"[AI](?: (?!(?:or|and|is|because|since|as|but|which|seems)\b)[a-z0-9]|['\u2019][a-z])"
_WORD_OR_NAME = re.compile(rf"{_AS_WORD}|[a-z] (?!or\b|and\b)|.\.[A-Za-z]{{2}}|.-[a-z]|. ?[=+^]|.[_(]\S")
_LONE_CAPITAL = re.compile(rf"(?<![A-Za-z0-9\u00b0])(?<![0-9] )(?!{_AS_WORD})[A-Z](?![A-Za-z0-9]|-[a-z])")
_LISTED_SMALL_LETTER = re.compile(r"(?:^|\bor |\band |[(,/|&] ?)([a-z])(?=$|[).,/]| or\b)")
_NEW_CLAUSE = re.compile(r"(?<!\b[A-Za-z])[.!?;] |\b(?:because|since|as|which|while|whereas)\b")
_NEW_SENTENCE = re.compile(r"[.!?] ")


class Choices:
    """A question's options."""

    def __init__(self, options: Sequence[tuple[str, str]]) -> None:
        self._options = options
        self._letters = frozenset(letter for letter, _ in options)

    def chosen(self, text: str, *, mode: str | None, prefix: str = "") -> str | None:
        """The letter that the text finally gives, `SEVERAL`, or None. A `mode` says where to look."""
        first = None
        for place in _places(text, mode, prefix):
            first = first or place
            if choice := self.read(place, takes_text=mode != "strict_single_letter_boxed"):
                is_hedged = any(
                    self.read(Place(other, "whole")) not in (None, choice) for other in place.others
                )
                return SEVERAL if is_hedged else choice
        # Only now, so that a remark such as "the answer is clear from the fog" never hides a plain answer.
        if first and first.kind != "whole" and mode != "strict_single_letter_boxed":
            return self._in_sentence(_plain(first.text[:LONGEST_LINE]))
        return None

    def read(self, place: Place, *, takes_text: bool = True) -> str | None:
        """The letter of the option with which it starts, `SEVERAL`, or None."""
        if len(place.text) == 1 and place.text in self._letters:
            return place.text
        if place.kind == "whole" and len(place.text) > self._longest:
            return None
        text = _plain(place.text[: self._longest])
        if (bare := text.strip(_TRIM)).upper() in self._letters:
            return bare.upper()
        if takes_text and (letter := self._equal_to(bare)):
            return letter
        if 1 < len(bare) == len(self._letters.intersection(bare)):
            return SEVERAL
        lead_in = _LEAD_IN.match(text)
        letter, rest = self._start_of(text, takes_text)
        if lead_in and not letter:
            letter, rest = self._start_of(text[lead_in.end() :], takes_text)
        if letter and letter != SEVERAL and rest.strip(_TRIM):
            return (
                SEVERAL
                if self._goes_on_to_another(rest, letter)
                else None
                if place.kind == "whole"
                else letter
            )
        return letter

    def _start_of(self, text: str, takes_text: bool) -> tuple[str | None, str]:
        """The option whose letter, text or both come first, and what follows them."""
        found = _LEADING_LETTER.fullmatch(text)
        if found and (letter := found[1].upper()) in self._letters:
            owners, rest = self._text_at_start(found[2])
            if letter in owners:
                return letter, rest
            if not _WORD_OR_NAME.match(text, found.start(1)):
                # In "B. No project fails", the option "no" is only the start of a sentence.
                return (SEVERAL, "") if owners and not rest.strip(_TRIM) else (letter, found[2])
        owners, rest = self._text_at_start(text) if takes_text else ([], "")
        is_complete = not rest or rest[0] != " " or rest[1] in _TRIM or _NEW_CLAUSE.match(rest, 1)
        return (owners[0], rest) if owners and (is_complete or HEDGE.match(rest, 1)) else (None, "")

    def _text_at_start(self, text: str) -> tuple[list[str], str]:
        """The options with the longest text that it starts with, and what follows that."""
        for start in (text.lstrip(" .:,)]"), text.lstrip(_TRIM)):
            for option, pattern in self._patterns.items():
                if found := pattern.match(start):
                    return [letter for letter, own in self._texts if own.lower() == option], start[
                        found.end() :
                    ]
        return [], text

    def _goes_on_to_another(self, rest: str, letter: str) -> bool:
        """Whether it offers another option. To explain why one is wrong is no offer."""
        first, *later = _NEW_CLAUSE.split(rest, maxsplit=1)
        first, *more = _NEW_SENTENCE.split(first, maxsplit=1) if first.startswith(". ") else [first]
        if self._mentions(first, but=letter) and not (DENIAL.search(first) and not HEDGE.search(first)):
            return True
        for sentence in _NEW_SENTENCE.split(". ".join(more + later)):
            if self._mentions(sentence, but=letter) and not DENIAL.search(sentence):
                other, after = self._start_of(sentence.strip(_TRIM), takes_text=True)
                is_listed = other not in (None, letter) and not after[1:2].islower()
                if is_listed or HEDGE.search(sentence):
                    return True
        return False

    def _in_sentence(self, sentence: str) -> str | None:
        named = self._mentions(sentence)
        if len(named) > 1:
            return SEVERAL
        return named.pop() if named and not DENIAL.search(sentence) and not HEDGE.search(sentence) else None

    def _mentions(self, text: str, *, but: str = "") -> set[str]:
        """The options that it names, by letter or by text."""
        named = set[str]()
        own = next((option.lower() for letter, option in self._texts if letter == but), "")
        # The longest first, and each is then taken out, since one option's text may hold another's.
        for option, pattern in self._patterns.items():
            text, count = pattern.subn("#", text)
            if count and option not in own:
                named.add(next(letter for letter, other in self._texts if other.lower() == option))
        named.update(_LONE_CAPITAL.findall(text), map(str.upper, _LISTED_SMALL_LETTER.findall(text)))
        return (named & self._letters) - {but}

    def _equal_to(self, text: str) -> str | None:
        """Options may differ in case alone, as the genotypes Aa and AA do."""
        exact = [letter for letter, option in self._texts if option == text]
        alike = [letter for letter, option in self._texts if option.lower() == text.lower()]
        return next(iter(exact + alike), None) if text else None

    @cached_property
    def _texts(self) -> list[tuple[str, str]]:
        return [(letter, _plain(text).strip(_TRIM.replace("-", ""))) for letter, text in self._options]

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        """For each text as whole words and numbers, the longest first."""
        texts = sorted({text.lower() for _, text in self._texts if text}, key=lambda text: (-len(text), text))
        return {
            text: re.compile(
                rf"(?<![a-z0-9-])(?<![0-9][.,]){re.escape(text)}(?![a-z0-9]|[.,/][0-9])", re.IGNORECASE
            )
            for text in texts
        }

    @cached_property
    def _longest(self) -> int:
        return LONGEST_LINE + max((len(text) for _, text in self._options), default=0)


def _places(text: str, mode: str | None, prefix: str) -> Iterable[Place]:
    if mode is None:
        return places(text, prefix=prefix)
    box = wrapped_answer(text, boxes_only=True)
    if "boxed" in mode:
        return [box] if box else []
    if mode == "lenient_answer_colon":
        return marked_answers(text)
    return [*marked_answers(text, prefix), *([box] if box and prefix else [])]


def _plain(text: str) -> str:
    # A line break ends a sentence, so that letters on lines of their own are seen as a list.
    lines = (line for line in latin_labels(nfkc(text)).replace("\\boxed", "").splitlines() if line.strip())
    return ". ".join(filter(None, map(undecorated, lines))).replace("\\%", "%").replace("\\$", "$")
