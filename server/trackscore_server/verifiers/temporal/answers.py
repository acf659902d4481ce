"""Reads a temporal answer, writes one, and says how to ask for one."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from trackscore._rows.reasoning import answer_text
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.answers import json_values
from trackscore_server.answers.extraction import CUT_OFF, NO_TAGS, read_leniently, split_answer, unboxed
from trackscore_server.answers.json_values import STRING, NotJson
from trackscore_server.answers.times import is_time, seconds, unit_at, write_seconds
from trackscore_server.metrics.grounding import Span
from trackscore_server.verifiers.temporal.prose import spans_in_prose

_LATEX_TEXT = re.compile(r"\\text\{([^{}]*)\}")
# This is the form that prompts ask for. With nothing else in the answer, a comma joins two times as well.
_TWO_NUMBERS = re.compile(r"({0})(?: to |, ?)({0})".format(r"[0-9]+(?::[0-9]+){0,2}(?:\.[0-9]+)?"))
_OBJECT_START = re.compile(r'\{\s*"')
_LIST_OF_PAIRS = re.compile(r"\[\s*[\[(]")

_OF_TIME = r"(?:[ _-]?(?:time|timestamp|sec|secs|seconds?|s|时间))?"
_START_KEY = re.compile(rf"(?:start|begin|from|开始){_OF_TIME}", re.IGNORECASE)
_END_KEY = re.compile(rf"(?:end|finish|stop|to|结束){_OF_TIME}", re.IGNORECASE)
_TIME_KEY = re.compile(
    r"(?:\w{1,20}[ _-])?(?:time|times|时间段?|(?:time[ _-]?)?(?:stamp|span|segment|interval|period|window)s?"
    r"|time[ _-]?(?:range|frame)s?|when|answer)",
    re.IGNORECASE,
)
# What can be complete in damaged JSON: an object or a list with no other inside, a `time`, and a key.
_FLAT = r'[^\[\]{}"\\]*'
_PIECE = re.compile(
    rf'([\[{{]{_FLAT}(?:{STRING}{_FLAT}){{0,64}}[\]}}])|"time"\s*:\s*({STRING})|({STRING})\s*:|{STRING}|"[\s\S]*'
)


class SpanAnswer(msgspec.Struct, gc=False):
    spans: list[Span]
    """The valid ones, in the order written."""
    reason: pb.Reason = pb.REASON_UNSPECIFIED
    reason_detail: str = ""
    first_instant: float | None = None
    """If the first span has no length. That is invalid, but NExT-GQA's figures count it."""

    @property
    def unreadable(self) -> bool:
        return self.reason in (pb.REASON_NO_ANSWER, pb.REASON_INVALID_JSON, pb.REASON_CUT_OFF)


def read_spans(completion: str, *, require_tags: bool, salvage: bool) -> SpanAnswer:
    if (text := answer_text(completion, salvage=salvage)) is None:
        return SpanAnswer([], pb.REASON_CUT_OFF, CUT_OFF)
    answer = read_leniently(
        text, lambda part: _read(part, salvage), require_tags=require_tags, salvage=salvage
    )
    if answer is None:
        return SpanAnswer([], pb.REASON_NO_ANSWER, NO_TAGS)
    if answer.reason == pb.REASON_NO_ANSWER:
        # VideoChat-R1 puts a choice in the answer tags, and its spans beside them.
        _, glue, rest = text.rpartition("<glue>")
        if glue and "</glue>" in rest:
            return _read(rest.partition("</glue>")[0], salvage)
    return answer


def write_spans(spans: Sequence[Span]) -> str:
    """A completion, exactly as `ask_when` asks for it."""
    written = ", ".join(f"{write_seconds(start)} to {write_seconds(end)}" for start, end in spans)
    return f"<answer>{written or 'none'}</answer>"


def ask_when(query: str) -> str:
    """The form has letters where numbers go, so that a copy of it never earns a reward."""
    return (
        f"When does this happen in the video? {json.dumps(query, ensure_ascii=False)}\n"
        "Give the start and the end in seconds. If it happens more than once, put commas between the spans; "
        "if it never does, write none in their place. "
        "You may reason first. End your reply like this: <answer>START to END</answer>"
    )


