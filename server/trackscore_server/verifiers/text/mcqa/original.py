"""NeMo Gym's four grading modes, for the original rewards. Each finds the chosen letter, in linear time."""

import re
from collections.abc import Callable

from trackscore_server.answers.latex import last_box
from trackscore_server.verifiers.text.mcqa.letters import is_letter
from trackscore_server.verifiers.text.mcqa.markdown import last_marked_letter
from trackscore_server.verifiers.text.mcqa.question import Question

_WRAPPER = "\\text{"
_SOLE_CAPITAL = re.compile("[^A-Za-z]*([A-Z])[^A-Za-z]*")
_LABEL = re.compile(r"([A-Z])\s*[:).-]")
_ANSWER_LINE = re.compile(r"answer\s*:\s*(.+)", re.IGNORECASE)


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
