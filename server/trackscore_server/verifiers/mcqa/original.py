"""NeMo Gym's four grading modes, for the original rewards. Each finds the chosen letter, in linear time."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, groupby
from operator import itemgetter
from string import ascii_uppercase

from trackscore_server.answers.final import last_box
from trackscore_server.verifiers.mcqa.question import Question, is_letter, latin_labels, nfkc

Payload = tuple[int, int, int]
"""Where the marker starts, and where its payload starts and ends."""

_MARKED_LINE = re.compile(r"answer[*_]{0,2}\s*:[*_\s]{0,2}(.+)", re.IGNORECASE)
_DECORATION = " \t\r\n`*_.,;:"
_DECORATION_RUN = re.compile(f"[{re.escape(_DECORATION)}]*")
_SPACE_RUN = re.compile(r"\s*")
_REST_OF_LINE = re.compile(".*")
_LEADING_LETTER = re.compile("[A-Za-z](?![A-Za-z0-9])")
_LAST_LONE_CAPITAL = re.compile(r".*(?<!\w)([A-Z])(?!\w)")
_SEPARATOR = r"(?:\s+|\s*[/|&,;]\s*|\s+(?i:or|and)\s+)"

_WRAPPER = "\\text{"
_SOLE_CAPITAL = re.compile("[^A-Za-z]*([A-Z])[^A-Za-z]*")
_LABEL = re.compile(r"([A-Z])\s*[:).-]")
_ANSWER_LINE = re.compile(r"answer\s*:\s*(.+)", re.IGNORECASE)


def last_marked_letter(text: str, question: Question) -> str | None:
    """The letter after the last usable "Answer:" or `answer_prefix`, through Markdown.

    A marker's payload is the rest of its line. One line can hold any number of prefixes, so reading each
    payload anew would take quadratic time. Instead a line is read once, and asked about each payload's start.
    """
    text = nfkc(text)
    searches = [_prefix_payloads(text, question.prefix)] if question.prefix else []
    searches.append(_answer_payloads(text))
    # Of equals, `max` keeps the first, which is the prefix's.
    letters = chain.from_iterable(_letters(text, payloads, question) for payloads in searches)
    return max(letters, key=itemgetter(0), default=(0, None))[1]


class _Run:
    """Finds where a run of characters ends, from places that never go back, reading each run once."""

    def __init__(self, pattern: re.Pattern[str], text: str) -> None:
        self._pattern, self._text, self._end = pattern, text, -1

    def end_from(self, place: int) -> int:
        if place > self._end:
            run = self._pattern.match(self._text, place)
            assert run
            self._end = run.end()
        return self._end


def _prefix_payloads(text: str, prefix: str) -> Iterator[Payload]:
    line = _Run(_REST_OF_LINE, text)
    for found in re.finditer(re.escape(prefix) + _SPACE_RUN.pattern, text, re.IGNORECASE):
        yield found.start(), found.end(), line.end_from(found.end())


def _answer_payloads(text: str) -> Iterator[Payload]:
    for found in _MARKED_LINE.finditer(text):
        # The emphasis that opens "**Answer" is part of the marker, so a prefix that includes it ties.
        before = text[max(found.start() - 2, 0) : found.start()]
        yield found.start() - len(before) + len(before.rstrip("*_")), *found.span(1)


def _letters(text: str, payloads: Iterator[Payload], question: Question) -> Iterator[tuple[int, str]]:
    """The marker's place and the letter, for each payload that gives an allowed one."""
    for end, on_one_line in groupby(payloads, key=itemgetter(2)):
        line, previous, offset = None, 0, 0
        for marker, start, _ in on_one_line:
            if line is None:
                line = _Line(latin_labels(text[start:end]), question.letters)
            else:
                offset += len(latin_labels(text[previous:start]))
            previous = start
            if letter := question.allowed(line.letter_from(offset)):
                yield marker, letter


class _Line:
    def __init__(self, text: str, letters: frozenset[str]) -> None:
        self._text = text.rstrip().rstrip(_DECORATION)
        self._spaces, self._decoration = _Run(_SPACE_RUN, self._text), _Run(_DECORATION_RUN, self._text)
        self._hedge, last_hedge = _hedge_patterns(letters)
        self._last_hedge_at = found.start(1) if (found := last_hedge.match(self._text)) else -1
        self._last_capital_at = found.start(1) if (found := _LAST_LONE_CAPITAL.match(self._text)) else -1
        self._start = -1
        self._letter: str | None = None

    def letter_from(self, place: int) -> str | None:
        """What the payload that starts here chooses. Places must not go back."""
        start = self._decoration.end_from(self._spaces.end_from(min(place, len(self._text))))
        if start != self._start:
            self._start, self._letter = start, self._choose(start)
        return self._letter

    def _choose(self, start: int) -> str | None:
        # The first letter is asked about apart: the marker may touch it, but is no part of the payload.
        if self._last_hedge_at > start or self._hedge.match(self._text, start):
            return None
        if start == len(self._text) - 1 or _LEADING_LETTER.match(self._text, start):
            return self._text[start].upper()
        return self._text[self._last_capital_at] if self._last_capital_at > start else None


@lru_cache(maxsize=256)
def _hedge_patterns(letters: frozenset[str]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Patterns for two different options side by side, as in "A or B": right here, and last on the line."""
    capitals = "".join(sorted(letters.intersection(ascii_uppercase)))
    letter = f"[{capitals}{capitals.lower()}]" if capitals else "(?!)"
    hedge = rf"({letter}){_SEPARATOR}(?!(?i:\1)){letter}(?![A-Za-z])"
    return re.compile(hedge), re.compile(f".*(?<![A-Za-z]){hedge}")


def _strict_boxed(text: str, question: Question) -> str | None:
    box = last_box(text)
    return None if box is None else _boxed_letter(_unwrap(box.strip()), question)


def _lenient_boxed(text: str, question: Question) -> str | None:
    if (box := last_box(text)) is None:
        return None
    return _boxed_letter(_unwrap(box.strip()), question) or question.only_option_within(box)


def _answer_colon(text: str, question: Question) -> str | None:
    if not (line := _ANSWER_LINE.search(text)):
        return None
    answer = _unwrap(line[1]).strip()
    return (is_letter(answer) and question.allowed(answer.upper())) or question.option_equal_to(answer)


def _answer_colon_markdown(text: str, question: Question) -> str | None:
    return last_marked_letter(text, question) or (_strict_boxed(text, question) if question.prefix else None)


def _boxed_letter(content: str, question: Question) -> str | None:
    found = _SOLE_CAPITAL.fullmatch(content) or _LABEL.match(content)
    return question.allowed(found[1]) if found else None


def _unwrap(text: str) -> str:
    """Without any number of enclosing `\\text{` and `}`. It moves indices: slicing would be quadratic."""
    start, end = 0, len(text)
    while text.startswith(_WRAPPER, start, end) and text[end - 1] == "}":
        start, end = start + len(_WRAPPER), end - 1
        while start < end and text[start].isspace():
            start += 1
        while start < end and text[end - 1].isspace():
            end -= 1
    return text[start:end]


ORIGINAL_MODES: dict[str, Callable[[str, Question], str | None]] = {
    "strict_single_letter_boxed": _strict_boxed,
    "lenient_boxed": _lenient_boxed,
    "lenient_answer_colon": _answer_colon,
    "lenient_answer_colon_md": _answer_colon_markdown,
}
