"""A multiple-choice row, and which of its options a final answer chooses."""

import re
import reprlib
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

from trackscore.v1.text_pb2 import McqaRow
from trackscore_server.answers.final import (
    DENIAL,
    HEDGE,
    LONGEST_LINE,
    Place,
    bare_gold,
    marked_answers,
    places,
    undecorated,
    unescaped,
    wrapped_answer,
)
from trackscore_server.verifiers.base import InvalidRow
from trackscore_server.verifiers.text import required_gold

# The first four option labels in Arabic, then in Bengali.
_LABELS = [
    (label, f" {letter}")
    for labels in ("\u0623\u0628\u062c\u062f", "\u0985\u09ac\u09a1\u09a2")
    for label, letter in zip(labels, "ABCD", strict=True)
]
_SHORT_RUN = 64
_LONG_NON_ASCII_RUN = re.compile(f"(?<![^\\x00-\\x7f])[^\\x00-\\x7f]{{{_SHORT_RUN},}}")
_LONG_MARK_RUN = re.compile(b"(?<![^\\x00])[^\\x00]{%d,}" % _SHORT_RUN)

SEVERAL = "several"
"""In place of a letter: the answer hedges, or gives one option's letter with another's text."""

_TRIM = " .,;:!?'\"()[]{}<>-\u2013\u2014\u2018\u2019\u201c\u201d\u3001\u3002"
# A dash or a point before a digit is a part of the number.
_LEADING_TRIM = re.compile(rf"\A(?:(?![-.][0-9\\])[{re.escape(_TRIM)}])+")
_AFTER_LETTER = re.compile(r"\A[.:)\]]")
_EXPLANATION = re.compile(r"\n[\n*#_ ]{0,9}(?:Explanation|Reason(?:ing)?|Justification)\b")
_IS_RIGHT = re.compile(r"\)? is (?:the )?(?:correct|right|best|answer)(?: answer| option| choice)?\.?")
_IS_WRONG = re.compile(r"\)? is(?: not|n't| incorrect| wrong)")
_NOT_A_SENTENCE = re.compile(r"[+*^\\]|\bno \w", re.IGNORECASE)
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

# Searching costs up to the prefix's length times the completion's.
_MAX_PREFIX_CHARACTERS = 256


def is_letter(text: str) -> bool:
    return len(text) == 1 and text.isalpha()


def latin_labels(text: str) -> str:
    if not text.isascii():
        for label, latin in _LABELS:
            text = text.replace(label, latin)
    return text


