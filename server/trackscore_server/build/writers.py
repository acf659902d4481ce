"""Writes rows in the layout that a trainer loads."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from trackscore._rows.values import sendable
from trackscore_server.files.chats import IMAGE_MARK, Message, Picture, pictures_of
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
    """Its pictures are paths or URLs."""
    kind: str
    data_source: str
    split_key: str | bytes
    """Examples that share it stay on one side of the split."""


Write = Callable[[Example], None]


@contextmanager
def open_writer(path: str | None, layout: str) -> Iterator[Write]:
    """`layout` is `gym`, `verl` or `trl`. The file appears when the block succeeds."""
    if layout == "gym":
        with write_text(path) as file:

            def write_line(example: Example) -> None:
                file.write(_dumps(_gym_row(example)) + "\n")

            yield write_line
        return
    assert path is not None
    schema = _schema(layout)
    with replacing(path) as draft, open(draft, "wb") as sink, pq.ParquetWriter(sink, schema) as writer:
        waiting: list[Json] = []
        count = 0

        def flush() -> None:
            if waiting:
                writer.write_table(pa.Table.from_pylist(waiting, schema))
                waiting.clear()

        def write(example: Example) -> None:
            nonlocal count
            waiting.append(_parquet_row(example, count, layout))
            count += 1
            if len(waiting) == BATCH_ROWS:
                flush()

        yield write
        flush()


def _dumps(row: Json) -> str:
    return json.dumps(row, separators=(",", ":"))


def _gym_row(example: Example) -> Json:
    def content(message: Message) -> str | list[Json]:
        if message.role != "user" and not pictures_of([message]):
            return _marked_text(message)
        return [
            {"type": "input_image", "image_url": part.source, "detail": "auto"}
            if isinstance(part, Picture)
            else {"type": "input_text", "text": part}
            for part in message.parts
        ]

    messages = [{"role": item.role, "type": "message", "content": content(item)} for item in example.chat]
    return {"responses_create_params": {"input": messages}, **example.row}


def _marked_text(message: Message) -> str:
    return "".join(
        IMAGE_MARK if isinstance(part, Picture) else _MEDIA_MARK.sub(r"<\1 >", sendable(part))
        for part in message.parts
    )


def _typed_parts(message: Message) -> list[Json]:
    return [
        {"type": "image"} if isinstance(part, Picture) else {"type": "text", "text": sendable(part)}
        for part in message.parts
    ]


def _parquet_row(example: Example, index: int, layout: str) -> Json:
    truth = _dumps(example.row)
    content = _typed_parts if layout == "trl" else _marked_text
    paths = [sendable(str(picture.source)) for picture in pictures_of(example.chat)]
    return {
        "prompt": [{"role": sendable(item.role), "content": content(item)} for item in example.chat],
        "images": [{"path": path} for path in paths] if layout == "trl" else paths,
        "data_source": sendable(example.data_source),
        "ground_truth": truth,
        "reward_model": {"style": "rule", "ground_truth": truth},
        "extra_info": {"index": index, "source_id": sendable(example.row["source_id"]), "task": example.kind},
    }


def _schema(layout: str) -> pa.Schema:
    text = pa.string()
    content, image, metadata = text, text, None
    if layout == "trl":
        content = pa.list_(pa.struct([("type", text), ("text", text)]))
        image = pa.struct([("bytes", pa.binary()), ("path", text)])
        # This makes the `datasets` library open each path, and hand TRL a picture.
        metadata = {"huggingface": _dumps({"info": {"features": {"images": [{"_type": "Image"}]}}})}
    return pa.schema(
        [
            ("prompt", pa.list_(pa.struct([("role", text), ("content", content)]))),
            ("images", pa.list_(image)),
            ("data_source", text),
            ("ground_truth", text),
            ("reward_model", pa.struct([("style", text), ("ground_truth", text)])),
            ("extra_info", pa.struct([("index", pa.int64()), ("source_id", text), ("task", text)])),
        ],
        metadata,
    )
