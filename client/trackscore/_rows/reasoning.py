"""The one step that tells a completion's answer from its reasoning. Every verifier starts with it."""

import re
from collections.abc import Iterable
from operator import itemgetter

_OPENERS = (
    "<think>",
    "<thinking>",
    "<seed:think>",
    "\u25c1think\u25b7",
    "<|open|>think<|sep|>",
    "[THINK]",
    "<|channel>thought",
    "<|channel|>analysis<|message|>",
)
_CLOSERS = (
    "</think>",
    "</thinking>",
    "</seed:think>",
    "\u25c1/think\u25b7",
    "<|close|>think<|sep|>",
    "[/THINK]",
    "<channel|>",
    "<|channel|>final<|message|>",
    # What is left of gpt-oss's closer when its special tokens are dropped. Its opener becomes "analysis".
    "assistantfinal",
)
_BARE_OPENER = re.compile("analysis[A-Z]")
# Other models end a turn with this, so it closes only the reasoning that gpt-oss has opened.
_GPT_OSS_OPENER, _GPT_OSS_CLOSER = _OPENERS[-1], "<|end|>"
# Inside a string of JSON a tag is only text, as in {"label": "<think>the cat</think>"}.
REST_OF_JSON_STRING = re.compile(r'[^"\n]*"(?=\s*[,}])')
_ANY_TAG = "|".join(map(re.escape, (*_OPENERS, *_CLOSERS, _GPT_OSS_CLOSER)))
_DELIMITER = re.compile(rf'": ?"{REST_OF_JSON_STRING.pattern}|({_ANY_TAG})')

END_TOKEN = re.compile(
    r"(?!<\|(?:end_of_box|box_end)\|>)"
    r"(?:<[|\uff5c][^<>]+[|\uff5c]>|</s>|<(?:\w+:)?(?:eos|pad)>|<end_of_\w+>|<turn\|>|\[EOS\]|\[\|\w+\|\])"
)
"""The common forms of the tokens that end a turn or pad it."""
_LONGEST_TOKEN = 64


class Reply(str):
    """A completion's text, with what is known of how it began and ended."""

    cut_off = False
    """It ended at the token limit."""
    prompt_opens_reasoning = False
    reasoning_removed = False
    """A reasoning parser has taken the reasoning out."""


def facts_of(text: str) -> dict[str, bool]:
    """The attributes of `Reply` that are true of the text. The schema's `Prediction` has the same names."""
    return vars(text) if type(text) is Reply else {}


def with_facts(text: str, **facts: bool) -> str:
    """`text` with these attributes of `Reply` set. It stays a plain `str` if none is true."""
    holding = {name: True for name, holds in (facts_of(text) | facts).items() if holds}
    if holding == facts_of(text):
        return text
    reply = Reply(text)
    vars(reply).update(holding)
    return reply


def answer_text(completion: str, *, salvage: bool = False) -> str | None:
    """What follows the reasoning, without end tokens. None if the completion ends before its answer.

    With `salvage`, a text that was cut off is read, unless it is known to be reasoning.

    >>> answer_text("<think>A?</think> B<|im_end|>"), answer_text("<think>A? Or"), answer_text("B")
    ('B', None, 'B')
    """
    facts = facts_of(completion)
    if "reasoning_removed" in facts:
        return without_end_tokens(completion) or (None if "cut_off" in facts else "")
    start = _after_reasoning(completion)
    if start is None:
        return None
    # Unclosed, it is all reasoning if the prompt opened that, and it may be if it was cut off.
    if not start and ("prompt_opens_reasoning" in facts or ("cut_off" in facts and not salvage)):
        return None
    return without_end_tokens(completion[start:])


def opens_reasoning(prompt: object) -> bool:
    """Whether it is templated text that ends with an opening delimiter."""
    return isinstance(prompt, str) and prompt[-4 * _LONGEST_TOKEN :].rstrip().endswith(_OPENERS)


def has_delimiter(text: str) -> bool:
    return any(_delimiters(text, 0))


def closes_unopened_reasoning(completion: str) -> bool:
    """Whether its first delimiter is a closing one, which suggests that the prompt had the opening one."""
    if completion.startswith(_OPENERS):
        return False
    first = next(iter(_delimiters(completion, 0)), None)
    return bool(first and first[0] in _CLOSERS and not _BARE_OPENER.match(completion))


def without_end_tokens(text: str) -> str:
    """The text without the tokens that end or pad a turn, and without white space at either end."""
    text = text.strip()
    if text.endswith("</answer>"):
        return text
    end = len(text)
    while token := end_token(text, end):
        end -= len(token)
        while end and text[end - 1].isspace():
            end -= 1
    return text[:end]


def end_token(text: str, end: int) -> str:
    """The end token that stops at `end`, or the empty text."""
    start = text.rfind("[" if text.endswith("]", 0, end) else "<", max(end - _LONGEST_TOKEN, 0), end)
    return text[start:end] if start >= 0 and END_TOKEN.fullmatch(text, start, end) else ""


def _after_reasoning(completion: str) -> int | None:
    """Where the last closing delimiter ends, or 0. None if reasoning is opened after that."""
    # Nearly all reasoning ends so, and then none of it has to be searched.
    found = completion.rfind("</think>")
    start = found + len("</think>") if found >= 0 and not REST_OF_JSON_STRING.match(completion, found) else 0
    opener = "analysis" if not start and _BARE_OPENER.match(completion) else None
    for delimiter in _delimiters(completion, start):
        if delimiter[0] in _OPENERS:
            opener = delimiter[0]
        elif delimiter[0] != _GPT_OSS_CLOSER or opener == _GPT_OSS_OPENER:
            opener, start = None, delimiter.end()
    return None if opener else start


def _delimiters(completion: str, start: int) -> Iterable[re.Match[str]]:
    # The pattern stops at every bracket of an answer. A word is found many times quicker, and a letter
    # quicker still.
    rest = completion[start:]
    if (
        ("h" in rest and ("think" in rest or "channel" in rest))
        or ("K" in rest and "THINK" in rest)
        or "assistantfinal" in rest
    ):
        return filter(itemgetter(1), _DELIMITER.finditer(completion, start))
    return ()
