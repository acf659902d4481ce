"""Rows and rollouts as the data that the scripts of `report` and `view` draw.

Each `ScoredRecord` here is settled (runs/defaults.py), so its row says how it was scored.
"""

import json
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import islice, zip_longest
from typing import Any

from trackscore._rows import Encoder, values
from trackscore_server.scoring.in_process import InProcessScorer
from trackscore_server.verifiers.defaults import in_force, rewards_in_words
from trackscore_server.verifiers.math.verl import read_box
from trackscore_tools.files.chats import Picture, read_chat, text_of
from trackscore_tools.report.finding import named_pictures
from trackscore_tools.report.tracking_cards import MOST_FRAMES, Shown, TrackingCards
from trackscore_tools.rows.temporal import SpanRow
from trackscore_tools.rows.tracking import UNLIMITED, TrackingRow
from trackscore_tools.runs.groups import step_of
from trackscore_tools.runs.identity import ids_of
from trackscore_tools.runs.rollouts import ScoredRecord

Json = dict[str, Any]
Show = Callable[[int, Picture], Shown | None]
"""Takes one of a row's pictures with its place among them. None if it cannot be shown."""

INVALID = "invalid_row"
"""In place of a reason, for a rollout that has no reward."""
_MOST_FIGURES, _MOST_SPANS, _MOST_OPTIONS, _MOST_IDS = 12, 200, 52, 12
_COMPLETION_CHARACTERS, _PROMPT_CHARACTERS, _LABEL_CHARACTERS = 16_000, 4000, 300
_ENCODER = Encoder()
_OPTION_WORDS = {
    "reward_rule": "{} rule",
    "parsing": "{} parsing",
    "answer_format": "{} format",
    "grading_mode": "{}",
    "format_weight": "format weight {}",
}


def shorten(text: str, length: int = _LABEL_CHARACTERS) -> str:
    """Cut in the middle, since the answer comes last."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]} [… {len(text) - length:,} characters left out …] {text[-(length // 2) :]}"


def label_of(item: ScoredRecord) -> str:
    return shorten(next(iter(ids_of(item.record.fields).values()), ""))


def query_of(item: ScoredRecord) -> str | None:
    metadata = item.record.fields.get("metadata")
    query = metadata.get("query") if isinstance(metadata, Mapping) else None
    return query if isinstance(query, str) else None


def prompt_of(item: ScoredRecord) -> str:
    fields = item.record.fields
    return text_of(read_chat(fields)) or str(fields.get("question") or "")


def rewards_of(item: ScoredRecord) -> str | None:
    """Which rewards a settled record got, in words. None for a plug-in's, or one without a reward."""
    is_original = item.record.fields.get("original_rewards")
    return None if item.error or is_original is None else rewards_in_words(bool(is_original))


def rules_in_words(item: ScoredRecord) -> str:
    own = {
        name: value
        for name in item.record.fields
        if (value := values.get(item.record.fields, name)) is not None
    }
    options = in_force(item.verifier, own, UNLIMITED)
    names = {
        "tracks": ["reward_rule", "parsing", "answer_format"],
        "temporal": ["parsing"],
        "mcqa": ["grading_mode"],
    }
    words = [
        _OPTION_WORDS[name].format(options[name])
        for name in (*names.get(item.verifier, ()), "format_weight")
        if options.get(name)
    ]
    return ", ".join([*words, "original rewards"] if options["original_rewards"] else words)


class Cards:
    """Of one record. `scorer` works out a tracking rollout's credit, frame by frame."""

    def __init__(self, item: ScoredRecord, scorer: InProcessScorer) -> None:
        self._item, self._scorer, self._fields = item, scorer, item.record.fields

    def row(self, show: Show) -> Json:
        item, query = self._item, query_of(self._item)
        common = {
            "line": None if item.record.origin else item.record.line,
            "step": step_of(item.record),
            "kind": item.kind,
            "label": label_of(item),
            "ids": {
                shorten(name): shorten(id_) for name, id_ in islice(ids_of(self._fields).items(), _MOST_IDS)
            },
            "query": query and shorten(query),
            "prompt": shorten(prompt_of(item), _PROMPT_CHARACTERS),
            "rules": "" if item.error else rules_in_words(item),
        }
        named = named_pictures(self._fields)
        pictures = [show(place, picture) for place, picture in enumerate(named[:MOST_FRAMES])]
        common["picturesMissing"] = pictures.count(None)
        if self._tracking:
            return {**common, **self._tracking.truth(pictures, count=len(named))}
        links = [picture and picture.link for picture in pictures]
        if item.verifier == "temporal" and not item.error:
            return {**common, **self._timeline(links)}
        return {**common, **self._question(), "pictures": [link for link in links if link is not None]}

    def rollout(self, index: int) -> Json:
        item = self._item
        completion, score = item.completions[index] if item.completions else "", item.scores[index]
        # `audit --answers` names the policy behind each completion.
        policies = self._fields.get("policies")
        named = policies if isinstance(policies, list) and len(policies) == len(item.scores) else None
        card: Json = {
            "index": index,
            "policy": named and shorten(str(named[index])),
            "reward": score.reward,
            "reason": INVALID if score.error else score.reason,
            "detail": shorten(score.error or score.reason_detail or ""),
            "figures": {
                shorten(name): number for name, number in islice(score.figures.items(), _MOST_FIGURES)
            },
            "completion": shorten(completion, _COMPLETION_CHARACTERS),
        }
        if self._tracking:
            return {**card, **self._tracking.rollout(completion, score)}
        if item.verifier == "temporal" and not item.error:
            spans = json.loads(score.extracted_answer or "[]")
            return {**card, "spans": spans[:_MOST_SPANS], "spansLeftOut": max(len(spans) - _MOST_SPANS, 0)}
        # verl's original reward does not send what it read.
        is_boxed = item.verifier == "math" and score.format_ok and score.extracted_answer is None
        extracted = read_box(completion) if is_boxed else score.extracted_answer
        return {**card, "extracted": extracted and shorten(extracted)}

    @cached_property
    def _tracking(self) -> TrackingCards | None:
        if self._item.verifier != "tracks" or self._item.error:
            return None
        return TrackingCards(TrackingRow.of(self._fields), self._scorer)

    def _timeline(self, links: list[Any]) -> Json:
        row = SpanRow(self._fields, _ENCODER.group(self._fields).temporal, UNLIMITED)
        shown = zip_longest(links, row.picture_seconds[: len(links)])
        return {
            "spans": row.truth.spans[:_MOST_SPANS],
            "duration": row.duration,
            "moments": [{"picture": link, "seconds": time} for link, time in shown if link is not None],
        }

    def _question(self) -> Json:
        group = _ENCODER.group(self._fields)
        message = getattr(group, group.WhichOneof("row") or "")
        gold = getattr(message, "expected_answer", None) or str(self._fields.get("expected_answer", ""))
        options = [[shorten(item.letter), shorten(item.text)] for item in group.mcqa.options[:_MOST_OPTIONS]]
        return {"gold": shorten(gold), "options": options}
