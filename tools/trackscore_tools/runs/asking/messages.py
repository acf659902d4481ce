"""A row's prompt as the messages of a chat completion request."""

import base64
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image, UnidentifiedImageError

from trackscore import InvalidRowError
from trackscore._rows.stored import data_url
from trackscore._rows.values import Fields, sendable
from trackscore_tools.files.chats import VIDEO_TYPES, Message, Picture, VideoFile, read_chat

Json = dict[str, Any]
_UNTYPED = data_url(b"", "application/octet-stream")


def check_prompt(row: Fields, folders: Sequence[Path]) -> None:
    """Raises `InvalidRowError` if the prompt or a file that it names is missing. It reads no file."""
    chat = read_chat(row)
    if not any(message.parts for message in chat):
        raise InvalidRowError("the row has no prompt or responses_create_params.input to ask")
    for part in (part for message in chat for part in message.parts if not isinstance(part, str)):
        if not part.source:
            raise InvalidRowError("the prompt has a place for a picture or video that the row does not give")
        if part.path:
            _find(part.path, folders)


def chat_messages(row: Fields, folders: Sequence[Path]) -> list[Json]:
    """A relative path is looked for in each of `folders`. Raises `InvalidRowError`."""
    return [{"role": message.role, "content": _content(message, folders)} for message in read_chat(row)]


def _content(message: Message, folders: Sequence[Path]) -> str | list[Json]:
    texts = [part for part in message.parts if isinstance(part, str)]
    # Servers of text-only models may take nothing but a string.
    if len(texts) == len(message.parts):
        return sendable("".join(texts))
    return [_part(part, folders) for part in message.parts]


def _part(part: str | Picture, folders: Sequence[Path]) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": sendable(part)}
    kind = "video_url" if isinstance(part, VideoFile) else "image_url"
    return {"type": kind, kind: {"url": _url(part, folders)}}


def _url(part: Picture, folders: Sequence[Path]) -> str:
    """A data URL, unless the row gives a URL of its own. Only pictures and videos ever leave the machine."""
    try:
        if isinstance(part.source, bytes):
            contents = part.source
        elif part.path:
            contents = _find(part.path, folders).read_bytes()
        elif part.source.startswith(_UNTYPED):
            contents = base64.b64decode(part.source.removeprefix(_UNTYPED))
        else:
            return part.source
        return data_url(
            contents, _video_type(part) if isinstance(part, VideoFile) else _picture_type(contents)
        )
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InvalidRowError(f"cannot send {part.path or 'an embedded file'}: {error}") from None


def _picture_type(contents: bytes) -> str:
    try:
        with Image.open(io.BytesIO(contents)) as image:
            # Pillow's name for a JPEG with a preview in it, as cameras write.
            return "image/jpeg" if image.format == "MPO" else f"image/{str(image.format).lower()}"
    except UnidentifiedImageError:
        raise ValueError("it is not a picture") from None


def _video_type(video: VideoFile) -> str:
    suffix = Path(video.path).suffix.lower() if video.path else ".mp4"
    if suffix not in VIDEO_TYPES:
        raise ValueError(f"a video's name must end in one of {', '.join(VIDEO_TYPES)}")
    return VIDEO_TYPES[suffix]


def _find(path: str, folders: Sequence[Path]) -> Path:
    for folder in folders:
        if os.path.isfile(folder / path):
            return folder / path
    raise InvalidRowError(f"the prompt names a file that is missing: {path:.300}")
