"""The few words of a text that a line of the list has room for."""

import re
import unicodedata
from typing import NamedTuple

from trackscore_tools.view.schema import as_words

_CHARACTERS, _BEFORE_A_MATCH = 200, 25
_WORD = re.compile(r"[^\W_]+")
_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"


class Excerpt(NamedTuple):
    before: str
    match: str = ""
    after: str = ""


def of_completion(text: str, searched: str) -> Excerpt:
    """Around what was searched for, else the answer, else the end."""
    if found := around_words(text, searched):
        return found
    if (start := text.rfind("<answer>")) < 0:
        start = max(len(text) - _CHARACTERS // 2, 0)
    return Excerpt(_ELLIPSIS * bool(start) + text[start : start + _CHARACTERS])


def around_words(text: str, searched: str) -> Excerpt | None:
    """It matches as the index does: by words in a row, whatever their case, their accents and the gaps.

    >>> around_words("A preRED fence; a Red, fénce.", "red fence")
    Excerpt(before='A preRED fence; a ', match='Red, fénce', after='.')
    """
    if not (words := _WORD.findall(as_words(_plain(searched)))):
        return None
    phrase, plain = r"[\W_]*".join(map(re.escape, words)), _plain(text)
    # Whole words first, and then the start of the last one. Scripts without spaces have neither.
    for pattern in (rf"(?<![^\W_]){phrase}(?![^\W_])", rf"(?<![^\W_]){phrase}", phrase):
        if found := re.search(pattern, plain, re.IGNORECASE):
            return around(text, *found.span())
    return None


def around(text: str, start: int, end: int) -> Excerpt:
    first = max(start - _BEFORE_A_MATCH, 0)
    match = text[start:end][:_CHARACTERS]
    return Excerpt(
        _ELLIPSIS * bool(first) + text[first:start], match, text[end : end + _CHARACTERS - len(match)]
    )


def _plain(text: str) -> str:
    """Without accents, and of the same length."""
    return (
        text
        if text.isascii()
        else text.translate({ord(c): unicodedata.normalize("NFD", c)[0] for c in {*text}})
    )
