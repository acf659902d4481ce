"""Brings the many ways of writing a letter to one."""

import re
import unicodedata

# The first four option labels in Arabic, then in Bengali.
_LABELS = [
    (label, f" {letter}")
    for labels in ("\u0623\u0628\u062c\u062f", "\u0985\u09ac\u09a1\u09a2")
    for label, letter in zip(labels, "ABCD", strict=True)
]
_SHORT_RUN = 64
_LONG_NON_ASCII_RUN = re.compile(f"(?<![^\\x00-\\x7f])[^\\x00-\\x7f]{{{_SHORT_RUN},}}")
_LONG_MARK_RUN = re.compile(b"(?<![^\\x00])[^\\x00]{%d,}" % _SHORT_RUN)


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
