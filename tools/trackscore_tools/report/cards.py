"""Rows and rollouts as the data that the scripts of `report` and `view` draw.

Each `ScoredRecord` here has been through `settled`, so its row says how it was scored.
"""

from collections.abc import Callable
from itertools import islice, pairwise

from trackscore_server.verifiers.defaults import rewards_in_words
from trackscore_server.verifiers.rows import (
    MOST_PICTURES,
    Json,
    PromptPictures,
    ShownPicture,
    ValidRow,
    metadata_of,
    shorten,
)
from trackscore_tools.files.chats import Message, Picture, read_chat, text_of
from trackscore_tools.pictures import named_pictures
from trackscore_tools.rows import ids_of, is_imported, unlimited_scorer, valid_row
from trackscore_tools.runs.identity import step_of
from trackscore_tools.runs.rollouts import ScoredRecord, options_in_force

Show = Callable[[int, Picture], ShownPicture | None]
"""Takes one of a row's pictures with its place among them. None if it cannot be shown."""

INVALID = "invalid_row"
"""In place of a reason, for a rollout that has no reward."""
_MOST_FIGURES, _MOST_IDS = 12, 12
_COMPLETION_CHARACTERS, _PROMPT_CHARACTERS = 16_000, 4000
_OPTION_WORDS = {
    "reward_rule": "{} rule",
    "parsing": "{} parsing",
    "answer_format": "{} format",
    "grading_mode": "{}",
    "format_weight": "format weight {}",
}


def label_of(item: ScoredRecord) -> str:
    return shorten(next(iter(ids_of(item.record.fields).values()), ""))


def query_of(item: ScoredRecord) -> str | None:
    query = metadata_of(item.record.fields).get("query")
    return query if isinstance(query, str) else None


def prompt_of(item: ScoredRecord) -> str:
    fields = item.record.fields
    return text_of(read_chat(fields)) or str(fields.get("question") or "")


def rewards_of(item: ScoredRecord) -> str | None:
    """Which rewards a settled record got, in words. None for a plug-in's, or one without a reward."""
    is_original = item.record.fields.get("original_rewards")
    return None if item.error or is_original is None else rewards_in_words(bool(is_original))


def rules_in_words(item: ScoredRecord) -> str:
    options = options_in_force(item)
    words = [form.format(options[name]) for name, form in _OPTION_WORDS.items() if options.get(name)]
    return ", ".join([*words, "original rewards"] if options["original_rewards"] else words)


class Cards:
    """Of one record. Long prompts and completions are cut in the middle, unless they are wanted `whole`."""

    def __init__(self, item: ScoredRecord, *, whole: bool = False) -> None:
        self._shorten: Callable[[str, int], str] = (lambda text, _: text) if whole else shorten
        self._item, self._fields, scorer = item, item.record.fields, unlimited_scorer()
        # Its verifier can say nothing of an invalid row, which is therefore drawn plainly.
        self._row = (
            ValidRow(self._fields, scorer.encoder.group(self._fields), scorer)
            if item.error
            else valid_row(self._fields)
        )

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
            "prompt": self._shorten(prompt_of(item), _PROMPT_CHARACTERS),
            "rules": "" if item.error else rules_in_words(item),
        }
        named = named_pictures(self._fields)
        shown = [show(place, picture) for place, picture in enumerate(named[:MOST_PICTURES])]
        pictures = PromptPictures(shown, len(named), _captions(read_chat(self._fields)))
        return {**common, "picturesMissing": shown.count(None), **self._row.drawing(pictures)}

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
            "parts": score.parts,
            "judgeReply": score.judge_reply and shorten(score.judge_reply, _PROMPT_CHARACTERS),
            "completion": self._shorten(completion, _COMPLETION_CHARACTERS),
        }
        text = completion and item.scored_text(index)
        pool = None if is_imported(self._fields) else self._row.pool(text)
        card["pooled"] = pool.figures() if pool else dict.fromkeys(self._row.POOLED_FIGURES)
        return card | self._row.answer_drawing(text, score)


def _captions(chat: list[Message]) -> list[str]:
    """The text just before each picture."""
    parts = ["", *(part for message in chat for part in message.parts)]
    return [
        before if isinstance(before, str) else "" for before, part in pairwise(parts) if type(part) is Picture
    ]
