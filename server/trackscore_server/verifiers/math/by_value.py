"""Finds a sum's final answer, and says whether it has the gold's value."""

import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property

from trackscore_server.answers.final import DENIAL, HEDGE, LONGEST_LINE, Place, first_sentence, places
from trackscore_server.verifiers.math.quantities import (
    LONGEST_FORMULA,
    Quantity,
    read_quantity,
)
from trackscore_server.verifiers.math.units import QUALIFIER

Symbolic = Callable[[str, str, Fraction, Fraction], bool]
"""Takes the gold, the answer, a factor for the answer, and a tolerance."""

_LEAST_DIGITS_TO_ROUND = 6
_MOST_SPELLINGS = 4
_SPARE_CHARACTERS = 120
_OR = re.compile(r",? ?(?:\\text ?\{ ?or ?\}|(?<![\\\w])or\b|\\(?:lor|vee)\b|或者?) ?", re.IGNORECASE)
_AND_OR = re.compile(rf"{_OR.pattern}|,? ?(?:\\text ?\{{ ?and ?\}}|\band\b) ?", re.IGNORECASE)
_REASON = re.compile(r",? (?:because|since|which|as)\b|, (?:so|and this)\b| \((?=[A-Za-z]{3})")
_FORMULA_IN_PROSE = re.compile(r"\$([^$]+)\$|\\\((.+?)\\\)|((?<![\w.])-?[0-9]+(?:[.,/][0-9]+)*%?(?!\w))")
_SEVERAL_PARTS = re.compile(r",|\\pm|\\cup")
_LABEL = re.compile(r"\(?([A-Z])\)?")
# The parser would add up "9 9", and drop the base of 1011_2.
_NUMBERS_SIDE_BY_SIDE = re.compile(r"(?<![\w^])[0-9.]+ [0-9]")
_BASE = re.compile(r"(?<=[0-9A-F])_\{?([0-9]+)\}?\Z")


class Gold:
    def __init__(self, text: str) -> None:
        self._text = text

    # Most right answers are the gold's very text, and then it is never read.
    @cached_property
    def _gold(self) -> Quantity:
        return read_quantity(_AND_OR.sub(", ", self._text))

    @cached_property
    def _has_parts(self) -> bool:
        return self._gold.value is None and bool(_SEVERAL_PARTS.search(self._gold.formula))

    def final_answers(self, text: str) -> tuple[str, ...]:
        """The candidates that the text finally gives: none, one, or several if it hedges."""
        in_prose = None
        for place in places(text):
            if place.text == self._text and not place.others:
                return (place.text,)
            answer = place.text if place.kind != "marked" else _without_reason(first_sentence(place.text))
            if self._is_answer(answer, is_alone=place.kind == "whole"):
                return self._candidates(answer, place)
            if place.kind == "wrapped":
                return self._candidates(_formula_in(answer) or answer, place)
            if place.kind == "marked" and in_prose is None:
                # Used only if no marker has a plain answer, since "the answer is based on 3 facts" is none.
                in_prose = _formula_in(answer) or ""
        return (in_prose,) if in_prose else ()

    def is_given_by(self, candidates: Sequence[str], symbolic: Symbolic) -> bool:
        """One must be right, and any others may only round it, as in `1/3 or 0.33`."""
        if len(candidates) == 1:
            return candidates[0] == self._text or self._equals(
                candidates[0], symbolic, _LEAST_DIGITS_TO_ROUND
            )
        if len(candidates) > _MOST_SPELLINGS:
            return False
        others = [text for text in candidates if not self._equals(text, symbolic, _LEAST_DIGITS_TO_ROUND)]
        return len(others) < len(candidates) and all(self._equals(text, symbolic, 1) for text in others)

    def _equals(self, text: str, symbolic: Symbolic, least_digits: int) -> bool:
        gold, answer = self._gold, read_quantity(text)
        if answer.value is None and "\\approx" in answer.formula:
            # Only one side can count, or the two would be a hedge.
            answer = read_quantity(answer.formula.split("\\approx")[-1 if gold.digits else 0])
        for scale in _scales(gold, answer):
            # A decimal answer may round the gold, and a decimal gold may round an exact answer.
            tolerance = (
                answer.tolerance(least_digits) * scale if answer.digits else gold.tolerance(least_digits)
            )
            if gold.value is not None and answer.value is not None:
                is_equal = abs(answer.value * scale - gold.value) <= tolerance
            else:
                is_equal = _as_text(gold) == _as_text(answer) or (
                    _suits_sympy(gold, answer)
                    and symbolic(_as_latex(gold), _as_latex(answer), scale, tolerance)
                )
            if is_equal:
                return True
        return False

    def _candidates(self, answer: str, place: Place) -> tuple[str, ...]:
        """Where the gold has several parts, as the roots of an equation do, "or" lists those."""
        if len(answer) > LONGEST_FORMULA:
            return (answer,)
        others = [other for other in place.others if self._is_answer(other, is_alone=True)]
        if self._has_parts:
            return (", ".join([*others, _AND_OR.sub(", ", answer)]),)
        return (*others, *_OR.split(answer))

    def _is_answer(self, text: str, *, is_alone: bool) -> bool:
        if self._gold.is_prose and not is_alone:
            return True
        if len(text) > LONGEST_FORMULA or (is_alone and "\n\n" in text):
            return False
        first = read_quantity(_AND_OR.sub(", ", text) if self._has_parts else _OR.split(text, maxsplit=1)[0])
        if first.value is not None or _as_text(first) == _as_text(self._gold):
            return True
        return not first.is_prose and bool(re.search(r"[0-9\\]" if is_alone else r"\w", first.formula))


