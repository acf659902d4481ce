"""Finds the tags, fences and JSON in the text that follows the reasoning, in linear time."""

import re
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from trackscore._rows.reasoning import REST_OF_JSON_STRING

CUT_OFF = "the completion ends inside its reasoning, or was cut off before it gave an answer"
NO_TAGS = "no <answer>...</answer> pair after the reasoning"
GLM_BOX = "<|begin_of_box|>", "<|end_of_box|>"

# Only the letters ignore case, so that the search can skip from one "<" to the next.
_OPEN = re.compile("<(?i:answer)>")
_CLOSE = re.compile("</(?i:answer)>")
_FENCE = re.compile(r"(`{3,}|~{3,})[ \t]*(?:[A-Za-z][\w+-]*)?")
# A word counts as the block's language only if more follows it, since `none` can be all that a block holds.
_LANGUAGE = re.compile(r"[ \t]*[A-Za-z][\w+-]{0,20}(?=[ \t]*(?:[\[{<]|\r?\n\s*\S))")
_PUNCTUATION = " \t\r\n.,;:!?*_`'\"\u3002"
EDGE = r"[\s$*,;()]{0,6}(?:\\[()\[\]][\s,]{0,3}){0,2}"
"""The punctuation, emphasis and delimiters of formulas that stand round an answer."""
# "Or rather" corrects, and "or about" rounds. Neither offers a second candidate.
OR = (
    rf"{EDGE}(?:\\text\{{ ?or ?\}}|\b[Oo]r\b(?!,? (?:rather|about|approx|roughly|equivalent))|或者?){EDGE}"
    r"(?:(?:maybe|perhaps|possibly|else|it|could|might|may|also|be|is|option),? ){0,4}"
)
ONLY_OR = re.compile(rf"\.?{OR}(?:\$?\w{{1,3}} ?= ?)?{EDGE}")
"""What stands between two answers that are both offered."""
_LAST_MARKER = re.compile(r"(?:.*\n)?[#* ]{0,9}(?:final )?answer[* ]{0,3}:\*{0,2}", re.IGNORECASE | re.DOTALL)
_NOTHING_THERE = re.compile(
    r'(\[\s*\]|\{\s*"(?:boxes|tracks|spans)"\s*:\s*(?:\{\s*\}|\[\s*\])\s*\})'
    r"|(?i:none|there are none|no tracks available|no objects?)"
)


class _Read(Protocol):
    @property
    def unreadable(self) -> bool: ...


_Answer = TypeVar("_Answer", bound=_Read)


class Stretch(NamedTuple):
    """Where something is in a text, with its delimiters and without them."""

    start: int
    inner_start: int
    inner_end: int
    end: int


def answer_pairs(text: str, *, innermost: bool = True) -> list[Stretch]:
    """Each `<answer>` with its `</answer>`. Of several opening tags in a row, the last or the first."""
    pairs, place = [], 0
    while (opening := _OPEN.search(text, place)) and (closing := _CLOSE.search(text, opening.end())):
        while innermost and (inner := _OPEN.search(text, opening.end(), closing.start())):
            opening = inner
        pairs.append(Stretch(opening.start(), opening.end(), closing.start(), place := closing.end()))
    return pairs


def tagged_answer(text: str, *, innermost: bool = True) -> str | None:
    """What the last pair of answer tags holds, trimmed.

    >>> tagged_answer("<answer>1</answer> <ANSWER> 2 </answer> <answer>3")
    '2'
    """
    pairs = answer_pairs(text, innermost=innermost)
    return text[pairs[-1].inner_start : pairs[-1].inner_end].strip() if pairs else None


