"""A row's prompt, as NeMo Gym, verl or TRL lays it out."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from trackscore._rows.prompts import stored_prompt
from trackscore._rows.values import Fields

IMAGE_MARK, VIDEO_MARK = "<image>", "<video>"
_MARKS = re.compile(f"({IMAGE_MARK}|{VIDEO_MARK})")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://|data:")
VIDEO_TYPES = {
    ".mp4": "video/mp4",
    ".mov": "video/quicktime",
    ".m4v": "video/mp4",
    ".mkv": "video/x-matroska",
    ".webm": "video/webm",
    ".avi": "video/x-msvideo",
}
"""The endings of the video files that rows may name, each with its media type."""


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
class VideoFile(Picture):
    """A whole video in a picture's place, for trainers that sample its frames themselves."""


@dataclass(frozen=True)
class Message:
    role: str
    parts: list[str | Picture]


_PART_TYPES: dict[str, type[Picture]] = {
    **dict.fromkeys(("image", "image_url", "input_image"), Picture),
    **dict.fromkeys(("video", "video_url", "input_video"), VideoFile),
}


def read_chat(row: Fields) -> list[Message]:
    """The prompt with its pictures in their places; empty if the row has none that can be read.

    Pictures in `images`, and files in `videos`, that the prompt has no mark for go before the user's
    first words.
    """
    chat = stored_prompt(row)
    if isinstance(chat, str):
        chat = [{"content": chat}]
    waiting = {
        kind: iter([kind(_source(item)) for item in items] if isinstance(items, list) else [])
        for kind, items in ((Picture, row.get("images")), (VideoFile, row.get("videos")))
    }
    messages = [
        Message(str(item.get("role") or "user"), list(_parts(item.get("content"), waiting)))
        for item in (chat if isinstance(chat, list) else [])
        if isinstance(item, Mapping)
    ]
    if left_over := [*waiting[Picture], *waiting[VideoFile]]:
        if not any(message.role == "user" for message in messages):
            messages.append(Message("user", []))
        parts = next(message.parts for message in messages if message.role == "user")
        marked = [index + 1 for index, part in enumerate(parts) if isinstance(part, Picture)]
        place = max(marked, default=0)
        parts[place:place] = left_over
    return messages


def pictures_of(chat: list[Message]) -> list[Picture]:
    return [part for message in chat for part in message.parts if type(part) is Picture]


def videos_of(chat: list[Message]) -> list[VideoFile]:
    return [part for message in chat for part in message.parts if isinstance(part, VideoFile)]


def with_files(chat: list[Message], change: Callable[[Picture], Picture]) -> list[Message]:
    """The same words, with each picture and video changed."""
    return [
        Message(message.role, [change(part) if isinstance(part, Picture) else part for part in message.parts])
        for message in chat
    ]


def text_of(chat: list[Message]) -> str:
    return "\n".join(part.strip() for message in chat for part in message.parts if isinstance(part, str))


def _parts(content: Any, waiting: Mapping[type[Picture], Iterator[Picture]]) -> Iterator[str | Picture]:
    if isinstance(content, str):
        for text in filter(None, _MARKS.split(content)):
            if text == IMAGE_MARK:
                yield next(waiting[Picture], Picture(""))
            else:
                # Without a file to go with it, this may be a word of the question, as it is in HTML.
                yield next(waiting[VideoFile], text) if text == VIDEO_MARK else text
    elif isinstance(content, list):
        for part in content:
            if not isinstance(part, Mapping):
                continue
            if kind := _PART_TYPES.get(str(part.get("type"))):
                own = kind(_source(part))
                yield own if own.source else next(waiting[kind], own)
            elif isinstance(part.get("text"), str):
                yield part["text"]


def _source(value: Any) -> str | bytes:
    while isinstance(value, Mapping):
        keys = ("bytes", "image_url", "video_url", "url", "image", "video", "path")
        value = next((value[key] for key in keys if value.get(key)), None)
    return value if isinstance(value, str | bytes) else ""