def nfkc(text: str) -> str:
    """NFKC. Python orders combining marks in quadratic time, so long runs are put in order for it."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", _LONG_NON_ASCII_RUN.sub(lambda run: _in_order(run[0]), text))


def _in_order(text: str) -> str:
    """An equivalent text, decomposed, whose long runs of marks are sorted by combining class."""
    text = "".join(
        unicodedata.normalize("NFKD", text[start : start + _SHORT_RUN])
        for start in range(0, len(text), _SHORT_RUN)
    )
    pieces, done = [], 0
    for run in _LONG_MARK_RUN.finditer(bytes(map(unicodedata.combining, text))):
        marks = sorted(text[run.start() : run.end()], key=unicodedata.combining)
        pieces += [text[done : run.start()], "".join(marks)]
        done = run.end()
    return "".join([*pieces, text[done:]])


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
                    self.read(Place(other, "marked")) not in (None, choice) for other in place.others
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
        written = _EXPLANATION.split(place.text, maxsplit=1)[0] if place.kind == "whole" else place.text
        if place.kind == "whole" and len(written) > self._longest:
            return None
        text = _plain(written[: self._longest])
        if (bare := _trimmed(text)).upper() in self._letters:
            return bare.upper()
        if takes_text and (letter := self._equal_to(bare)):
            return letter
        if 1 < len(bare) == len(self._letters.intersection(bare)):
            return SEVERAL
        letter, rest = self._start_of(text, takes_text)
        if not letter and (lead_in := _LEAD_IN.match(text)):
            letter, rest = self._start_of(text[lead_in.end() :], takes_text)
        if letter in (None, SEVERAL) or _trimmed(rest) in ("", letter) or _IS_RIGHT.fullmatch(rest):
            return letter
        assert letter
        if self._goes_on_to_another(rest, letter):
            return SEVERAL
        return None if place.kind == "whole" or _IS_WRONG.match(rest) else letter

    def _start_of(self, text: str, takes_text: bool) -> tuple[str | None, str]:
        """The option whose letter, text or both come first, and what follows them."""
        found = _LEADING_LETTER.fullmatch(text)
        if found and (letter := found[1].upper()) in self._letters:
            owners, rest = self._text_at_start(_AFTER_LETTER.sub("", found[2], count=1))
            if letter in owners:
                return letter, rest
            if not _WORD_OR_NAME.match(text, found.start(1)):
                # In "B. No project fails", the option "no" is only the start of a sentence.
                return (SEVERAL, "") if owners and not _trimmed(rest) else (letter, found[2])
        owners, rest = self._text_at_start(text) if takes_text else ([], "")
        is_complete = not rest or rest[0] != " " or rest[1] in _TRIM or _NEW_CLAUSE.match(rest, 1)
        return (owners[0], rest) if owners and (is_complete or HEDGE.match(rest, 1)) else (None, "")

    def _text_at_start(self, text: str) -> tuple[list[str], str]:
        """The options with the longest text that it starts with, and what follows that."""
        start = _LEADING_TRIM.sub("", text, count=1)
        for option, pattern in self._patterns.items():
            if found := pattern.match(start):
                owners = [letter for letter, own in self._texts if own.lower() == option]
                return owners, start[found.end() :]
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
        is_plain = not any(sign.search(sentence) for sign in (DENIAL, HEDGE, _NOT_A_SENTENCE))
        return named.pop() if named and is_plain else None

    def _mentions(self, text: str, *, but: str = "") -> set[str]:
        """The options that it names, by letter or by text."""
        named = set[str]()
        # To repeat a part of the chosen option's text is no hedge, unless "or" makes it one.
        own = next((option for letter, option in self._texts if letter == but and not HEDGE.search(text)), "")
        # The longest first, and each is then taken out, since one option's text may hold another's.
        for option, pattern in self._patterns.items():
            text, count = pattern.subn("#", text)
            if count and not pattern.search(own):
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
        return [(letter, _trimmed(_plain(text))) for letter, text in self._options]

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        """For each text as whole words and numbers, the longest first."""
        texts = sorted({text.lower() for _, text in self._texts if text}, key=lambda text: (-len(text), text))
        return {text: re.compile(_whole(text), re.IGNORECASE) for text in texts}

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


def _whole(text: str) -> str:
    """A pattern for the text as whole words. A number must not be a part of a formula, as in 7/2."""
    before = r"(?<![!-'*+\-./0-9@A-Z\\^_a-z{])(?<![0-9],)" if text[0].isdigit() else "(?<![a-z0-9-])"
    after = r"(?![a-z0-9/\\^*+!}%]|[.,][0-9])" if text[-1].isdigit() else "(?![a-z0-9])"
    return before + re.escape(text) + after


def _trimmed(text: str) -> str:
    return _LEADING_TRIM.sub("", text, count=1).rstrip(_TRIM)


def _plain(text: str) -> str:
    # A line break ends a sentence, so that letters on lines of their own are seen as a list.
    lines = (line for line in latin_labels(nfkc(text)).replace("\\boxed", "").splitlines() if line.strip())
    plain = ". ".join(filter(None, map(undecorated, lines)))
    return unescaped(plain).replace("\\dfrac", "\\frac").replace("\u2212", "-")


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