def _without_reason(answer: str) -> str:
    reason = _REASON.search(answer)
    return answer[: reason.start()] if reason and not HEDGE.search(answer) else answer


def _formula_in(sentence: str) -> str | None:
    """The one number or formula in a sentence that neither denies nor qualifies it."""
    if len(sentence) > LONGEST_LINE or any(words.search(sentence) for words in (DENIAL, HEDGE, QUALIFIER)):
        return None
    found = {"".join(groups) for groups in _FORMULA_IN_PROSE.findall(sentence)}
    return found.pop() if len(found) == 1 else None


def _scales(gold: Quantity, answer: Quantity) -> tuple[Fraction, ...]:
    """The factors by which the answer may be multiplied to give the gold. None if their units disagree."""
    if gold.unit and answer.unit:
        return (Fraction(1),) if gold.unit == answer.unit else ()
    if "%" in (gold.unit, answer.unit):
        return Fraction(1), Fraction(100) if gold.unit else Fraction(1, 100)
    return (Fraction(1),)


def _suits_sympy(gold: Quantity, answer: Quantity) -> bool:
    # It would read a word as a product, and take any anagram for it.
    if any(one.is_prose or not one.formula or _LABEL.fullmatch(one.formula) for one in (gold, answer)):
        return False
    # A policy that loops writes long or unbalanced formulas, and each would hold sympy until its time is up.
    # A short one may be a half-open interval, which the French write as [1, 2[.
    text, most = answer.formula, min(_SPARE_CHARACTERS + 4 * len(gold.formula), LONGEST_FORMULA)
    if len(text) > most or (len(text) > 24 and sum(map(text.count, "([{")) != sum(map(text.count, ")]}"))):
        return False
    bases = {found[1] for one in (gold, answer) if (found := _BASE.search(one.formula))}
    return len(bases) < 2 and (answer.value is not None or not _NUMBERS_SIDE_BY_SIDE.search(text))


def _as_text(quantity: Quantity) -> str:
    if label := _LABEL.fullmatch(quantity.formula):
        return label[1]
    text = quantity.formula.replace(" ", "")
    is_words = quantity.is_prose or (len(text) > 1 and text.istitle() and text.isalpha())
    return text.lower() if is_words else text


def _as_latex(quantity: Quantity) -> str:
    value = quantity.value
    # Python refuses to print an integer of thousands of digits.
    if value is None or max(abs(value.numerator), value.denominator).bit_length() > 10_000:
        return quantity.formula.replace("%", "\\%").replace("\u00b0", "^\\circ")
    return str(value) if value.denominator == 1 else f"\\frac{{{value.numerator}}}{{{value.denominator}}}"
