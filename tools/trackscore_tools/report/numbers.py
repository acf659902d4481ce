"""Figures as the pages show them. assets/elements.js has the same rule for those that a script writes."""

NONE = "\N{EN DASH}"
_MOST_DIGITS = 9


def fixed(number: float | None, digits: int = 3, *, whole: float = 1) -> str:
    """With further digits where rounding would make it look like nothing, or like the whole.

    >>> fixed(0.5), fixed(0.99975), fixed(0.00004), fixed(1)
    ('0.500', '0.9998', '0.00004', '1.000')
    """
    if number is None:
        return NONE
    for shown in range(digits, _MOST_DIGITS + 1):
        if round(number, shown) not in (0, whole):
            return f"{number:.{shown}f}"
    return f"{number:.{digits}f}"


def share(count: int, total: int) -> str:
    return f"{fixed(100 * count / total, 1, whole=100)}%" if total else NONE
