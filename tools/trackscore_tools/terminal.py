"""Text for a terminal."""

from collections.abc import Sequence


def format_table(lines: Sequence[Sequence[str]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
        for line in lines
    )


def printable(text: str) -> str:
    """Users' text on one line, with its control characters shown and not obeyed."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
