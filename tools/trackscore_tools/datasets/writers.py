"""Writes rows in the layout that a trainer loads."""

import json
import mimetypes
import pickle
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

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
from trackscore_tools.files.parquet import BATCH_ROWS, named_parquet
from trackscore_tools.files.records import Json
from trackscore_tools.files.text import replacing, write_text

# verl takes these for the places of media, wherever they stand in the text.
_MEDIA_MARK = re.compile("<(image|video|audio)>")
# ms-swift fills these in as well.
_SWIFT_MARK = re.compile("<(bbox|ref-object)>")


@dataclass(frozen=True)
class Example:
    """A row and its prompt, before a trainer's layout is chosen."""

    row: Json
    """Everything but the prompt."""
    chat: list[Message]
    """Its pictures and videos are paths or URLs."""
    kind: str
    data_source: str
    split_key: str | bytes
    """Examples that share it stay on one side of the split."""
    answer: str | None
    """A completion that earns 1, in the form that the prompt asks for. None if none is known."""
    needs_judge: bool = False


class UnfitLayout(ValueError):
    """The layout cannot hold these rows, or does not go with the file's name."""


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
# In these, a message is a list of typed parts, and not one text with marks in it.
_TYPED = ("trl", "sft")
# Their trainers do not show a reward the pictures, so a recording learns of them from the row's metadata.
_HIDING_PICTURES = ("verl", "easyr1", "slime")


def layout_for(path: str | None, chosen: str | None) -> str:
    """The chosen layout, or the one that goes with the file's name. Raises `UnfitLayout`."""
    layout = chosen or ("verl" if named_parquet(path) else "gym")
    if layout not in LAYOUTS:
        raise UnfitLayout(f"format must be one of {', '.join(LAYOUTS)}, not {layout!r}")
    if layout in JSON_LINES and named_parquet(path):
        raise UnfitLayout(f"format {layout} writes JSON Lines, not a .parquet file")
    if layout not in JSON_LINES and not named_parquet(path):
        raise UnfitLayout(f"format {layout} writes to a file whose name ends in .parquet")
    return layout


@contextmanager
def open_writer(path: str | None, layout: str) -> Iterator[Write]:
    """`layout` is one of `LAYOUTS`. The file appears when the block succeeds."""
    if layout in JSON_LINES:
        with write_text(path) as file:
            yield lambda example: print(_dumps(_gym_row(example, as_urls=layout == "gym-eval")), file=file)
    else:
        assert path is not None
        with _parquet_writer(path, layout) as write:
            yield write


@contextmanager
def _parquet_writer(path: str, layout: str) -> Iterator[Write]:
    """A Parquet file's columns are fixed when it is opened, so the examples wait until all are known.

    There is a `videos` column only if some row has a video. EasyR1's file has `images` only if some row has a
    picture: where there is that column, it reads no videos, and fails with a model for text alone.
    """
    schema, count = _schema(layout), 0

    def write(example: Example) -> None:
        nonlocal schema, count
        for column, shown in (("images", pictures_of(example.chat)), ("videos", videos_of(example.chat))):
            if shown and column not in schema.names:
                schema = schema.append(pa.field(column, pa.list_(pa.string())))
        if layout == "easyr1" and {"images", "videos"} <= set(schema.names):
            raise UnfitLayout(
                f"with {example.row['source_id']}, the rows have both pictures and video files, and EasyR1 "
                "would drop the videos: build the two kinds apart"
            )
        if layout == "sft" and example.answer is None:
            raise UnfitLayout(
                f"{example.row['source_id']} has no perfect answer for format sft to teach, as no "
                f"{example.kind} row has"
            )
        pickle.dump(example, waiting)
        count += 1

    with replacing(path) as draft, tempfile.TemporaryFile(dir=Path(path).parent) as waiting:
        yield write
        waiting.seek(0)
        rows = (_parquet_row(pickle.load(waiting), index, layout) for index in range(count))
        with open(draft, "wb") as sink, pq.ParquetWriter(sink, schema) as writer:
            while batch := list(islice(rows, BATCH_ROWS)):
                writer.write_table(pa.Table.from_pylist(batch, schema))


def _dumps(row: Json) -> str:
    return json.dumps(row, separators=(",", ":"))


def _gym_row(example: Example, *, as_urls: bool) -> Json:
    return {**gym_prompt(example.chat, as_urls=as_urls), **example.row} if example.chat else example.row


def gym_prompt(chat: list[Message], *, as_urls: bool = False) -> Json:
    """The field in which NeMo Gym keeps a row's prompt."""

    def content(message: Message) -> str | list[Json]:
        if message.role != "user" and all(isinstance(part, str) for part in message.parts):
            return _marked_text(message)
        return [_gym_part(part, as_urls) for part in message.parts]

    messages = [{"role": item.role, "type": "message", "content": content(item)} for item in chat]
    return {"responses_create_params": {"input": messages}}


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
        "completion": [
            {"role": "assistant", "content": content(Message("assistant", [example.answer or ""]))}
        ],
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
