"""Finds the spans that are written in words, in linear time. None is checked here."""

import math
import re
from collections.abc import Iterator
from itertools import chain, pairwise

from trackscore_server.answers.times import Time, times_in, unit_at
from trackscore_server.metrics.grounding import Span

# Markdown's emphasis, LaTeX's dollars, and the brackets of Qwen's <12.0 seconds>.
_TRIM = r"[\s*$<>]*"
_JOIN = re.compile(
    rf"{_TRIM}(?:(?i:(?:up )?to|and|until|till|through)|[-\u2010-\u2015\u2212]{{1,2}}"
    rf"|[~\uff5e\u301c\u2192至到])"
    rf"{_TRIM}(?:第|t ?= ?|(?i:about|around|approximately|roughly|second) )?(-?)"
)
_COMMA = re.compile(r"\s*,\s*(-?)")
_PAIR_OPENS = re.compile(r"[\[(]\s*-?\Z")
# A third number is a confidence.
_PAIR_CLOSES = re.compile(r"\s*(?:,\s*-?[0-9.][-+0-9.:eE]{0,40}\s*)?[\])]")
_SIGN = re.compile(r"(?<![\w.-])-\Z")
_START_OR_END = re.compile(
    r"(?<![a-z])(?:(start(?:s|ed|ing)?|beg[aiu]n(?:s|ning)?|from)"
    r"|end(?:s|ed|ing)?|finish(?:es|ed|ing)?|stop(?:s|ped|ping)?|conclude[sd]?|until|till)(?![a-z])"
    r"|(开始|起始)|结束",
    re.IGNORECASE,
)
# Chinese may put the word after its time.
_WORD_AFTER = re.compile(r"[时处]?(?:(开始)|结束)(?![时于在:\uff1a])")
_OR = re.compile(r"\W{0,9}(?:or|maybe|perhaps|possibly|或者?)(?: [a-z]+){0,3}\W{0,9}", re.IGNORECASE)
# Frames are not seconds, and a span that is denied is not claimed.
_NO_SPAN_BEFORE = re.compile(
    r"(?:(?<!time )\bframes?|(?:\bnot|n't|\bnever)(?: happen| occur)?(?: from| between| at| in)?) [\[(]?\Z",
    re.IGNORECASE,
)
_NO_SPAN_AFTER = re.compile(r"[\])]? frames\b")
_REACH = 48


def spans_in_prose(text: str) -> list[Span]:
    """
    >>> spans_in_prose("From <t>1.0</t>s to <t>4.5</t>s, (7, 8), and 2 to 3 minutes.")
    [(1.0, 4.5), (7.0, 8.0), (120.0, 180.0)]
    >>> spans_in_prose("It starts at 12, when 2 dogs enter, and ends at 01:00.")
    [(12.0, 60.0)]
    """
    text = text.replace("<t>", "").replace("</t>", "")
    spans: list[Span] = []
    previous: Time | None = None
    started: Time | None = None
    names_an_end: bool | None = None
    is_second = previous_is_in_span = False
    for time, following in pairwise(chain(times_in(text), [None])):
        assert time
        if is_second:
            previous, is_second = time, False
            continue
        # "12 to 18 or 25" is neither of its two readings, and nor is "5 or 12 to 18".
        is_alternative = previous and _OR.fullmatch(text, previous.end, time.start)
        if is_alternative and not previous_is_in_span:
            time = time._replace(amount=math.nan)
        span = following and _side_by_side(text, time, following)
        is_second = span is not None
        if span is None:
            # Most texts have no such word, and then none of their numbers needs a closer look.
            if names_an_end is None:
                names_an_end = any(not word.lastindex for word in _START_OR_END.finditer(text))
            role = names_an_end and _role(text, time, previous)
            if role == "end" and started:
                span = _span(started, time)
            elif role == "start" or (is_alternative and started and started is previous):
                started = time
            elif is_alternative and previous_is_in_span:
                spans[-1] = math.nan, math.nan
        if span and following and is_second and _is_no_claim(text, time, following):
            span = None
        if span:
            spans.append(span)
            started = None
        previous, previous_is_in_span = time, span is not None
    return spans


def span_places(text: str) -> Iterator[tuple[int, int]]:
    """Where each span whose times stand side by side starts and ends in the text."""
    pairs = pairwise(times_in(text))
    for first, second in pairs:
        if _side_by_side(text, first, second):
            yield first.start, second.end
            next(pairs, None)


def _side_by_side(text: str, first: Time, second: Time) -> Span | None:
    """The span of two times that are joined, or are a pair in brackets."""
    if second.start - first.end > _REACH:
        return None
    unit = None
    if not (between := _JOIN.fullmatch(text, first.end, second.start)):
        between = _COMMA.fullmatch(text, first.end, second.start)
        closing = between and _PAIR_CLOSES.match(text, second.end)
        if not (between and closing and _PAIR_OPENS.search(text, max(first.start - _REACH, 0), first.start)):
            return None
        unit, _ = unit_at(text, closing.end())
    start, end = _span(first, second, unit)
    is_negative = _SIGN.search(text, max(first.start - 1, 0), first.start)
    return -start if is_negative else start, -end if between[1] else end


def _is_no_claim(text: str, first: Time, second: Time) -> bool:
    before = first.start and _NO_SPAN_BEFORE.search(text, max(first.start - _REACH // 2, 0), first.start)
    return bool(before or _NO_SPAN_AFTER.match(text, second.end))


def _span(first: Time, second: Time, unit: float | None = None) -> Span:
    """A bare number has the other's unit, as in "2 to 3 minutes", but not in "90 to 2 minutes"."""
    start, end = first.seconds(second.unit or unit), second.seconds(first.unit or unit)
    return (first.amount, end) if start >= end and second.unit and first.amount >= 10 else (start, end)


def _role(text: str, time: Time, previous: Time | None) -> str | None:
    """Whether the words next to a time call it a `start` or an `end`."""
    word = _WORD_AFTER.match(text, time.end)
    if not word:
        since = max(previous.end if previous else 0, time.start - _REACH)
        word = next(reversed([*_START_OR_END.finditer(text, since, time.start)]), None)
    return word and ("start" if word.lastindex else "end")
