"""Tells a number's unit from a part of its formula: `6 cm` has one, and `6x` and `6 squared` have none."""

import re

from trackscore_server.answers.final import DENIAL, HEDGE

NUMBER_WORDS = (  # noqa: SIM905 (as a list, it would take a line a word)
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
).split()
SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALES |= {"百": 10**2, "千": 10**3, "万": 10**4, "亿": 10**8}
QUALIFIER = re.compile(
    r"\b(?:than|more|less|least|most|plus|minus|negative|times|twice|over|under|between|squared|cubed|factorial"
    r"|sqrt|root|half|halves|thirds?|quarters?|fifths|tenths|dozen|hundred|thousand|[mb]illion|trillion)\b"
    r"|[百千万亿](?![米克])"
)
"""Words that change the number beside them."""
_NO_UNIT = re.compile(
    rf"{QUALIFIER.pattern}|{DENIAL.pattern}|{HEDGE.pattern}"
    rf"|\b(?:and|the|are|was|but|sin|cos|tan|log|exp|mod|inf|infinity|{'|'.join(NUMBER_WORDS)})\b"
)
# Each name that a unit is compared under, and its other names in the singular.
_NAMES = {
    **{f"{prefix[:1]}m": f"{prefix}meter {prefix}metre" for prefix in ("", "centi", "milli", "kilo")},
    "kg": "kilogram",
    "g": "gram",
    "l": "liter litre",
    "s": "second sec",
    "min": "minute",
    "h": "hour hr",
    "ft": "foot feet",
    "in": "inch inche",
    "yd": "yard",
    "mi": "mile",
    "lb": "pound",
    "/": "per",
    "%": "percent",
    "\u00b0": "degree \u00b0c",
    "$": "dollar",
}
_SYNONYMS = {other: name for name, others in _NAMES.items() for other in others.split()}
_POWERS = {"square": "2", "cubic": "3"}

# One letter is a unit only in a font of its own, or if it is a common one and stands apart.
_LETTER_IN_TEXT = re.compile(r"\\(?:text|mathrm|mbox) ?\{[ ~]?([A-Za-dfghj-z])\}")
_MARK = "\ue000"
_SYMBOLS = r"mm|cm|km|mg|kg|ml|mL|ft|in|yd|mi|lb|oz|hr|ms|Hz|Pa|kN|kJ|kW|eV|\\Omega|\\mu ?[msgAF]"
_NAME = rf"[A-Za-z]{{3,20}}|{_SYMBOLS}|[msghLNJWVAK]|{_MARK}[A-Za-z]|[\u4e00-\u9fff]{{1,3}}"
_WORD = rf"(?:{_NAME})(?:\^\{{?-?[0-9]\}}?)?"
_UNIT = re.compile(
    rf"(?<=[0-9}})a-z万亿]) ?(%|\u00b0 ?[CF]?|(?:(?<= )|(?<=[0-9}}万亿])(?!\\|[A-Za-z](?![A-Za-z/])))"
    rf"{_WORD}(?:(?: | ?/ ?){_WORD}){{0,3}})\Z"
)
_END_OF_NUMBER = re.compile(
    rf"(?:[0-9}})万亿]|\\pi|\b(?:{'|'.join([*NUMBER_WORDS, *SCALES])}))\Z", re.IGNORECASE
)
_CURRENCY = re.compile(r"(-?) ?(?:\\\$|[\u20ac\u00a3\u00a5]) ?")
_LONGEST_UNIT = 100


def with_units_marked(text: str) -> str:
    """For `split_unit`, which comes after the fonts have been taken off."""
    return _LETTER_IN_TEXT.sub(f" {_MARK}\\1", text)


def split_unit(formula: str) -> tuple[str, str]:
    """The formula without its unit, and the name under which the unit is compared.

    >>> split_unit("12 square metres"), split_unit("12 m^2"), split_unit("12m")
    (('12', 'm2'), ('12', 'm2'), ('12m', ''))
    """
    unit, place = "", max(len(formula) - _LONGEST_UNIT, 0)
    while not unit and (found := _UNIT.search(formula, place)):
        written, place = found[1].lower(), found.start(1) + 1
        if _END_OF_NUMBER.search(formula, max(found.start() - 16, 0), found.start()) and not _NO_UNIT.search(
            written
        ):
            formula, unit = formula[: found.start()], _compared_as(written)
    if currency := _CURRENCY.match(formula):
        formula, unit = currency[1] + formula[currency.end() :], "$"
    return formula.replace(_MARK, "").strip(), unit


def _compared_as(unit: str) -> str:
    words = re.findall(rf"\u00b0 ?[cf]|[^ /^{{}}{_MARK}]+|/", unit)
    names = [word.removesuffix("s") if len(word) > 2 else word for word in words]
    if names[0] in _POWERS:
        names = [*names[1:], _POWERS[names[0]]]
    return "".join(_SYNONYMS.get(name.replace(" ", ""), name) for name in names)
