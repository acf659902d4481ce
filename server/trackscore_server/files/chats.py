"""A row's prompt, as NeMo Gym, verl or TRL lays it out."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from trackscore._rows.values import Fields

IMAGE_MARK = "<image>"
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://|data:")


@dataclass(frozen=True)
class Picture:
    source: str | bytes
    """A path, a URL or the contents of a file. Empty when the row gives none of them."""

    @property
    def path(self) -> str | None:
        if isinstance(self.source, bytes):
            return None
        path = self.source.removeprefix("file://")
        return None if not path or _URL.match(path) else path


@dataclass(frozen=True)
class Message:
    role: str
    parts: list[str | Picture]


def read_chat(row: Fields) -> list[Message]:
    """The prompt with its pictures in their places; empty if the row has none that can be read.

    Pictures in `images` that the prompt has no mark for go before the user's first words.
    """
    parameters = row.get("responses_create_params")
    chat = parameters.get("input") if isinstance(parameters, Mapping) else row.get("prompt")
    if isinstance(chat, str):
        chat = [{"content": chat}]
    images = row.get("images")
    waiting = iter([_picture(image) for image in images] if isinstance(images, list) else [])
    messages = [
        Message(str(item.get("role") or "user"), list(_parts(item.get("content"), waiting)))
        for item in (chat if isinstance(chat, list) else [])
        if isinstance(item, Mapping)
    ]
    if left_over := list(waiting):
        if not any(message.role == "user" for message in messages):
            messages.append(Message("user", []))
        parts = next(message.parts for message in messages if message.role == "user")
        marked = [index + 1 for index, part in enumerate(parts) if isinstance(part, Picture)]
        place = max(marked, default=0)
        parts[place:place] = left_over
    return messages


def pictures_of(chat: list[Message]) -> list[Picture]:
    return [part for message in chat for part in message.parts if isinstance(part, Picture)]


def text_of(chat: list[Message]) -> str:
    return "\n".join(part.strip() for message in chat for part in message.parts if isinstance(part, str))


def _parts(content: Any, waiting: Iterator[Picture]) -> Iterator[str | Picture]:
    if isinstance(content, str):
        for index, text in enumerate(content.split(IMAGE_MARK)):
            if index:
                yield next(waiting, Picture(""))
            if text:
                yield text
    elif isinstance(content, list):
        for part in content:
            if not isinstance(part, Mapping):
                continue
            if part.get("type") in ("image", "image_url", "input_image"):
                own = _picture(part)
                yield own if own.source else next(waiting, own)
            elif isinstance(part.get("text"), str):
                yield part["text"]


def _picture(value: Any) -> Picture:
    while isinstance(value, Mapping):
        keys = ("bytes", "image_url", "url", "image", "path")
        value = next((value[key] for key in keys if value.get(key)), None)
    return Picture(value if isinstance(value, str | bytes) else "")
