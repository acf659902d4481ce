"""Shares one answer out among the parts that read it.

Each verifier was made for an answer that holds nothing else. In "3, from 12 to 18 seconds", the part that
reads *words* must not take the times for other candidates. And the part that reads *evidence*, which is spans
or boxes, must find that when the answer tags hold only a letter.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from trackscore._rows.reasoning import answer_text, with_facts
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.answers.extraction import answer_pairs, fenced_blocks
from trackscore_server.verifiers.base import WITHHELD, Prediction
from trackscore_server.verifiers.temporal.prose import span_places

WORDS = frozenset({"mcqa", "math", "numeric", "string_match", "judge"})
EVIDENCE = frozenset({"temporal", "tracks"})
UNREAD = (pb.REASON_NO_ANSWER, pb.REASON_INVALID_JSON, pb.REASON_NO_TRACKS)
"""After these, a part that reads evidence gets a `second_look`."""
GLUE = "glue"
"""The tag in which VideoChat-R1's prompts ask for spans."""

_OBJECT = re.compile(r'(?:\[\s{0,40})?\{\s*"')
_OBJECT_OR_LIST = re.compile(r'\{\s*"|\[\s*[\[{0-9\]]')
_PLACES = re.compile(rf"```|{_OBJECT_OR_LIST.pattern}")
# Molmo writes its places in tags, with a label between them.
_TAGGED_PLACES = re.compile(r"<(points?|tracks) [^<>]*>[^<>]*</\1>")
_BOX_TOKENS = re.compile(r"<\|(box|object_ref)_start\|>[^<>]*<\|\1_end\|>|<box>[^<>]*</box>")
_ANSWER_KEY = re.compile('"answer"', re.IGNORECASE)
_DIGITS_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_NO_WORDS_FIRST = re.compile(r"(?:json|python|text)?\s*(?:[\[{(<0-9]|none)", re.IGNORECASE)
_BRACKET = re.compile(r"[\[\]{}]")
_BETWEEN_SPANS = re.compile(r"\W*(?:and\W+)?(?:from\W+)?", re.IGNORECASE)
_LABEL = "evidence|time|timestamps?|range|segments?|intervals?|spans?|box(?:es)?|when"
_BEFORE_EVIDENCE = re.compile(
    r"[\s,;:.(\[<\u2013\u2014-]*(?:(?<=\n)\*\*)?"
    rf"(?:\b(?:{_LABEL}|seen|visible|from|between|at|in|during)\b[\s:*(\[<]*)*\Z",
    re.IGNORECASE,
)
_AFTER_EVIDENCE = re.compile(r"[ )\]>.]*")
_NO_EVIDENCE = re.compile(
    rf"[,;\n](?:{_LABEL}|[ :*]){{0,8}}(?:none|\[\])\.?\s{{0,4}}(?=(?:</answer>)?\Z)", re.IGNORECASE
)
_REACH, _SHORT = 40, 256
_FIRST_PHRASE = re.compile(r"[^\n,;]*[\n,;]")


class Sharing:
    """For one row. `kinds` are its parts' built-in verifiers, with None for a plug-in."""

    def __init__(self, kinds: Sequence[str | None], tags: Sequence[str]) -> None:
        self.kinds, self.tags = kinds, tags
        untagged = {kind for kind, tag in zip(kinds, tags, strict=True) if not tag}
        self._has_spans, self._has_boxes = "temporal" in untagged, "tracks" in untagged
        self._others_tags = [tag for tag in tags if tag and tag.lower() != "answer"]

    def share(self, predictions: Sequence[Prediction]) -> list[list[Prediction]]:
        """For each part, what it reads of each prediction. `WITHHELD` stands for a tag that is missing."""
        texts = [answer_text(one) if isinstance(one, str) and one else None for one in predictions]
        glues = [self._has_spans and text and last_pair(text, GLUE) for text in texts]
        shares: list[list[Prediction]] = []
        for kind, tag in zip(self.kinds, self.tags, strict=True):
            own: list[str | None]
            if tag:
                own = [text and _in_tag(text, tag, is_plugin=kind is None) for text in texts]
            elif kind == "temporal":
                own = [_as_answer(glue[2]) if glue else None for glue in glues]
            elif kind == "tracks":
                own = [text and _from_first_place(text) for text in texts]
            elif kind in WORDS:
                own = [text and self._words(text, glue) for text, glue in zip(texts, glues, strict=True)]
            else:
                own = [None] * len(texts)
            # With nothing of its own, a part gets the prediction, and itself finds what is wrong with that.
            shares.append(
                [whole if text is None else text for text, whole in zip(own, predictions, strict=True)]
            )
        return shares

    def second_look(self, part: int, prediction: Prediction) -> str | None:
        """Where else the evidence may be: in a fence, after the tags, beside their words, or before them."""
        if self.kinds[part] not in EVIDENCE or self.tags[part] or not isinstance(prediction, str):
            return None
        if not (text := answer_text(prediction)):
            return None
        pair = next(reversed(answer_pairs(text)), None)
        answer = text[pair.inner_start : pair.inner_end].strip() if pair else text
        if blocks := fenced_blocks(text):
            found = blocks[-1].body
        elif pair and text[pair.end :].strip(" \n."):
            found = text[pair.end :]
        elif _OBJECT_OR_LIST.match(answer) and (place := _json_place(answer, _OBJECT_OR_LIST)):
            found = answer[slice(*place)]
        elif phrase := _FIRST_PHRASE.match(answer):
            found = answer[phrase.end() :]
        else:
            # What is further back is likely to be reasoning, with times that were only considered.
            found = text[: pair.start].strip().rpartition("\n")[2] if pair else ""
        # Without answer tags it gets none now, since the part may require them.
        return (_as_answer(found.strip()) if pair else _read_once(found.strip())) if found.strip() else None

    def _words(self, text: str, glue: tuple[int, int, str] | str | bool | None) -> str:
        if isinstance(glue, tuple):
            text = text[: glue[0]] + text[glue[1] :]
        for tag in self._others_tags:
            if pair := last_pair(text, tag):
                text = text[: pair[0]] + text[pair[1] :]
        has_spans = self._has_spans and not glue
        if has_spans or self._has_boxes:
            # What comes before the last answer tags is reasoning, however it is marked.
            start = max(text.rfind("<answer>"), 0)
            text = text[:start] + _without_evidence(text[start:], spans=has_spans, boxes=self._has_boxes)
        return _read_once(text.strip())


