"""Finds LaTeX boxes."""

import re

BOX = "\\boxed{"
NO_BOX = "the last \\boxed{ is missing or never closed"
_BRACE = re.compile("[{}]")


def last_box(text: str) -> str | None:
    """What the last `\\boxed{` holds; None if there is none, or it is unclosed. Escaped braces count."""
    start = text.rfind(BOX)
    if start < 0:
        return None
    start, depth = start + len(BOX), 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[start : brace.start()]
    return None
