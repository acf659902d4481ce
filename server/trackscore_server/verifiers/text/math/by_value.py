"""Finds a sum's final answer, and says whether it has the gold's value."""

import re
from collections.abc import Callable
from fractions import Fraction

from trackscore_server.verifiers.text.final import DENIAL, HEDGE, LONGEST_LINE, first_sentence, places
from trackscore_server.verifiers.text.math.quantities import (
    LONGEST_FORMULA,
    QUALIFIER,
    Quantity,
    read_quantity,
    scales,
    tolerance_for,
)

Symbolic = Callable[[str, str, Fraction, Fraction], bool]
"""Takes the gold, the answer, a factor for the answer, and a tolerance."""

_OR = re.compile(r",? ?(?:\\text ?\{ ?or ?\}|(?<![\\\w])or\b|\\(?:lor|vee)\b|或者?) ?", re.IGNORECASE)
_AND_OR = re.compile(rf"{_OR.pattern}|,? ?(?:\\text ?\{{ ?and ?\}}|\band\b) ?", re.IGNORECASE)
_REASON = re.compile(r",? (?:because|since|which|as)\b|, (?:so|and this)\b| \((?=[A-Za-z]{3})")
_FORMULA_IN_PROSE = re.compile(r"\$([^$]+)\$|\\\((.+?)\\\)|((?<![\w.])-?[0-9]+(?:[.,/][0-9]+)*%?(?!\w))")
_SEVERAL_PARTS = re.compile(r",|\\pm|\\cup")
_SPARE_CHARACTERS = 120
_LABEL = re.compile(r"\(?([A-Z])\)?")


class Gold:
    def __init__(self, text: str) -> None:
        self._quantity = read_quantity(_AND_OR.sub(", ", text))
        self._has_parts = self._quantity.value is None and bool(_SEVERAL_PARTS.search(self._quantity.formula))

    def final_answers(self, text: str) -> tuple[str, ...]:
        """The candidates that the text finally gives: none, one, or several if it hedges."""
        in_prose = None
        for place in places(text):
            answer = place.text if place.kind != "marked" else _without_reason(first_sentence(place.text))
            candidates = self._candidates(answer)
            if self._quantity.is_prose and place.kind != "whole":
                return (*place.others, *candidates)
            if len(answer) <= LONGEST_FORMULA and self._is_answer(candidates, is_alone=place.kind == "whole"):
                return (*place.others, *candidates)
            if place.kind == "wrapped":
                return (*place.others, _formula_in(answer) or answer)
            if place.kind == "marked" and in_prose is None:
                # Used only if no marker has a plain answer, since "the answer is based on 3 facts" is none.
                in_prose = _formula_in(answer) or ""
        return (in_prose,) if in_prose else ()

    def is_equal(self, text: str, symbolic: Symbolic) -> bool:
        gold, answer = self._quantity, read_quantity(text)
        if answer.value is None and "\\approx" in answer.formula:
            # Only one side can count, or the two would be a hedge.
            answer = read_quantity(answer.formula.split("\\approx")[0 if gold.tolerance is None else -1])
        for scale in scales(gold, answer):
            tolerance = tolerance_for(gold, answer, scale)
            if gold.value is not None and answer.value is not None:
                is_whole = gold.value.denominator == 1 == (answer.value * scale).denominator
                is_equal = abs(answer.value * scale - gold.value) <= (0 if is_whole else tolerance)
            elif _as_text(gold) == _as_text(answer):
                is_equal = True
            elif _is_words(gold) or _is_words(answer) or _is_garbage(answer.formula, gold.formula):
                is_equal = False
            else:
                is_equal = symbolic(_as_latex(gold), _as_latex(answer), scale, tolerance)
            if is_equal:
                return True
        return False

    def _candidates(self, answer: str) -> list[str]:
        """Where the gold has several parts, as the roots of an equation do, "or" lists those."""
        if len(answer) > LONGEST_FORMULA:
            return [answer]
        return [_AND_OR.sub(", ", answer)] if self._has_parts else _OR.split(answer)

    def _is_answer(self, candidates: list[str], *, is_alone: bool) -> bool:
        first = read_quantity(candidates[0])
        if _as_text(first) == _as_text(self._quantity):
            return True
        has_substance = re.search(r"[0-9\\]" if is_alone else r"\w", first.formula) or first.value is not None
        return bool(has_substance) and not first.is_prose and not (is_alone and "\n\n" in candidates[0])


def _without_reason(answer: str) -> str:
    reason = _REASON.search(answer)
    return answer[: reason.start()] if reason and not HEDGE.search(answer) else answer


def _formula_in(sentence: str) -> str | None:
    """The one number or formula in a sentence that neither denies nor qualifies it."""
    if len(sentence) > LONGEST_LINE or any(words.search(sentence) for words in (DENIAL, HEDGE, QUALIFIER)):
        return None
    found = {"".join(groups) for groups in _FORMULA_IN_PROSE.findall(sentence)}
    return found.pop() if len(found) == 1 else None


def _is_words(quantity: Quantity) -> bool:
    """sympy would read a word as a product, and take any anagram for it."""
    return (
        quantity.is_prose
        or not quantity.formula
        or len(quantity.formula) > LONGEST_FORMULA
        or (bool(_LABEL.fullmatch(quantity.formula)))
    )


def _is_garbage(answer: str, gold: str) -> bool:
    """A policy that loops writes such formulas, and each would hold sympy until its time is up."""
    is_balanced = sum(map(answer.count, "([{")) == sum(map(answer.count, ")]}"))
    # The French write a half-open interval as [1, 2[.
    return len(answer) > _SPARE_CHARACTERS + 4 * len(gold) or not (is_balanced or len(answer) < 24)


def _as_text(quantity: Quantity) -> str:
    if label := _LABEL.fullmatch(quantity.formula):
        return label[1]
    text = quantity.formula.replace(" ", "")
    return (
        text.lower() if quantity.is_prose or (len(text) > 1 and text.istitle() and text.isalpha()) else text
    )


def _as_latex(quantity: Quantity) -> str:
    if (value := quantity.value) is None or max(
        abs(value.numerator), value.denominator
    ).bit_length() > 10_000:
        return quantity.formula.replace("%", "\\%").replace("\u00b0", "^\\circ")
    return (
        str(value.numerator)
        if value.denominator == 1
        else f"\\frac{{{value.numerator}}}{{{value.denominator}}}"
    )
