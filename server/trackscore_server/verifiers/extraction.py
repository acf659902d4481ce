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
    """What `read` makes of the tagged answer, or else of all of the text. None if it needs tags."""
    if pairs := answer_pairs(text):
        answer = read(text[pairs[-1].inner_start : pairs[-1].inner_end].strip())
        is_label = answer.unreadable and not require_tags and REST_OF_JSON_STRING.match(text, pairs[-1].end)
        return read(text) if is_label else answer
    *before, after = _OPEN.split(text)
    if not before or (require_tags and not salvage):
        return None if require_tags else read(text)
    # A stop string removes the closing tag. But the opening one may also be a stray, after the answer.
    answer = read(after.strip())
    if answer.unreadable and not require_tags and not (whole := read(text)).unreadable:
        return whole
    return answer


def without_glm_box(text: str) -> str:
    return text.replace(GLM_BOX[0], "").replace(GLM_BOX[1], "").strip() if "|" in text else text


def unfence(answer: str) -> str:
    """Without a Markdown fence that goes round all of it."""
    fence = _FENCE.match(answer)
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
