"""Writes rows in the layout that a trainer loads."""

import json
import mimetypes
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from trackscore._rows.stored import data_url
from trackscore._rows.values import sendable
from trackscore_tools.files.chats import (
    IMAGE_MARK,
    VIDEO_MARK,
    Message,
    Picture,
    VideoFile,
    pictures_of,
    videos_of,
)
from trackscore_tools.files.parquet import BATCH_ROWS
from trackscore_tools.files.text import replacing, write_text

Json = dict[str, Any]
# verl takes these for the places of media, wherever they stand in the text.
_MEDIA_MARK = re.compile("<(image|video|audio)>")
# ms-swift fills these in as well.
_SWIFT_MARK = re.compile("<(bbox|ref-object)>")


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


class UnfitLayout(Exception):
    """The trainer would not show its model what the rows name."""


Write = Callable[[Example], None]
LAYOUTS = {
    "gym": "NeMo Gym's JSON Lines, with paths, for NeMo-RL",
    "gym-eval": "as gym, with the pictures inside, for `gym eval run`",
    "verl": "Parquet that verl, OpenRLHF and TRL load",
    "trl": "Parquet with each picture in its place for TRL",
    "sft": "as trl, with the perfect answer as the assistant's turn, for SFTTrainer",
    "easyr1": "Parquet with the prompt as one text, for EasyR1",
    "swift": "Parquet for ms-swift",
    "slime": "Parquet for slime",
}
JSON_LINES = ("gym", "gym-eval")
"""The layouts that are not Parquet."""
_TYPED = ("trl", "sft")
# Their trainers do not show a reward the pictures, so a recording learns of them from the row's metadata.
_HIDING_PICTURES = ("verl", "easyr1", "slime")


@contextmanager
def open_writer(path: str | None, layout: str) -> Iterator[Write]:
    """`layout` is one of `LAYOUTS`. The file appears when the block succeeds."""
    if layout in JSON_LINES:
        with write_text(path) as file:

            def write_line(example: Example) -> None:
                file.write(_dumps(_gym_row(example, as_urls=layout == "gym-eval")) + "\n")

            yield write_line
        return
    assert path is not None
    with replacing(path) as draft, open(draft, "wb") as sink, closing(_Table(sink, layout)) as table:
        yield table.write
        table.flush()


class _Table:
    """A Parquet file, which has a `videos` column only if some row has a video.

    EasyR1's has `images` only if some row has a picture: where there is that column, it reads no videos, and
    fails with a model for text alone.
    """

    def __init__(self, sink: BinaryIO, layout: str) -> None:
        self._sink, self._layout = sink, layout
        self._writer = pq.ParquetWriter(sink, _schema(layout))
        self._waiting: list[Json] = []
        self._count = 0

    def write(self, example: Example) -> None:
        row = _parquet_row(example, self._count, self._layout)
        for column in ("images", "videos"):
            if row[column] and column not in self._writer.schema.names:
                self._add_column(column)
        if self._layout == "easyr1" and {"images", "videos"} <= set(self._writer.schema.names):
            raise UnfitLayout(
                f"with {example.row['source_id']}, the rows have both pictures and video files, and EasyR1 "
                "would drop the videos: build the two kinds apart"
            )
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

    def _add_column(self, name: str) -> None:
        """A file's columns are fixed when it is opened, so the rows so far are written again."""
        schema = self._writer.schema.append(pa.field(name, pa.list_(pa.string())))
        self._writer.close()
        self._sink.flush()
        self._sink.seek(0)
        with tempfile.TemporaryFile() as earlier, open(self._sink.name, "rb") as written:
            shutil.copyfileobj(written, earlier)
            self._sink.truncate()
            self._writer = pq.ParquetWriter(self._sink, schema)
            for batch in pq.ParquetFile(earlier).iter_batches(BATCH_ROWS):
                rows = [{**row, name: []} for row in batch.to_pylist()]
                self._writer.write_table(pa.Table.from_pylist(rows, schema))


def _dumps(row: Json) -> str:
    return json.dumps(row, separators=(",", ":"))


