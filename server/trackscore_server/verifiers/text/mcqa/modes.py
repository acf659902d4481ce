"""The four grading modes. Each finds the chosen letter in a trimmed completion, in linear time."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from trackscore.v1 import text_pb2 as pb
from trackscore_server.verifiers.text.latex import last_box
from trackscore_server.verifiers.text.mcqa.letters import is_letter
from trackscore_server.verifiers.text.mcqa.markdown import last_marked_letter
from trackscore_server.verifiers.text.mcqa.question import Question

_WRAPPER = "\\text{"
_SOLE_CAPITAL = re.compile("[^A-Za-z]*([A-Z])[^A-Za-z]*")
_LABEL = re.compile(r"([A-Z])\s*[:).-]")
_ANSWER_LINE = re.compile(r"answer\s*:\s*(.+)", re.IGNORECASE)


@dataclass(frozen=True)
class Mode:
    find: Callable[[str, Question], str | None]
    complaint: str
    """What to say when it finds nothing."""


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


_STRICT = Mode(_strict_boxed, "no option's capital letter in a last, closed \\boxed{}")
MODES: dict[int, Mode] = {
    pb.GRADING_MODE_UNSPECIFIED: _STRICT,
    pb.GRADING_MODE_STRICT_SINGLE_LETTER_BOXED: _STRICT,
    pb.GRADING_MODE_LENIENT_BOXED: Mode(
        _lenient_boxed, "neither an option's letter nor just one option's text in a last, closed \\boxed{}"
    ),
    pb.GRADING_MODE_LENIENT_ANSWER_COLON: Mode(
        _answer_colon, 'no option\'s letter or text after the first "Answer:"'
    ),
    pb.GRADING_MODE_LENIENT_ANSWER_COLON_MD: Mode(
        _answer_colon_markdown, 'no single option\'s letter after any "Answer:" or answer_prefix'
    ),
}
