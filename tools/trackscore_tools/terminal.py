"""Text for a terminal."""

import re
from collections.abc import Sequence

# An underscore within a word, as in success_auc, is no emphasis.
_MARKDOWN = re.compile(r"[\\|*`<\[]|\b_|_\b")


def format_table(lines: Sequence[Sequence[str]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
        for line in lines
    )


def markdown_table(lines: Sequence[Sequence[str]]) -> str:
    """Aligned as `format_table` does, so that it reads well in a terminal too. Every cell stays plain text.

    >>> print(markdown_table([["split", "j"], ["a|b", "0.5"]]))
    | split |   j |
    |:------|----:|
    | a\\|b  | 0.5 |
    """
    cells = [[_MARKDOWN.sub(r"\\\g<0>", printable(cell)) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    head, *body = (
        f"| {' | '.join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])} |"
        for line in cells
    )
    rule = "|".join([":" + "-" * (widths[0] + 1), *("-" * (width + 1) + ":" for width in widths[1:])])
    return "\n".join([head, f"|{rule}|", *body])


def printable(text: str) -> str:
    """Users' text on one line, with its control characters shown and not obeyed."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
