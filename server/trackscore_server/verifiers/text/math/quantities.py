"""Reads a sum's answer as a value and a unit, and compares plain numbers without sympy."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from trackscore_server.verifiers.text.final import DENIAL, HEDGE
from trackscore_server.verifiers.text.latex import undecorated

LONGEST_FORMULA = 10_000
_LEAST_DIGITS_TO_ROUND = 6
_SIGNS = str.maketrans({"\u2212": "-", "\u00d7": "\\times ", "\uff05": "%", "\u00b2": "^2", "\u00b3": "^3"})
_SPELLINGS = {"{,}": ",", "\\dfrac": "\\frac", "\\tfrac": "\\frac", "\\%": "%", "\u2248": "\\approx "}
_NUMBER_WORDS = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
    "twenty",
]
_SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SYMBOLS = "mm|cm|km|mg|kg|ml|mL|ft|in|yd|mi|lb|oz|hr|ms|Hz|Pa|kN|kJ|kW|eV"
# Each name of a unit, in the singular, and the one that it is compared as.
_SYNONYMS = {
    **{
        f"{prefix}met{ending}": f"{prefix[:1]}m"
        for prefix in ("", "centi", "milli", "kilo")
        for ending in ("er", "re")
    },
    "kilogram": "kg",
    "gram": "g",
    "liter": "l",
    "litre": "l",
    "second": "s",
    "sec": "s",
    "minute": "min",
    "hour": "h",
    "hr": "h",
    "foot": "ft",
    "feet": "ft",
    "inch": "in",
    "inche": "in",
    "yard": "yd",
    "mile": "mi",
    "pound": "lb",
    "percent": "%",
    "degree": "\u00b0",
    "dollar": "$",
    "per": "/",
}
_QUALIFIERS = (
    "than|more|less|least|most|plus|minus|times|twice|over|under|between|squared|cubed|factorial|sqrt|root|"
    "half|halves|thirds?|quarters?|fifths|tenths|dozen"
)
QUALIFIER = re.compile(rf"\b(?:{_QUALIFIERS}|{'|'.join(_SCALES)})\b")
"""Words that change the number beside them."""
_NO_UNIT = re.compile(
    rf"{QUALIFIER.pattern}|{DENIAL.pattern}|{HEDGE.pattern}"
    rf"|\b(?:and|the|are|was|but|sin|cos|tan|log|exp|mod|inf|infinity|{'|'.join(_NUMBER_WORDS)})\b"
)
_DEGREES = re.compile(r" ?(?:\^ ?\{? ?\\circ ?\}?|\\degree)")
# One letter is a unit only in a font of its own, or if it is a common one and stands apart: 6x has none.
_LETTER_IN_TEXT = re.compile(r"\\(?:text|mathrm|mbox) ?\{[ ~]?([A-Za-dfghj-z])\}")
_UNIT_NAME = rf"[A-Za-z]{{3,20}}|{_SYMBOLS}|[msghLNJWVAK]|\ue000[A-Za-z]|[\u4e00-\u9fff]{{1,3}}"
_UNIT_WORD = rf"(?:{_UNIT_NAME})(?:\^\{{?-?[0-9]\}}?)?"
_UNIT = re.compile(
    rf"(?<=[0-9}})a-z]) ?(%|\u00b0 ?[CF]?|(?:(?<= )|(?<=[0-9}}])(?![A-Za-z](?![A-Za-z/])))"
    rf"{_UNIT_WORD}(?:(?: | ?/ ?){_UNIT_WORD}){{0,3}})\Z"
)
_CURRENCY = re.compile(r"(-?) ?(?:\\\$|[\u20ac\u00a3\u00a5]) ?")
_NAMED = re.compile(r"(?:\\?[A-Za-z]{1,12}(?:_\{?\w{1,9}\}?)? ?)?(?:=|\\approx) ?|(?i:about|approximately) ")
_DECIMAL = r"(?:[1-9][0-9]{0,2}(?:[, ][0-9]{3})+|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+"
_PLAIN = re.compile(
    rf"(?P<digits>{_DECIMAL})"
    r"(?:[eE](?P<e>[-+]?[0-9]{1,4})| ?(?:\\times|\\cdot|\*|x) ?10 ?\^ ?\{?(?P<power>[-+]?[0-9]{1,4})\}?"
    rf"| (?P<scale>{'|'.join(_SCALES)}))?"
)
_FRACTION = re.compile(
    rf"(?:(?P<whole>[0-9]+)(?: |(?=\\)))?"
    rf"(?:\\frac ?\{{ ?(-?(?:{_DECIMAL})) ?\}} ?\{{ ?(-?(?:{_DECIMAL})) ?\}}"
    rf"|\\frac ?([0-9]) ?([0-9])|({_DECIMAL}) ?/ ?(-?(?:{_DECIMAL})))"
)
_PROSE = re.compile(
    r"(?<!\S)(?!(?:sin|cos|tan|log|exp|mod|inf)\b)(?=[A-Za-z]*[aeiou])[A-Za-z]{3,}(?=$|[ ,:!?])"
)


class Quantity(NamedTuple):
    formula: str
    """Without decoration or a unit."""
    unit: str
    value: Fraction | None
    """If it is a plain number."""
    tolerance: Fraction | None
    """For a decimal: how far from it a number that it rounds may be. That is 0 if it has too few digits."""

    @property
    def is_prose(self) -> bool:
        return self.value is None and bool(_PROSE.search(self.formula))


def read_quantity(text: str) -> Quantity:
    """
    >>> read_quantity(r"$x = 1\\frac{1}{4}\\text{ metres}$.")[1:3], read_quantity("2x")[:3]
    (('m', Fraction(5, 4)), ('2x', '', None))
    """
    if len(text) > LONGEST_FORMULA:
        return Quantity(text, "", None, None)
    # A private character marks a letter as a unit, until the fonts are off.
    formula = _LETTER_IN_TEXT.sub(" \ue000\\1", text.translate(_SIGNS))
    for old, new in _SPELLINGS.items():
        formula = formula.replace(old, new)
    formula, unit = _DEGREES.sub("\u00b0", undecorated(formula)).rstrip(" .,\u3002"), ""
    named = _NAMED.match(formula)
    name, formula = (named[0], formula[named.end() :]) if named else ("", formula)
    if currency := _CURRENCY.match(formula):
        formula, unit = currency[1] + formula[currency.end() :], "$"
    formula, unit = _split_unit(formula, unit)
    formula = formula.replace("\ue000", "").strip()
    value, tolerance = _number(formula)
    # `y = 2x` is an equation, where `x = 2` is only a number with its name.
    keeps_name = value is None and name[:1].isalpha() and "=" in name
    return Quantity(name + formula if keeps_name else formula, unit, value, tolerance)


def scales(gold: Quantity, answer: Quantity) -> tuple[Fraction, ...]:
    """The factors by which the answer may be multiplied to give the gold. None if their units disagree."""
    if gold.unit and answer.unit:
        return (Fraction(1),) if gold.unit == answer.unit else ()
    if "%" in (gold.unit, answer.unit):
        return Fraction(1), Fraction(100) if gold.unit else Fraction(1, 100)
    return (Fraction(1),)


def tolerance_for(gold: Quantity, answer: Quantity, scale: Fraction) -> Fraction:
    """A decimal answer may round the gold, and a decimal gold may round an exact answer."""
    if answer.tolerance is not None:
        return answer.tolerance * scale
    return gold.tolerance or Fraction(0)


def _split_unit(formula: str, unit: str) -> tuple[str, str]:
    place = max(len(formula) - 100, 0)
    while found := _UNIT.search(formula, place):
        head, words = formula[: found.start()], re.findall(r"[^ /^{}\ue000]+|/", found[1].lower())
        is_after_number = (
            not head[-1].isalpha() or re.search(r"\\pi\Z", head[-3:]) or _number(head)[0] is not None
        )
        if is_after_number and not _NO_UNIT.search(found[1].lower()):
            names = [word.removesuffix("s") if len(word) > 2 else word for word in words]
            if power := {"square": "2", "cubic": "3"}.get(names[0]):
                names = [*names[1:], power]
            return head, unit or "".join(_SYNONYMS.get(name, name) for name in names).replace(
                "\u00b0c", "\u00b0"
            )
        place = found.start(1) + 1
    return formula, unit


def _number(formula: str) -> tuple[Fraction | None, Fraction | None]:
    """Its value and its tolerance."""
    if formula.lower() in _NUMBER_WORDS:
        return Fraction(_NUMBER_WORDS.index(formula.lower())), None
    sign = -1 if formula.startswith("-") else 1
    unsigned = formula[1:].lstrip() if formula.startswith(("-", "+")) else formula
    if plain := _PLAIN.fullmatch(unsigned):
        digits = _decimal(plain["digits"])
        factor = Fraction(10) ** int(plain["e"] or plain["power"] or 0) * _SCALES.get(plain["scale"], 1)
        value, (_, figures, exponent) = sign * Fraction(digits) * factor, digits.as_tuple()
        last_place = Fraction(10) ** int(exponent) * factor
        if last_place >= 1:
            return value, None if not exponent else Fraction(0)
        return value, last_place / 2 if len(figures) >= _LEAST_DIGITS_TO_ROUND else Fraction(0)
    if fraction := _FRACTION.fullmatch(unsigned):
        above, below = (Fraction(_decimal(part)) for part in fraction.groups()[1:] if part)
        # In front of anything but a proper fraction, a whole number is a factor.
        if below and (not fraction["whole"] or 0 < above < below):
            return sign * (Fraction(_decimal(fraction["whole"] or "0")) + above / below), None
    return None, None


def _decimal(digits: str) -> Decimal:
    return Decimal(digits.replace(",", "").replace(" ", ""))