def _gym_row(example: Example, *, as_urls: bool) -> Json:
    def content(message: Message) -> str | list[Json]:
        if message.role != "user" and all(isinstance(part, str) for part in message.parts):
            return _marked_text(message)
        return [_gym_part(part, as_urls) for part in message.parts]

    messages = [{"role": item.role, "type": "message", "content": content(item)} for item in example.chat]
    return {"responses_create_params": {"input": messages}, **example.row}


def _with_pictures(example: Example) -> Json:
    paths = [picture.path for picture in pictures_of(example.chat)]
    if not any(paths):
        return example.row
    return {**example.row, "metadata": {**example.row.get("metadata", {}), "pictures": paths}}


def _gym_part(part: str | Picture, as_urls: bool) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    source = _url(part) if as_urls else part.source
    if isinstance(part, VideoFile):
        return {"type": "input_video", "video_url": source}
    return {"type": "input_image", "image_url": source, "detail": "auto"}


def _url(picture: Picture) -> str | bytes:
    """Gym hands the source to the model's server as it is, and vLLM refuses a bare path."""
    if picture.path is None:
        return picture.source
    file = Path(picture.path)
    if isinstance(picture, VideoFile):
        # Gym copies the prompt into every rollout, and a whole video is too large for that.
        return file.absolute().as_uri()
    try:
        contents = file.read_bytes()
    except OSError as error:
        why = f"{error.strerror}; --format gym-eval needs the pictures themselves (see --frames-dir)"
        raise OSError(error.errno, why, picture.path) from None
    kind = mimetypes.guess_type(file)[0] or f"image/{file.suffix[1:].lower() or 'jpeg'}"
    return data_url(contents, kind)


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
    """May hold more than the layout has: `_schema` picks the columns."""
    truth = _dumps(_with_pictures(example) if layout in _HIDING_PICTURES else example.row)
    typed = layout in _TYPED
    content = _typed_parts if typed else _marked_text
    paths = [sendable(str(picture.source)) for picture in pictures_of(example.chat)]
    row: Json = {
        "prompt": [{"role": sendable(item.role), "content": content(item)} for item in example.chat],
        "completion": [{"role": "assistant", "content": content(Message("assistant", [example.answer]))}],
        "images": [{"path": path} for path in paths] if typed else paths,
        "videos": [sendable(str(video.source)) for video in videos_of(example.chat)],
        "data_source": sendable(example.data_source),
        # OpenRLHF breaks its evaluation down by this spelling.
        "datasource": sendable(example.data_source),
        "ground_truth": truth,
        "reward_model": {"style": "rule", "ground_truth": truth},
        "extra_info": {"index": index, "source_id": sendable(example.row["source_id"]), "task": example.kind},
    }
    if layout == "easyr1":
        row["prompt"] = "\n\n".join(item["content"] for item in row["prompt"])
    if layout == "swift":
        row["messages"] = [
            {**item, "content": _SWIFT_MARK.sub(r"<\1 >", item["content"])} for item in row["prompt"]
        ]
    return row


def _schema(layout: str) -> pa.Schema:
    text = pa.string()
    content, image, metadata = text, text, None
    if layout in _TYPED:
        content = pa.list_(pa.struct([("type", text), ("text", text)]))
        image = pa.struct([("bytes", pa.binary()), ("path", text)])
        # This makes the `datasets` library open each path, and hand TRL a picture.
        metadata = {"huggingface": _dumps({"info": {"features": {"images": [{"_type": "Image"}]}}})}
    chat = pa.list_(pa.struct([("role", text), ("content", content)]))
    truth = [("data_source", text), ("ground_truth", text)]
    usual = [("images", pa.list_(image)), *truth]
    of_verl = [
        ("reward_model", pa.struct([("style", text), ("ground_truth", text)])),
        ("extra_info", pa.struct([("index", pa.int64()), ("source_id", text), ("task", text)])),
    ]
    columns = {
        "verl": [("prompt", chat), *usual, *of_verl, ("datasource", text)],
        "trl": [("prompt", chat), *usual, *of_verl],
        "sft": [("prompt", chat), ("completion", chat), *usual, *of_verl],
        "easyr1": [("prompt", text), *truth],
        "swift": [("messages", chat), *usual],
        "slime": [("prompt", chat), *usual],
    }
    return pa.schema(columns[layout], metadata)
