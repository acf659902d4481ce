"""Takes LaTeX's and Markdown's decoration off an answer, and finds a box as the original rewards do."""

import re

BOX = "\\boxed{"
NO_BOX = "the last \\boxed{ is missing or never closed"
_BRACE = re.compile("[{}]")
_FONT = re.compile(
    r"\\(?:text(?:bf|it|rm|sf|tt|normal)?|math(?:bf|it|rm|sf)|mbox|boldsymbol|underline|emph) ?\{([^{}]*)\}"
)
_UNSEEN = re.compile(r"(?<!\\)\\(?:[()\[\]!]|displaystyle|(?:left|right)(?![a-z])\.?)|(?<!\\)\$|`")
_SPACE = re.compile(r"(?<!\\)\\(?:[,;: ]|q?quad)|~|\s")
# Between two operands, stars are a product or a power.
_EMPHASIS = re.compile(r"(?<![\w)}])\*+|\*+(?![\w({\\])|(?<!\S)_{1,2}|_{1,2}(?![\w{\\(])")
_ESCAPED = re.compile(r"\\([%$&#_])")
_DEEPEST_FONT = 4


def undecorated(text: str) -> str:
    """Without fonts, emphasis and the delimiters of formulas, and with single spaces.

    >>> undecorated(r"**$\\textbf{(B)}\\ 2 * 3$**")
    '(B) 2 * 3'
    """
    for _ in range(_DEEPEST_FONT):
        text, count = _FONT.subn(r"\1", text)
        if not count:
            break
    text = " ".join(_SPACE.sub(" ", _UNSEEN.sub("", text)).split())
    return " * ".join(_EMPHASIS.sub("", part) for part in text.split(" * ")).strip()


def unescaped(text: str) -> str:
    return _ESCAPED.sub(r"\1", text)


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
