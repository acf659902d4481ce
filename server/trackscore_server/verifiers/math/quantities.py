"""Reads a sum's answer as a formula with a unit, and plain numbers as exact values."""

import re
import unicodedata
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from trackscore_server.answers.final import undecorated
from trackscore_server.verifiers.math.units import NUMBER_WORDS, SCALES, split_unit, with_units_marked

LONGEST_FORMULA = 10_000
_SIGNS = str.maketrans(
    {
        "\u2212": "-",
        "\u00d7": "\\times ",
        "\uff05": "%",
        "\u00b2": "^2",
        "\u00b3": "^3",
        "\u2248": "\\approx ",
    }
    | {"\u221e": "\\infty ", "\u03c0": "\\pi "}
    | {sign: " " + unicodedata.normalize("NFKC", sign).replace("\u2044", "/") for sign in "¼½¾⅓⅔⅛"}
)
_SPELLINGS = {"{,}": ",", "\\dfrac": "\\frac", "\\tfrac": "\\frac", "\\%": "%"}
_ROOT = re.compile(r"\u221a(?:\(([^()]{0,99})\)|([0-9]+|[a-z]))")
_DEGREES = re.compile(r" ?(?:\^ ?\{? ?\\circ ?\}?|\\degree)")
_NAMED = re.compile(r"(?:\\?[A-Za-z]{1,12}(?:_\{?\w{1,9}\}?)? ?)?(?:=|\\approx) ?|(?i:about|approximately) ")
_SIGN = re.compile(r"(?:(-|negative |minus )|\+)? ?", re.IGNORECASE)
_DECIMAL = r"(?:[1-9][0-9]{0,2}(?:[, ][0-9]{3})+|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+"
_PLAIN = re.compile(
    rf"(?P<digits>{_DECIMAL})"
    r"(?:[eE](?P<e>[-+]?[0-9]{1,4})| ?(?:\\times|\\cdot|\*|x) ?10 ?\^ ?\{?(?P<power>[-+]?[0-9]{1,4})\}?"
    rf"| ?(?P<scale>{'|'.join(SCALES)}))?"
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
    value: Fraction | None = None
    """If it is a plain number."""
    digits: int = 0
    """How many significant digits a decimal has; 0 for any other formula."""
    last_place: Fraction = Fraction(0)
    """What 1 in a decimal's last place is worth."""

    @property
    def is_prose(self) -> bool:
        return self.value is None and bool(_PROSE.search(self.formula))

    def tolerance(self, least_digits: int) -> Fraction:
        """How far away a number that it rounds may be. A whole number rounds nothing."""
        return self.last_place / 2 if self.digits >= least_digits and self.last_place < 1 else Fraction(0)


def read_quantity(text: str) -> Quantity:
    """
    >>> read_quantity(r"$x = 1\\frac{1}{4}\\text{ metres}$.")[1:3], read_quantity("2x")[:3]
    (('m', Fraction(5, 4)), ('2x', '', None))
    """
    if len(text) > LONGEST_FORMULA:
        return Quantity(text, "")
    return _read_short(text) if len(text) < 64 else _read(text)


def _read(text: str) -> Quantity:
    if text.isascii() and text.isdigit():
        return Quantity(text, "", Fraction(Decimal(text)))
    formula = with_units_marked(_ROOT.sub(r"\\sqrt{\1\2}", text.translate(_SIGNS)))
    for old, new in _SPELLINGS.items():
        formula = formula.replace(old, new)
    formula = _DEGREES.sub("\u00b0", undecorated(formula)).rstrip(" .,\u3002")
    name = named[0] if (named := _NAMED.match(formula)) else ""
    quantity = _with_value(*split_unit(formula.removeprefix(name)))
    # `y = 2x` is an equation, where `x = 2` is only a number with its name.
    is_equation = quantity.value is None and name[:1].isalpha() and "=" in name
    return quantity._replace(formula=name + quantity.formula) if is_equation else quantity


# An answer is read once to see that it is one, and again to compare it.
_read_short = lru_cache(maxsize=16)(_read)


def _with_value(formula: str, unit: str) -> Quantity:
    written_sign = _SIGN.match(formula)
    assert written_sign
    sign, unsigned = -1 if written_sign[1] else 1, formula[written_sign.end() :]
    if unsigned.lower() in NUMBER_WORDS:
        return Quantity(formula, unit, Fraction(sign * NUMBER_WORDS.index(unsigned.lower())))
    if plain := _PLAIN.fullmatch(unsigned):
        number = _decimal(plain["digits"])
        factor = Fraction(10) ** int(plain["e"] or plain["power"] or 0) * SCALES.get(plain["scale"], 1)
        _, digits, exponent = number.as_tuple()
        last_place = Fraction(10) ** int(exponent) * factor
        is_decimal = bool(exponent) or last_place < 1
        return Quantity(formula, unit, sign * Fraction(number) * factor, len(digits) * is_decimal, last_place)
    if fraction := _FRACTION.fullmatch(unsigned):
        above, below = (Fraction(_decimal(part)) for part in fraction.groups()[1:] if part)
        # In front of anything but a proper fraction, a whole number is a factor.
        if below and (not fraction["whole"] or 0 < above < below):
            return Quantity(
                formula, unit, sign * (Fraction(_decimal(fraction["whole"] or "0")) + above / below)
            )
    return Quantity(formula, unit)


def _decimal(digits: str) -> Decimal:
    return Decimal(digits.replace(",", "").replace(" ", ""))
