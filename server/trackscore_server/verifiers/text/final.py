"""Finds where a text gives its final answer, in linear time. The verifiers say what counts as an answer."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from trackscore_server.verifiers.extraction import GLM_BOX, Stretch, answer_pairs

LONGEST_LINE = 2000
_DEEPEST_WRAPPER = 8
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_BOX_OR_BRACE = re.compile(rf"({_BOX.pattern})|\\[\\{{}}]|[{{}}]")
_GLM_BOX = re.compile(
    re.escape(GLM_BOX[0]) + r"([^|]*(?:\|(?!(?:begin|end)_of_box\|>)[^|]*)*)" + re.escape(GLM_BOX[1])
)
_MARKER = (
    r"(?:answer|correct (?:option|choice))[*_} ]{0,4}"
    r"(?:[:\uff1a]|(?:is|(?:would|should|must) be)\b[*_ ]{0,4}:?)"
    r"|答案(?:[是为][:\uff1a]?|[:\uff1a])|(?<!#)####(?!#)|<answer>|\\boxed (?!\{)"
)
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
    r"|n['\u2019]t\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.!;][*_]{0,2}\s|\u3002")
_EDGE = r"[\s$*,;()]{0,6}(?:\\[()\[\]][\s,]{0,3}){0,2}"
_OR = rf"{_EDGE}(?:\\text\{{ ?or ?\}}|\b[Oo]r\b(?: (?:maybe|perhaps|possibly|else))?|或者?){_EDGE}"
_CANDIDATE = r"-?[0-9]+(?:[.,/][0-9]+)*(?:\\?%)?|\\d?frac\{\w+\}\{\w+\}|\b[A-Z]\b(?! (?!or\b)[a-z])"
_ONLY_OR = re.compile(rf"\.?{_OR}")
_OR_BEFORE = re.compile(rf"({_CANDIDATE}){_OR}\Z")
_OR_AFTER = re.compile(rf"{_EDGE}\.?{_OR}({_CANDIDATE})")


class Place(NamedTuple):
    text: str
    """Trimmed."""
    kind: Literal["wrapped", "marked", "whole"]
    others: Sequence[str] = ()
    """What "or" joins to it from outside its box or tags."""


def places(text: str, *, prefix: str = "") -> Iterator[Place]:
    """Where the final answer may be, the likeliest first. `prefix` is a further marker.

    >>> [place.text for place in places("<answer>5</answer>\\nAnswer: 4")][:2]
    ['5', '4']
    """
    if wrapped := wrapped_answer(text):
        yield from (inner._replace(others=wrapped.others) for inner in marked_answers(wrapped.text, prefix))
        yield wrapped
    yield from marked_answers(text, prefix)
    yield Place(text, "whole")


def wrapped_answer(text: str, *, boxes_only: bool = False) -> Place | None:
    """What the last answer tags, `\\boxed{}` or GLM box hold, unwrapped. A blank one is passed over."""
    found, others = None, list[str]()
    for _ in range(_DEEPEST_WRAPPER):
        wrappers = _boxes(text)
        if "<" in text and not boxes_only:
            wrappers += answer_pairs(text)
            wrappers += (Stretch(box.start(), *box.span(1), box.end()) for box in _GLM_BOX.finditer(text))
        last = _last_filled(text, wrappers)
        if not last:
            break
        others += alternatives(text, last.start, last.end)
        earlier = _last_filled(text, [wrapper for wrapper in wrappers if wrapper.end <= last.start])
        if earlier and _ONLY_OR.fullmatch(text, earlier.end, last.start):
            others.append(text[earlier.inner_start : earlier.inner_end].strip())
        found = text = text[last.inner_start : last.inner_end].strip()
    return None if found is None else Place(found, "wrapped", others)


def marked_answers(text: str, prefix: str = "") -> Iterator[Place]:
    """What follows each `Answer:`, "the answer is" or `####`, from the last to the first."""
    markers = re.compile(f"{re.escape(prefix)}|{_MARKER}", re.IGNORECASE) if prefix else _MARKERS
    limit, last_line = len(text), text.rfind("\n") + 1
    for marker in reversed([*markers.finditer(text)]):
        # Each payload stops at the next marker, so that no part of the text is read twice.
        found = _PAYLOAD.match(text, marker.end(), min(limit, marker.end() + LONGEST_LINE))
        assert found
        payload, limit = found[1].strip(), marker.start()
        is_heading = marker[0] == "####" and marker.start() < last_line and _WORD.search(payload)
        if payload and not is_heading:
            yield Place(payload, "marked")


def alternatives(text: str, start: int, end: int) -> list[str]:
    """The numbers and letters that "or" joins to this stretch of the text."""
    before, after = _OR_BEFORE.search(text, max(start - 64, 0), start), _OR_AFTER.match(text, end, end + 64)
    return [found[1] for found in (before, after) if found]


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


def _boxes(text: str) -> list[Stretch]:
    """The closed ones; none if the text goes on to open one that it never closes."""
    if not (first := _BOX.search(text)):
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
