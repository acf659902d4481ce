"""Finds the answer in a completion, in linear time."""

import re
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

_OPEN = re.compile("<answer>", re.IGNORECASE)
_CLOSE = re.compile("</answer>", re.IGNORECASE)
_FENCE = re.compile(r"(`{3,}|~{3,})[ \t]*(?:[A-Za-z][\w+-]*)?")
# A word counts as the block's language only if more follows it, since `none` can be all that a block holds.
_LANGUAGE = re.compile(r"[ \t]*[A-Za-z][\w+-]{0,20}(?=[ \t]*(?:[\[{<]|\r?\n\s*\S))")
_PUNCTUATION = " \t\r\n.,;:!?*_`'\"\u3002"


class _Read(Protocol):
    @property
    def unreadable(self) -> bool: ...


_Answer = TypeVar("_Answer", bound=_Read)


def find_answer(text: str, *, require_tags: bool, lenient: bool, salvage: bool = False) -> str | None:
    """The trimmed answer, or None.

    >>> find_answer("<answer>1</answer> <ANSWER> 2 </answer> <answer>3", require_tags=True, lenient=False)
    '2'
    """
    if lenient:
        text = text.rpartition("</think>")[2]
        if "<think>" in text:
            return None

    span, place = None, 0
    while (opening := _OPEN.search(text, place)) and (closing := _CLOSE.search(text, opening.end())):
        span, place = (opening.end(), closing.start()), closing.end()
    if salvage and opening and not span:
        # A stop string removes the closing tag.
        span = opening.end(), len(text)
    if not span:
        return None if require_tags else text.strip()
    start, end = span
    while lenient and (opening := _OPEN.search(text, start, end)):
        start = opening.end()
    return text[start:end].strip()


def read_leniently(
    completion: str, read: Callable[[str], _Answer], *, require_tags: bool, salvage: bool
) -> _Answer | None:
    """What `read` makes of the answer after the reasoning; None if there is none."""
    text = find_answer(completion, require_tags=require_tags, lenient=True, salvage=salvage)
    if text is None:
        return None
    answer = read(text)
    if salvage and answer.unreadable:
        # The unclosed <answer> may have been a stray one, after an answer that needs no tags.
        whole = find_answer(completion, require_tags=require_tags, lenient=True)
        if whole is not None and whole != text and not (other := read(whole)).unreadable:
            return other
    return answer


def why_no_answer(text: str) -> str:
    """For a text in which `read_leniently` found none."""
    if "<think>" in text.rpartition("</think>")[2]:
        return "the <think> is never closed"
    return "no <answer>...</answer> pair after the reasoning"


def unfence(answer: str) -> str:
    """Without a Markdown fence that goes round all of it."""
    fence = _FENCE.match(answer)
    if fence and answer.endswith(fence[1], fence.end()):
        return answer[fence.end() :].rstrip(answer[0]).strip()
    return answer


class Parts(NamedTuple):
    """An answer that may have prose round its JSON."""

    body: str
    """The last fenced block, or else the whole answer."""
    is_fenced: bool
    json: str
    """All of a fenced block; else from the first `[` or `{` to the last `]` or `}`. It may be empty."""
    json_start: int
    """Its place in `body`."""

    @property
    def core(self) -> str:
        """The body without the punctuation round it."""
        return self.body.strip(_PUNCTUATION)


def split_answer(answer: str) -> Parts:
    """
    >>> split_answer("Here it is: [1, 2]. Done!").json, split_answer("[1] or ```json\\n[2]\\n```").json
    ('[1, 2]', '[2]')
    """
    if (fences := answer.count("```")) > 1:
        # Fences pair up from the left, so an odd one at the end opens a block that is never closed.
        block = answer.rsplit("```", 2 + fences % 2)[1].strip("`")
        language = _LANGUAGE.match(block)
        block = block[language.end() if language else 0 :].strip()
        return Parts(block, True, block, 0)
    square, curly = answer.find("["), answer.find("{")
    start = max(square, curly) if min(square, curly) < 0 else min(square, curly)
    end = max(answer.rfind("]"), answer.rfind("}")) + 1
    return Parts(answer, False, answer[start:end], start) if 0 <= start < end else Parts(answer, False, "", 0)
