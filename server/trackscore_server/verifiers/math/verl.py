"""The original reward for `math`: the box must equal the gold as normalised text, as in verl's `math_reward`.

The rewriting has oddities, which are kept: mending one would change rewards.
"""

import re
from collections.abc import Callable, Sequence

from trackscore.v1.scoring_pb2 import Score
from trackscore_server.answers.final import BOX, NO_BOX, last_box
from trackscore_server.verifiers.text import answered, unanswered

_BARE_BOX = "\\boxed "
_UNITS = "\\text{ "
# The order matters in both: one replacement can make the next one's target.
_BEFORE_UNITS = (
    ("\n", ""),
    ("\\!", ""),
    ("\\\\", "\\"),
    ("tfrac", "frac"),
    ("dfrac", "frac"),
    ("\\left", ""),
    ("\\right", ""),
    ("^{\\circ}", ""),
    ("^\\circ", ""),
    ("\\$", ""),
)
_AFTER_UNITS = (("\\\\%", ""), ("\\%", ""), (" .", " 0."), ("{.", "{0."))
_RATIO = re.compile("(0|-?[1-9][0-9]*)/(0|-?[1-9][0-9]*)")


def verl_scorer(gold: str) -> Callable[[str], Score]:
    normal_gold = _normalise(gold)

    def score(text: str) -> Score:
        answer = read_box(text)
        if answer is None:
            return unanswered(NO_BOX)
        # Equal texts are equal whether they normalise or not; unequal ones need both to.
        return answered(
            right=answer == gold or (normal_gold is not None and _normalise(answer) == normal_gold)
        )

    return score


def read_box(text: str) -> str | None:
    """What is compared with the gold."""
    if (start := text.rfind(_BARE_BOX)) >= 0:
        return text[start + len(_BARE_BOX) :].partition("$")[0]
    return last_box(text) if text.rfind(BOX) == text.rfind("\\boxed") else None


def _normalise(text: str) -> str | None:
    """None when the text cannot be normalised."""
    text, *units = _replace(text, _BEFORE_UNITS).split(_UNITS, 2)
    if len(units) > 1:
        return None
    text = _replace(text, _AFTER_UNITS)
    if text.startswith("."):
        text = "0" + text
    if text.count("=") == 1 and (place := text.index("=")) <= 2:
        text = text[place + 1 :]
    rooted = _brace_roots(text)
    normal = None if rooted is None else _brace_fractions(rooted.replace(" ", ""))
    if normal == "0.5":
        return "\\frac{1}{2}"
    if normal and (ratio := _RATIO.fullmatch(normal)):
        return f"\\frac{{{ratio[1]}}}{{{ratio[2]}}}"
    return normal


def _replace(text: str, replacements: Sequence[tuple[str, str]]) -> str:
    for old, new in replacements:
        text = text.replace(old, new)
    return text


def _brace_roots(text: str) -> str | None:
    head, *pieces = text.split("\\sqrt")
    if not all(pieces):
        return None
    return "\\sqrt".join([head, *map(_brace_first, pieces)])


def _brace_fractions(text: str) -> str | None:
    head, *pieces = text.split("\\frac")
    braced = [head]
    for piece in pieces:
        if not piece:
            return None
        if piece[0] == "{":
            braced.append(piece)
        elif len(piece) == 1:
            return text
        else:
            braced.append(_brace_first(piece[0]) + _brace_first(piece[1:]))
    return "\\frac".join(braced)


def _brace_first(piece: str) -> str:
    return piece if piece[0] == "{" else f"{{{piece[0]}}}{piece[1:]}"
