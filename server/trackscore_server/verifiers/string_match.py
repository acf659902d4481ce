"""Scores a word or a phrase, which must be the gold's. A near miss earns nothing."""

import re
from collections.abc import Sequence

from trackscore.v1 import text_pb2 as pb
from trackscore.v1.scoring_pb2 import Score
from trackscore_server.answers.final import (
    LONGEST_LINE,
    Place,
    bare_gold,
    first_sentence,
    marked_answers,
    places,
    undecorated,
    unescaped,
    wrapped_answer,
)
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction, Verifier, register
from trackscore_server.verifiers.math.quantities import read_quantity
from trackscore_server.verifiers.mcqa.question import nfkc
from trackscore_server.verifiers.text import (
    NO_FINAL_ANSWER,
    SEVERAL_ANSWERS,
    QuestionRow,
    answer_texts,
    answered,
    required_gold,
    score_each,
    unanswered,
)
from trackscore_server.verifiers.workspace import workspace

_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019", "\u300c": "\u300d"}
_STOPS = ".!?\u3002"
# Before a single letter, "A" is more likely an item of a list.
_ARTICLE = re.compile(r"(?<!\S)(?:the|an?) (?=\w\w)", re.IGNORECASE)
_SPACE_BY_NO_WORD = re.compile(r"(?<![A-Za-z0-9]) | (?![A-Za-z0-9])")
_SIGNS_AS_UNITS = ("", "%", "\u00b0", "$")
_LONGEST_PHRASE_WORDS = 12


@register("string_match")
class StringMatchVerifier(Verifier):
    ROW = QuestionRow

    def score(
        self, *, row: pb.StringMatchRow, predictions: Sequence[Prediction], context: Context
    ) -> list[Score]:
        gold, mode = required_gold(bare_gold(row.expected_answer)), row.extraction_mode
        if mode not in pb.ExtractionMode.values():
            raise InvalidRow(f"extraction_mode {mode} is unknown to this server; upgrade it")

        def score_text(text: str) -> Score:
            return match_score(text, gold, mode=mode, case_sensitive=row.case_sensitive)

        with workspace(predictions, context.keep_alive, rows=[row]):
            return score_each(answer_texts(predictions), score_text, context)


def match_score(text: str, gold: str, *, mode: int = 0, case_sensitive: bool = False) -> Score:
    """For what follows the reasoning. `mode` is an `ExtractionMode`."""

    def is_right(answer: str) -> bool:
        return len(answer) <= LONGEST_LINE + 2 * len(gold) and _same(gold, answer, case_sensitive)

    place = _final_answer(text, mode)
    if not (place and place.text):
        return unanswered(NO_FINAL_ANSWER)
    # A stop may end the answer's sentence, or be a part of it, as in "St. Louis".
    answer = place.text if place.kind != "marked" or is_right(place.text) else first_sentence(place.text)
    if not all(map(is_right, place.others)):
        return unanswered(SEVERAL_ANSWERS)
    if is_right(answer):
        return answered(right=True, extracted=answer)
    is_prose = (
        place.kind == "whole" and len(answer.split(None, _LONGEST_PHRASE_WORDS)) > _LONGEST_PHRASE_WORDS
    )
    return unanswered(NO_FINAL_ANSWER) if is_prose else answered(right=False, extracted=answer[:LONGEST_LINE])


def _final_answer(text: str, mode: int) -> Place | None:
    if mode == pb.EXTRACTION_MODE_BOXED:
        return wrapped_answer(text, boxes_only=True)
    if mode == pb.EXTRACTION_MODE_FULL_RESPONSE:
        return Place(text, "whole")
    if mode == pb.EXTRACTION_MODE_LAST_LINE:
        text = text.rpartition("\n")[2].strip()
    elif mode == pb.EXTRACTION_MODE_FINAL_ANSWER:
        # A marker that a box or tags come after has been overruled, and one that they hold is found anyway.
        marked, wrapped = next(marked_answers(text), None), wrapped_answer(text)
        if marked and wrapped and text.rfind(marked.text) > text.rfind(wrapped.text):
            return marked
    return next(places(text))


def _same(gold: str, answer: str, case_sensitive: bool) -> bool:
    gold, answer = _bare(gold), _bare(answer)
    numbers = read_quantity(gold), read_quantity(answer)
    if all(n.value is not None and n.unit in _SIGNS_AS_UNITS and not n.formula.isalpha() for n in numbers):
        units = {number.unit for number in numbers} - {""}
        return numbers[0].value == numbers[1].value and len(units) < 2
    gold, answer = (_SPACE_BY_NO_WORD.sub("", _ARTICLE.sub("", _as_typed(text))) for text in (gold, answer))
    return gold == answer if case_sensitive else gold.casefold() == answer.casefold()


def _as_typed(text: str) -> str:
    return unescaped(text).replace("\u2019", "'")


def _bare(text: str) -> str:
    """Without decoration, quotes round it or a closing stop, unless that is all there is."""
    bare = undecorated(nfkc(text)).rstrip(_STOPS)
    if len(bare) > 2 and _QUOTES.get(bare[0]) == bare[-1]:
        bare = bare[1:-1].strip().rstrip(_STOPS)
    return bare or text.strip()
