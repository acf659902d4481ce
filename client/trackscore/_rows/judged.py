"""Rows that need the judge as messages. Types are checked here; the server judges the values."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from trackscore._errors import InvalidRowError
from trackscore._rows import values
from trackscore._rows.prompts import last_question
from trackscore._rows.text import lettered_options
from trackscore._rows.values import Fields, as_list, as_text, as_text_or_number
from trackscore.v1 import judged_pb2 as pb

MOST_GOLDS, MOST_QUESTIONS = 64, 256
# CapRL puts each option on a line of the question, as "   - A) text".
_OPTION_LINE = re.compile(r"^[ \t\xa0*\u2013\u2014-]{0,16}\(?([A-Z])[).:](.*)", re.MULTILINE)
_ANSWER_TURN = re.compile(r'"role":\s*"answer"')
_LIST_OF_QUESTIONS = re.compile(
    r"""\s*\[\s*(?:[\[(]\s*["'][^\n]{0,2000}?\\n|\{\s*["'](?:question|answer)["'])"""
)


class CaptionQuestion(NamedTuple):
    question: str
    options: list[tuple[str, str]]
    """Each letter and text."""
    answer: str


def fill_judge(message: pb.JudgeRow, row: Fields) -> None:
    message.question = values.sendable(own_question(row) or last_question(row))
    gold = values.get(row, "expected_answer")
    gold = _inside(row, "metadata", "expected_answer") if gold is None else gold
    golds = items if isinstance(items := values.plain(gold), list | tuple) else [gold]
    values.check_count(len(golds), "gold answers", most=MOST_GOLDS)
    message.expected_answers.extend(as_text_or_number(one, "expected_answer") for one in golds)
    if (pattern := _inside(row, "template_metadata", "output_regex")) is not None:
        message.output_regex = as_text(pattern, "output_regex")


def own_question(row: Fields) -> str:
    """Empty if the row leaves that to its prompt."""
    question = values.get(row, "question")
    question = _inside(row, "extra_info", "question") if question is None else question
    return "" if question is None else as_text(question, "question").strip()


def fill_caption(message: pb.CaptionRow, row: Fields) -> None:
    for question, options, answer in caption_questions(row):
        added = message.questions.add(question=question, expected_answer=answer)
        for letter, text in options:
            added.options.add(letter=letter, text=text)


def caption_questions(row: Fields) -> list[CaptionQuestion]:
    """From `questions`, or from one of CapRL's layouts. Raises `InvalidRowError`.

    >>> caption_questions({"qa_list": [["Who?\\n   - A) a cat\\n   - B) a dog", "B"]]})
    [CaptionQuestion(question='Who?', options=[('A', 'a cat'), ('B', 'a dog')], answer='B')]
    """
    items = as_list(_decoded(_stored_questions(row), "questions"), "questions")
    values.check_count(len(items), "questions", most=MOST_QUESTIONS)
    questions = []
    for index, item in enumerate(items):
        try:
            questions.append(_question(item))
        except InvalidRowError as error:
            raise InvalidRowError(f"questions[{index}]: {error}") from None
    return questions


def has_caption_questions(row: Fields) -> bool:
    """Whether a row that names no verifier is laid out as a caption's."""
    if values.get(row, "qa_list") is not None or (_is_list(row.get("questions")) and "question" not in row):
        return True
    if isinstance(turns := row.get("message"), str) and _ANSWER_TURN.search(turns):
        return True
    gold = values.plain(row.get("expected_answer"))
    if isinstance(gold, str):
        return bool(_LIST_OF_QUESTIONS.match(gold))
    first = values.plain(gold[0]) if _is_list(gold) else None
    if isinstance(first, list | tuple):
        return bool(first and isinstance(first[0], str) and _OPTION_LINE.search(first[0]))
    return isinstance(first, Mapping) and "question" in first


def _stored_questions(row: Fields) -> Any:
    for name in ("questions", "qa_list", "expected_answer"):
        if (questions := values.get(row, name)) is not None:
            return questions
    # CapRL's picture rows keep them as the last turn of a chat.
    turns = _decoded(values.get(row, "message"), "message")
    last = turns[-1] if _is_list(turns) else None
    return last.get("content") if isinstance(last, Mapping) and last.get("role") == "answer" else None


def _decoded(value: Any, name: str) -> Any:
    """A list that was stored as text, in JSON or as Python prints it."""
    if not isinstance(value, str):
        return values.plain(value)
    for decode in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return decode(value)
    raise values.mistyped(name, "a list", value)


def _question(item: Any) -> CaptionQuestion:
    if not isinstance(item, Mapping):
        if not (_is_list(item) and len(item) == 2):
            raise values.mistyped("it", "an object, or a question and its letter", item)
        item = {"question": item[0], "answer": item[1]}
    question = as_text(values.get(item, "question"), "question")
    answer = as_text_or_number(values.get(item, "answer"), "answer")
    for name in ("options", "choices"):
        if options := values.plain(values.get(item, name)):
            return CaptionQuestion(question.strip(), list(lettered_options(options)), answer)
    lines = list(_OPTION_LINE.finditer(question))
    # A line of the question itself may start with an initial.
    first = max((index for index, line in enumerate(lines) if line[1] == "A"), default=None)
    if first is None:
        raise InvalidRowError("it has no options, and its text has no line such as 'A) text'")
    listed = [(line[1], line[2].strip()) for line in lines[first:]]
    return CaptionQuestion(question[: lines[first].start()].strip(), listed, answer)


def _inside(row: Fields, table: str, name: str) -> Any:
    return values.get(inner, name) if isinstance(inner := row.get(table), Mapping) else None


def _is_list(value: Any) -> bool:
    """Whether it is a list with something in it."""
    items = values.plain(value)
    return isinstance(items, Sequence) and not isinstance(items, str | bytes) and len(items) > 0
