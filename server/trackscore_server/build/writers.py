"""Writes rows in the layout that a trainer loads."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from trackscore._rows.values import sendable
from trackscore_server.files.chats import (
    IMAGE_MARK,
    VIDEO_MARK,
    Message,
    Picture,
    VideoFile,
    pictures_of,
    videos_of,
)
from trackscore_server.files.parquet import BATCH_ROWS
from trackscore_server.files.text import replacing, write_text

Json = dict[str, Any]
# verl takes these for the places of media, wherever they stand in the text.
_MEDIA_MARK = re.compile("<(image|video|audio)>")


@dataclass(frozen=True)
class Example:
    row: Json
    """Everything but the prompt."""
    chat: list[Message]
    """Its pictures and videos are paths or URLs."""
    kind: str
    data_source: str
    split_key: str | bytes
    """Examples that share it stay on one side of the split."""
    answer: str
    """A completion that earns 1, in the form that the prompt asks for."""


Write = Callable[[Example], None]
LAYOUTS = {
    "gym": "NeMo Gym's JSON Lines",
    "verl": "Parquet that both verl and TRL load",
    "trl": "Parquet with each picture in its place for TRL",
    "sft": "as trl, with the perfect answer as the assistant's turn, for SFTTrainer",
}
JSON_LINES = ("gym",)
"""The layouts that are not Parquet."""


@contextmanager
def open_writer(path: str | None, layout: str) -> Iterator[Write]:
    """`layout` is one of `LAYOUTS`. The file appears when the block succeeds."""
    if layout == "gym":
        with write_text(path) as file:

            def write_line(example: Example) -> None:
                file.write(_dumps(_gym_row(example)) + "\n")

            yield write_line
        return
    assert path is not None
    with replacing(path) as draft, open(draft, "wb") as sink, closing(_Table(sink, layout)) as table:
        yield table.write
        table.flush()


class _Table:
    """A Parquet file, which has a `videos` column only if some row has a video."""

    def __init__(self, sink: BinaryIO, layout: str) -> None:
        self._sink, self._layout = sink, layout
        self._writer = pq.ParquetWriter(sink, _schema(layout))
        self._waiting: list[Json] = []
        self._count = 0

    def write(self, example: Example) -> None:
        row = _parquet_row(example, self._count, self._layout)
        if row["videos"] and "videos" not in self._writer.schema.names:
            self._add_videos_column()
        self._waiting.append(row)
        self._count += 1
        if len(self._waiting) == BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            self._writer.write_table(pa.Table.from_pylist(self._waiting, self._writer.schema))
            self._waiting.clear()

    def close(self) -> None:
        self._writer.close()

    def _add_videos_column(self) -> None:
        """A file's columns are fixed when it is opened, so the rows so far are written again."""
        schema = self._writer.schema.append(pa.field("videos", pa.list_(pa.string())))
        self._writer.close()
        self._sink.flush()
        self._sink.seek(0)
        with tempfile.TemporaryFile() as earlier, open(self._sink.name, "rb") as written:
            shutil.copyfileobj(written, earlier)
            self._sink.truncate()
            self._writer = pq.ParquetWriter(self._sink, schema)
            for batch in pq.ParquetFile(earlier).iter_batches(BATCH_ROWS):
                rows = [{**row, "videos": []} for row in batch.to_pylist()]
                self._writer.write_table(pa.Table.from_pylist(rows, schema))


def _dumps(row: Json) -> str:
    return json.dumps(row, separators=(",", ":"))


def _gym_row(example: Example) -> Json:
    def content(message: Message) -> str | list[Json]:
        if message.role != "user" and all(isinstance(part, str) for part in message.parts):
            return _marked_text(message)
        return [_gym_part(part) for part in message.parts]

    messages = [{"role": item.role, "type": "message", "content": content(item)} for item in example.chat]
    return {"responses_create_params": {"input": messages}, **example.row}


def _gym_part(part: str | Picture) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if isinstance(part, VideoFile):
        return {"type": "input_video", "video_url": part.source}
    return {"type": "input_image", "image_url": part.source, "detail": "auto"}


def _marked_text(message: Message) -> str:
    return "".join(
        _MEDIA_MARK.sub(r"<\1 >", sendable(part))
        if isinstance(part, str)
        else (VIDEO_MARK if isinstance(part, VideoFile) else IMAGE_MARK)
        for part in message.parts
    )


def _typed_parts(message: Message) -> list[Json]:
    return [
        {"type": "text", "text": sendable(part)}
        if isinstance(part, str)
        else {"type": "video" if isinstance(part, VideoFile) else "image"}
        for part in message.parts
    ]


def _parquet_row(example: Example, index: int, layout: str) -> Json:
    truth, typed = _dumps(example.row), layout in ("trl", "sft")
    content = _typed_parts if typed else _marked_text
    paths = [sendable(str(picture.source)) for picture in pictures_of(example.chat)]
    reply = [{"role": "assistant", "content": content(Message("assistant", [example.answer]))}]
    return {
        **({"completion": reply} if layout == "sft" else {}),
        "prompt": [{"role": sendable(item.role), "content": content(item)} for item in example.chat],
        "images": [{"path": path} for path in paths] if typed else paths,
        "videos": [sendable(str(video.source)) for video in videos_of(example.chat)],
        "data_source": sendable(example.data_source),
        "ground_truth": truth,
        "reward_model": {"style": "rule", "ground_truth": truth},
        "extra_info": {"index": index, "source_id": sendable(example.row["source_id"]), "task": example.kind},
    }


def _schema(layout: str) -> pa.Schema:
    text = pa.string()
    content, image, metadata = text, text, None
    if layout in ("trl", "sft"):
        content = pa.list_(pa.struct([("type", text), ("text", text)]))
        image = pa.struct([("bytes", pa.binary()), ("path", text)])
        # This makes the `datasets` library open each path, and hand TRL a picture.
        metadata = {"huggingface": _dumps({"info": {"features": {"images": [{"_type": "Image"}]}}})}
    chat = pa.list_(pa.struct([("role", text), ("content", content)]))
    return pa.schema(
        [
            ("prompt", chat),
            *([("completion", chat)] if layout == "sft" else []),
            ("images", pa.list_(image)),
            ("data_source", text),
            ("ground_truth", text),
            ("reward_model", pa.struct([("style", text), ("ground_truth", text)])),
            ("extra_info", pa.struct([("index", pa.int64()), ("source_id", text), ("task", text)])),
        ],
        metadata,
    )
