"""Finds the prompt, the options and the gold among a question's columns, whichever names they have."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from trackscore._rows import values
from trackscore._rows.text import fill_mcqa
from trackscore._rows.values import Fields
from trackscore.v1.text_pb2 import McqaRow
from trackscore_tools.files.chats import VIDEO_TYPES, Message, read_chat

_QUESTIONS, _GOLDS = ("problem", "question"), ("answer", "solution")
_MOST_COLUMNS_NAMED = 30


class UnknownLayout(ValueError):
    def __init__(self, fields: Fields, needed: str) -> None:
        found = ", ".join(f"{name!s:.40}" for name in list(fields)[:_MOST_COLUMNS_NAMED])
        super().__init__(f"it has the columns {found or '(none)'}, and needs {needed}")


class Question(NamedTuple):
    chat: list[Message]
    gold: Any
    """As the file has it."""
    options: dict[str, str]
    """By letter, if they have a column of their own."""


def read_question(fields: Fields) -> Question:
    """verl's layout, or the plain columns of EasyR1's and Video-R1's sets. Raises `ValueError`."""
    if values.get(fields, "prompt") is not None and values.get(fields, "reward_model") is not None:
        gold = values.as_mapping(fields["reward_model"], "reward_model").get("ground_truth")
        return Question(read_chat(fields), gold, {})
    if not (any(name in fields for name in _QUESTIONS) and any(name in fields for name in _GOLDS)):
        needed = "problem or question, with answer or solution; or else prompt with reward_model.ground_truth"
        raise UnknownLayout(fields, needed)
    text = values.as_text(_first(fields, _QUESTIONS), "the question")
    fill_mcqa(lettered := McqaRow(), {"options": _first(fields, ("options", "choices"))})
    options = {option.letter: option.text.strip() for option in lettered.options}
    return Question(read_chat({"prompt": text, **media_columns(fields)}), _first(fields, _GOLDS), options)


def media_columns(fields: Fields) -> dict[str, list[Any]]:
    """`images` and `videos` as lists, from the columns that hold one or several of either."""
    media = {kind: _listed(_first(fields, (kind, kind[:-1]))) for kind in ("images", "videos")}
    # Some sets keep the original's path beside a picture that they embed.
    for path in () if any(media.values()) else _listed(_first(fields, ("path", "image_path", "video_path"))):
        is_video = os.path.splitext(values.as_text(path, "path"))[1].lower() in VIDEO_TYPES
        media["videos" if is_video else "images"].append(path)
    return media


def _first(fields: Fields, names: Sequence[str]) -> Any:
    return next((value for name in names if (value := values.get(fields, name)) not in (None, "", [])), None)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] * (value is not None)