def read_leniently(
    text: str, read: Callable[[str], _Answer], *, require_tags: bool, salvage: bool
) -> _Answer | None:
    """What `read` makes of the tagged answer, or else of the rest of the text. None if it needs tags."""
    if text.startswith("<answer>") and text.find("<", 1) == len(text) - 9 and text.endswith("</answer>"):
        # The usual case: one pair of tags, and nothing else.
        return read(text[8:-9].strip())
    if pairs := answer_pairs(text):
        offered = (
            pairs[-2:]
            if pairs[1:] and ONLY_OR.fullmatch(text, pairs[-2].end, pairs[-1].start)
            else pairs[-1:]
        )
        answer = read(" or ".join([text[pair.inner_start : pair.inner_end].strip() for pair in offered]))
        is_label = answer.unreadable and not require_tags and REST_OF_JSON_STRING.match(text, pairs[-1].end)
        return read(text) if is_label else answer
    # A stop string removes the closing tag.
    *before, final = _OPEN.split(text)
    if require_tags:
        return read(final.strip()) if before and salvage else None
    if not before:
        marker = ("nswer" in text or "NSWER" in text) and _LAST_MARKER.match(text)
        if not marker:
            return read(text)
        final = text[marker.end() :]
    # The tag or the marker may also be a stray one, after the answer.
    answer = read(final.strip())
    return whole if answer.unreadable and not (whole := read(text)).unreadable else answer


def unboxed(text: str) -> str:
    """Without GLM's box tokens, and with what a `\\boxed{}` holds in place of a text that ends with one."""
    if "|" in text:
        text = text.replace(GLM_BOX[0], "").replace(GLM_BOX[1], "").strip()
    before, box, inside = text.rpartition("\\boxed{") if "\\" in text else ("", "", "")
    inside = inside.rstrip("$.*\n ").removesuffix("\\]").removesuffix("\\)").rstrip()
    if not (box and inside.endswith("}")):
        return text
    # After "or", the box is only one of the answers.
    return before + inside[:-1] if re.search(r"\bor\W*\Z", before[-16:]) else inside[:-1].strip()


def unfence(answer: str) -> str:
    """Without a Markdown fence that goes round all of it."""
    fence = _FENCE.match(answer) if answer.startswith(("`", "~")) else None
    if fence and answer.endswith(fence[1], fence.end()):
        return answer[fence.end() :].rstrip(answer[0]).strip()
    return answer


class Parts(NamedTuple):
    """An answer that may have prose round its JSON."""

    body: str
    """A fenced block, or else the whole answer."""
    is_fenced: bool
    json: str
    """All of a fenced block; else from the first `[` or `{` to the last `]` or `}`. It may be empty."""
    json_start: int
    """Its place in `body`."""

    @property
    def core(self) -> str:
        """The body without the punctuation round it."""
        return self.body.strip(_PUNCTUATION)

    @property
    def nothing_there(self) -> re.Match[str] | None:
        """Whether it is the empty answer. Group 1 is its JSON, if it has any.

        Amid prose such words may be a quotation, or a thought that was dropped, so they must stand alone.
        """
        return _NOTHING_THERE.fullmatch(self.core)


def fenced_blocks(answer: str) -> list[Parts]:
    # Fences pair up from the left, so an odd one at the end opens a block that is never closed.
    blocks = []
    for block in answer.split("```")[1:-1:2] if "`" in answer else ():
        language = _LANGUAGE.match(block := block.strip("`"))
        body = block[language.end() if language else 0 :].strip()
        blocks.append(Parts(body, True, body, 0))
    return blocks


def split_answer(answer: str) -> Parts:
    """The last fenced block, or else all of it.

    >>> split_answer("Here it is: [1, 2]. Done!").json, split_answer("[1] or ```json\\n[2]\\n```").json
    ('[1, 2]', '[2]')
    """
    return blocks[-1] if (blocks := fenced_blocks(answer)) else unfenced_parts(answer)


def unfenced_parts(answer: str) -> Parts:
    square, curly = answer.find("["), answer.find("{")
    start = max(square, curly) if min(square, curly) < 0 else min(square, curly)
    end = max(answer.rfind("]"), answer.rfind("}")) + 1
    return Parts(answer, False, answer[start:end], start) if 0 <= start < end else Parts(answer, False, "", 0)
