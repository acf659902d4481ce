"""Finds where a text gives its final answer, and takes its decoration off, in linear time.

The verifiers say what counts as an answer.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Literal, NamedTuple

from trackscore_server.answers.extraction import EDGE, GLM_BOX, ONLY_OR, OR, Stretch, answer_pairs

LONGEST_LINE = 2000
_DEEPEST_WRAPPER = 8
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_BOX_OR_BRACE = re.compile(rf"({_BOX.pattern})|\\[\\{{}}]|[{{}}]")
_GLM_BOX = re.compile(
    re.escape(GLM_BOX[0]) + r"([^|]*(?:\|(?!(?:begin|end)_of_box\|>)[^|]*)*)" + re.escape(GLM_BOX[1])
)
_MARKER = (
    r"(?:answer(?: to (?:the|this|your) \w{1,12})?|correct (?:option|choice))[*_}\" ]{0,4}"
    r"(?:[:\uff1a]|(?:is|(?:would|should|must) be)\b[*_ ]{0,4}:?|(?=\r?\n))"
    r"|答案(?:[是为][:\uff1a]?|[:\uff1a])|[故应]选[:\uff1a]?|(?<!#)####(?!#)|<answer>|\\boxed (?!\{)"
)
# What comes before a marker in a remark about some answer, or about none.
_REMARK = re.compile(
    r"\b(?:incorrect|wrong|this|your|previous) \Z|(?:n['\u2019]t|not) (?:think|believe|sure)[ a-z]{0,16}\Z",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"\b(?:if|otherwise|unless)\b[^.\n]*\Z", re.IGNORECASE)
_HEADING = re.compile(r"(?:\A|\n)[#*_ ]{0,9}(?:final |correct )?\Z", re.IGNORECASE)
_JSON_VALUE = re.compile(r'"([^"]*)"|([^,}]*)')
_MARKERS = re.compile(_MARKER, re.IGNORECASE)
# A displayed formula, or else the rest of the line; and the next line too, if that offers an alternative.
_PAYLOAD = re.compile(
    r"(?:[*_}]{1,4}(?=\s))?\s*((?:\\\[.*?\\\]|\$\$.*?\$\$)?[^\n]*(?:\n\W*(?:or|alternatively)\b[^\n]*)?)",
    re.IGNORECASE | re.DOTALL,
)
_WORD = re.compile(r"(?<![\\\w])[A-Za-z]{3}")
HEDGE = re.compile(
    r"\b(?:or|maybe|perhaps|possibly|alternatively|either|actually|wait)\b"
    r"|\b(?:could|might|may|can) (?:also |well )?be\b|\bno,|或",
    re.IGNORECASE,
)
DENIAL = re.compile(
    r"\b(?:not|never|cannot|neither|nor|wrong|incorrect|unlike|rather than|instead of|ruled? out)\b"
    r"|\b(?:anything but|except)\b|n['\u2019]t\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.!;][*_]{0,2}\s|\u3002")
_CANDIDATE = r"-?[0-9]+(?:[.,/][0-9]+)*(?:\\?%)?|\\d?frac\{\w+\}\{\w+\}|\b[A-Z]\b(?! (?!or\b)[a-z])"
_WORD_OR = re.compile(r"or\b(?<!\wor)")
_OR_BEFORE = re.compile(rf"({_CANDIDATE}){OR}{EDGE}\Z")
_OR_AFTER = re.compile(rf"{EDGE}\.?{OR}(?!so\b|thereabouts)((?:[^\n.<]|\.[0-9])+)")
_OR_THE = re.compile(r"(.*),? or (?:(?:maybe|perhaps|the|my|final) ){0,3}", re.IGNORECASE)

BOX = "\\boxed{"
NO_BOX = "the last \\boxed{ is missing or never closed"
_BRACE = re.compile("[{}]")
_FONT = re.compile(
    r"\\(?:text(?:bf|it|rm|sf|tt|normal)?|math(?:bf|it|rm|sf)|mbox|boldsymbol|underline|emph) ?\{([^{}]*)\}"
)
_UNSEEN = re.compile(r"(?<!\\)\\(?:[()\[\]!]|displaystyle|(?:left|right)(?![a-z])\.?)|(?<!\\)\$|`")
_SPACE = re.compile(r"(?<!\\)\\(?:[,;: ]|q?quad)|~|\s")
# Between two operands, stars are a product or a power.
_EMPHASIS = re.compile(r"(?<![\w)}])\*+|\*+(?![\w({\\])|(?<!\S)_{1,2}|_{1,2}(?![\w{\\(])")
_ESCAPED = re.compile(r"\\([%$&#_])")
_DEEPEST_FONT = 4


class Place(NamedTuple):
    text: str
    """Trimmed."""
    kind: Literal["wrapped", "marked", "whole"]
    others: Sequence[str] = ()
    """What "or" joins to it from outside its box or tags."""
    marker: re.Match[str] | None = None
    """What leads to a marked one."""


def places(text: str, *, prefix: str = "") -> Iterator[Place]:
    """Where the final answer may be, the likeliest first. `prefix` is a further marker.

    >>> [place.text for place in places("<answer>5</answer>\\nAnswer: 4")][:2]
    ['5', '4']
    """
    if wrapped := wrapped_answer(text):
        for inner in marked_answers(wrapped.text, prefix):
            yield inner._replace(others=[*inner.others, *wrapped.others])
        yield wrapped
    yield from marked_answers(text, prefix)
    yield Place(text, "whole")


def wrapped_answer(text: str, *, boxes_only: bool = False) -> Place | None:
    """What the last answer tags, `\\boxed{}` or GLM box hold, unwrapped. A blank one is passed over."""
    found, others = None, list[str]()
    for _ in range(_DEEPEST_WRAPPER):
        if "{" not in text and "<" not in text:
            break
        wrappers = _boxes(text)
        if "<" in text and not boxes_only:
            wrappers += answer_pairs(text)
            wrappers += (Stretch(box.start(), *box.span(1), box.end()) for box in _GLM_BOX.finditer(text))
        last = _last_filled(text, wrappers)
        if not last:
            break
        others += alternatives(text, last.start, last.end)
        earlier = wrappers[1:] and _last_filled(text, [one for one in wrappers if one.end <= last.start])
        if earlier and ONLY_OR.fullmatch(text, earlier.end, last.start):
            others.append(text[earlier.inner_start : earlier.inner_end].strip())
        found = text = text[last.inner_start : last.inner_end].strip()
    return None if found is None else Place(found, "wrapped", others)


def marked_answers(text: str, prefix: str = "") -> Iterator[Place]:
    """What follows each `Answer:`, "the answer is" or `####`, from the last to the first."""
    markers = re.compile(f"{re.escape(prefix)}|{_MARKER}", re.IGNORECASE) if prefix else _MARKERS
    if not (found := [marker for marker in markers.finditer(text) if _leads_to_answer(text, marker)]):
        return
    limit, last_line = len(text), text.rfind("\n") + 1
    for marker, earlier in pairwise([*reversed(found), None]):
        assert marker
        # Each payload stops at the next marker, so that no part of the text is read twice.
        line = _PAYLOAD.match(text, marker.end(), min(limit, marker.end() + LONGEST_LINE))
        assert line
        payload, limit = line[1].strip(), marker.start()
        if '"' in marker[0] and (value := _JSON_VALUE.match(payload)):
            payload = value[value.lastindex or 0].strip()
        # As in "The answer is A or the answer is B".
        is_near = earlier and marker.start() - earlier.end() < 64
        other = earlier and is_near and _OR_THE.fullmatch(text, earlier.end(), marker.start())
        is_heading = marker[0] == "####" and marker.start() < last_line and _WORD.search(payload)
        if payload and not is_heading:
            yield Place(payload, "marked", [other[1].strip(" ,")] if other else [], marker)


def alternatives(text: str, start: int, end: int) -> list[str]:
    """What "or" joins to this stretch of the text: a number or letter before it, and the words after it."""
    # Few answers have the word near them, and it is far quicker to find than what it joins.
    near = f"{text[max(start - 64, 0) : start]} {text[end : end + 96]}"
    if not (_WORD_OR.search(near) or "Or" in near or "或" in near):
        return []
    before, after = _OR_BEFORE.search(text, max(start - 64, 0), start), _OR_AFTER.match(text, end, end + 96)
    joined = (found[1].strip() for found in (before, after) if found)
    return [other.removesuffix(")") if "(" not in other else other for other in joined if other]


def first_sentence(line: str) -> str:
    """All of the line, if it goes on to hedge.

    >>> first_sentence("6. I hope that is right."), first_sentence("6. Or maybe 7.")
    ('6', '6. Or maybe 7.')
    """
    end = _SENTENCE_END.search(line)
    if not end or HEDGE.search(line, end.end()) or not _WORD.search(line, end.end()):
        return line
    return line[: end.start()]


def bare_gold(gold: str) -> str:
    """A gold answer without what datasets put round one.

    >>> bare_gold('["42"]'), bare_gold("<answer> 3 </answer>"), bare_gold("[2, 5]")
    ('42', '3', '[2, 5]')
    """
    gold = gold.strip()
    if gold.startswith("["):
        with suppress(ValueError, RecursionError):
            # As Python prints a list, too. Numbers stay as they were written.
            listed = gold if '"' in gold else gold.replace("'", '"')
            (only,) = json.loads(listed, parse_int=str, parse_float=str)
            gold = only if isinstance(only, str) else gold
    if wrapped := wrapped_answer(gold):
        return wrapped.text
    return ("\n" + gold).rpartition("\n####")[2].strip()


def _leads_to_answer(text: str, marker: re.Match[str]) -> bool:
    before = max(marker.start() - 80, 0), marker.start()
    if marker[0].rstrip('*_}" ').lower() == "answer":
        # With no colon, the word has to be a heading.
        return bool(_HEADING.search(text, *before))
    return not (_REMARK.search(text, *before) or ("would" in marker[0] and _CONDITION.search(text, *before)))


def _boxes(text: str) -> list[Stretch]:
    """The closed ones; none if the text goes on to open one that it never closes."""
    # A sum is full of backslashes, and the pattern would stop at each.
    if (word := text.find("box")) < 0 or not (first := _BOX.search(text, max(word - 2, 0))):
        return []
    boxes: list[Stretch] = []
    opened: list[re.Match[str]] = []
    for token in _BOX_OR_BRACE.finditer(text, first.start()):
        if token[1] or (opened and token[0] == "{"):
            opened.append(token)
        elif opened and token[0] == "}" and (opening := opened.pop())[1]:
            boxes.append(Stretch(opening.start(), opening.end(), token.start(), token.end()))
    return [] if boxes and any(token[1] and token.start() >= boxes[-1].end for token in opened) else boxes


def _last_filled(text: str, wrappers: list[Stretch]) -> Stretch | None:
    by_end = sorted(wrappers, key=lambda wrapper: wrapper.end, reverse=True)
    return next((one for one in by_end if text[one.inner_start : one.inner_end].strip()), None)


def undecorated(text: str) -> str:
    """Without fonts, emphasis and the delimiters of formulas, and with single spaces.

    >>> undecorated(r"**$\\textbf{(B)}\\ 2 * 3$**")
    '(B) 2 * 3'
    """
    for _ in range(_DEEPEST_FONT):
        text, count = _FONT.subn(r"\1", text)
        if not count:
            break
    text = " ".join(_SPACE.sub(" ", _UNSEEN.sub("", text)).split())
    return " * ".join(_EMPHASIS.sub("", part) for part in text.split(" * ")).strip()


def unescaped(text: str) -> str:
    return _ESCAPED.sub(r"\1", text)


def last_box(text: str) -> str | None:
    """What the last `\\boxed{` holds; None if there is none, or it is unclosed. Escaped braces count."""
    start = text.rfind(BOX)
    if start < 0:
        return None
    start, depth = start + len(BOX), 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[start : brace.start()]
    return None
