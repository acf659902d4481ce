"""Finds the answer in a completion, in one pass."""

import re

_OPEN = re.compile("<answer>", re.IGNORECASE)
_CLOSE = re.compile("</answer>", re.IGNORECASE)
_FENCE = re.compile(r"(`{3,}|~{3,})[ \t]*(?:[A-Za-z][\w+-]*)?")


def find_answer(text: str, *, require_tags: bool, lenient: bool) -> str | None:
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
    if span:
        start, end = span
        while lenient and (opening := _OPEN.search(text, start, end)):
            start = opening.end()
        text = text[start:end]
    elif require_tags:
        return None
    return _unfence(text.strip()) if lenient else text.strip()


def _unfence(answer: str) -> str:
    fence = _FENCE.match(answer)
    if fence and answer.endswith(fence[1], fence.end()):
        return answer[fence.end() :].rstrip(answer[0]).strip()
    return answer