def last_pair(text: str, tag: str) -> tuple[int, int, str] | None:
    """Where the last pair of the tag starts and ends, and what it holds.

    >>> last_pair("<t>1</t> <T> 2 </T> <t>3", "t")
    (9, 19, '2')
    """
    found = opening = None
    for mark in _marks(tag).finditer(text):
        if not mark[1]:
            opening = mark
        elif opening:
            found, opening = (opening, mark), None
    return found and (found[0].start(), found[1].end(), text[found[0].end() : found[1].start()].strip())


@lru_cache(256)
def _marks(tag: str) -> re.Pattern[str]:
    return re.compile(f"<(/?)(?i:{re.escape(tag)})>")


def _in_tag(text: str, tag: str, *, is_plugin: bool) -> str:
    if not (pair := last_pair(text, tag)):
        return WITHHELD
    return _read_once(pair[2]) if is_plugin else _as_answer(pair[2])


def _as_answer(text: str) -> str:
    return _read_once(f"<answer>{text}</answer>")


def _read_once(text: str) -> str:
    """The reasoning is off already, so nothing that is left may be taken for it."""
    return with_facts(text, reasoning_removed=True) if "think" in text else text


def _from_first_place(text: str) -> str | None:
    """The tagged answer without the words before its JSON. None if it has no such words."""
    start, end = text.rfind("<answer>") + len("<answer>"), text.rfind("</answer>")
    found = len("<answer>") <= start < end and _PLACES.search(text, start, end)
    return _as_answer(text[found.start() : end]) if found and text[start : found.start()].strip() else None


def _without_evidence(text: str, *, spans: bool, boxes: bool) -> str:
    if boxes and ("<|" in text or "<box>" in text):
        text = _BOX_TOKENS.sub("", text)
    if place := _json_place(text, _OBJECT_OR_LIST if boxes else _OBJECT):
        # One JSON object may hold the words too, and their verifier can read that.
        if _ANSWER_KEY.search(text, *place):
            return text
        text = _without(text, *_widened(text, *place))
    elif boxes and " coords=" in text:
        text = _TAGGED_PLACES.sub("", text)
    if spans:
        # Where the spans are does not depend on their digits, and rollouts repeat the same few forms.
        form = text.translate(_DIGITS_AS_ZEROS)
        if last := (_last_short_spans if len(form) < _SHORT else _last_spans)(form):
            return _without(text, *last)
    none = not place and _NO_EVIDENCE.search(text, max(len(text) - _REACH, 0))
    return text[: none.start()] + text[none.end() :] if none else text


def _last_spans(text: str) -> tuple[int, int] | None:
    """Where the last run of spans is."""
    if not (places := list(span_places(text))):
        return None
    start, end = places.pop()
    while places and start - places[-1][1] < _REACH and _BETWEEN_SPANS.fullmatch(text, places[-1][1], start):
        start = places.pop()[0]
    return _widened(text, start, end)


_last_short_spans = lru_cache(maxsize=4096)(_last_spans)


def _json_place(text: str, opening: re.Pattern[str]) -> tuple[int, int] | None:
    """The last fenced block, if it holds no words, or else the first JSON value."""
    start = text.rfind("```", 0, end) if (end := text.rfind("```")) > 0 else -1
    if start >= 0 and _NO_WORDS_FIRST.match(text, start + len("```")):
        return start, end + len("```")
    if not (found := opening.search(text)):
        return None
    depth = 0
    for bracket in _BRACKET.finditer(text, found.start()):
        depth += 1 if bracket[0] in "[{" else -1
        if not depth:
            return found.start(), bracket.end()
    # Broken evidence must not cost the words their reward.
    return found.start(), end if (end := text.find("</answer>", found.start())) >= 0 else len(text)


def _widened(text: str, start: int, end: int) -> tuple[int, int]:
    """The stretch with the words and punctuation that lead up to it, and the brackets that close it."""
    floor = len("<answer>") if text.startswith("<answer>") else 0
    before = _BEFORE_EVIDENCE.search(text, min(max(start - _REACH, floor), start), start)
    after = _AFTER_EVIDENCE.match(text, end)
    assert before and after
    return before.start(), after.end()


def _without(text: str, start: int, end: int) -> str:
    head, tail = text[:start], text[end:].lstrip(" ,;:")
    return head + tail if head in ("", "<answer>") or tail.startswith(("<", "\n")) else f"{head} {tail}"
