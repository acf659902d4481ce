"""The rows that `eval` asks about: how each is checked, and how its prompt becomes a request's messages."""

import base64
import hashlib
import io
import json
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from trackscore import Client, InvalidRowError, Row
from trackscore._rows import Completion, Encoder
from trackscore._rows.stored import data_url
from trackscore._rows.values import Fields, sendable
from trackscore_tools.asking.output import ANSWER_FIELDS, without_answers
from trackscore_tools.files.chats import VIDEO_TYPES, Message, Picture, VideoFile, read_chat
from trackscore_tools.files.records import Json, Record

# How `plain_json` starts a picture that Parquet held as bytes.
_UNTYPED = data_url(b"", "application/octet-stream")


@dataclass(frozen=True)
class EvalRow:
    line: int
    digest: str
    """Of the row, so that a run resumes even if the rows have moved or more were added."""
    fields: Json


def eval_rows(records: Iterable[Record]) -> Iterator[EvalRow]:
    copies: Counter[str] = Counter()
    for record in records:
        row = without_answers(record.fields)
        digest = hashlib.sha256(json.dumps(row, sort_keys=True).encode()).hexdigest()[:24]
        copies[digest] += 1
        yield EvalRow(record.line, f"{digest}-{copies[digest]}", row)


def find_faults(
    records: Iterable[Record], client: Client, encoder: Encoder, folders: Sequence[Path]
) -> Iterator[str | None]:
    """For each record, why it cannot be asked or scored. No model's time should go to such a row."""
    own_faults: deque[str | None] = deque()

    def groups() -> Iterator[tuple[Row, list[Completion]]]:
        for record in records:
            asked = {name: value for name, value in record.fields.items() if name not in ANSWER_FIELDS}
            try:
                row = replace(record, fields=asked).read(encoder)[0].fields
                _check_prompt(row, folders)
            except InvalidRowError as error:
                own_faults.append(str(error))
                yield {}, []
            else:
                own_faults.append(None)
                # The answer is an empty list of tracks. With it the server checks the row and its verifier's
                # name, but calls no plug-in, which might fail on an empty text and still score the model's.
                yield row, [[]]

    for scores in client.score_groups(groups()):
        yield own_faults.popleft() or scores[0].error


def _check_prompt(row: Fields, folders: Sequence[Path]) -> None:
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
            # MPO is Pillow's name for a JPEG with a preview in it, as cameras write.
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