def _read(text: str, salvage: bool) -> SpanAnswer:
    if alone := _TWO_NUMBERS.fullmatch(text):
        return _checked([(seconds(alone[1]), seconds(alone[2]))], salvage)
    text = unboxed(text)
    text = _LATEX_TEXT.sub(r"\1", text) if "\\" in text else text
    # Most answers are a few words with a span in them.
    if "[" not in text and "{" not in text and (spans_found := spans_in_prose(text)) and "```" not in text:
        return _checked(spans_found, salvage)
    parts = split_answer(text)
    if parts.nothing_there:
        return SpanAnswer([])
    body = parts.body
    try:
        spans = list(spans_in_json(json_values.load(parts.json))) if parts.json else None
    except NotJson as error:
        spans, fault = None, str(error)
    else:
        fault = "the answer's JSON is cut off"

    if spans is not None and not parts.is_fenced:
        before, after = body[: parts.json_start], body[parts.json_start + len(parts.json) :]
        if unit_at(after, 0)[0]:
            # As in "[2, 3] minutes".
            return _checked(spans_in_prose(body), salvage)
        return _checked([*spans_in_prose(before), *spans, *spans_in_prose(after)], salvage)
    if spans is not None:
        return _checked(spans or spans_in_prose(text.replace(body, " ")), salvage)
    # Brackets alone do not make JSON: they also go round clock times and Python's tuples.
    if not (
        _OBJECT_START.search(body) or (_LIST_OF_PAIRS.search(body) and body.count("[") > body.count("]"))
    ):
        return _checked(spans_in_prose(text), salvage)
    if salvage and (spans := list(spans_in_damaged_json(body))):
        answer = _checked(spans, salvage)
        return answer if answer.reason else SpanAnswer(answer.spans, pb.REASON_MENDED, fault)
    return SpanAnswer([], pb.REASON_INVALID_JSON, fault)


def _checked(written: list[Span], salvage: bool) -> SpanAnswer:
    if not written:
        return SpanAnswer([], pb.REASON_NO_ANSWER, "the answer has no time span")
    answer = SpanAnswer([], first_instant=written[0][0] if written[0][0] == written[0][1] else None)
    for number, (start, end) in enumerate(written, 1):
        # What is not finite was read as NaN, which fails both comparisons.
        if start < end:
            answer.spans.append((start, end))
        elif salvage and end < start:
            answer.spans.append((end, start))
            if not answer.reason:
                answer.reason, answer.reason_detail = pb.REASON_MENDED, f"span {number} was turned round"
        elif answer.reason != pb.REASON_INVALID_ENTRY:
            fault = (
                "it does not end after it starts" if end <= start else "it is not two definite, finite times"
            )
            answer.reason, answer.reason_detail = pb.REASON_INVALID_ENTRY, f"span {number}: {fault}"
    return answer


def spans_in_json(value: Any, *, is_under_time: bool = False) -> Iterator[Span]:
    """Pairs, a start with an end, keys, and texts under a key that names a time. Other texts only describe.

    >>> list(spans_in_json({"00:05 - 00:07": "from 1 to 2", "more": [[8, 9, 0.5], {"Start": 3, "End": 4}]}))
    [(5.0, 7.0), (8.0, 9.0), (3.0, 4.0)]
    """
    if isinstance(value, list):
        if 2 <= len(value) <= 3 and all(map(is_time, value)):
            yield seconds(value[0]), seconds(value[1])
        else:
            for item in value:
                yield from spans_in_json(item, is_under_time=is_under_time)
    elif isinstance(value, dict):
        starts = [value[key] for key in value if _START_KEY.fullmatch(key)]
        if starts and (ends := [value[key] for key in value if _END_KEY.fullmatch(key)]):
            yield seconds(starts[0]), seconds(ends[0])
        for key, item in value.items():
            if not key.isidentifier():
                yield from spans_in_prose(key)
            yield from spans_in_json(item, is_under_time=key == "time" or bool(_TIME_KEY.fullmatch(key)))
    elif is_under_time and isinstance(value, str):
        yield from spans_in_prose(value)


def spans_in_damaged_json(text: str) -> Iterator[Span]:
    """Those that are complete."""
    for nested, time, key in _PIECE.findall(text):
        with suppress(NotJson):
            yield from spans_in_json(json_values.load(nested)) if nested else spans_in_prose(time or key)
