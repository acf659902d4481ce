"""Which lines of rollouts hold the same row, and which rows come from the same video."""

import hashlib
from collections.abc import Hashable, Mapping

from trackscore._rows import Encoder, values
from trackscore.v1.scoring_pb2 import Group
from trackscore_tools.files.chats import read_chat
from trackscore_tools.files.records import LABELS
from trackscore_tools.runs.rollouts import ScoredRecord

# The rest of a row's message says how to read an answer, and how to pay for it.
_TRUTH = ("objects", "spans", "options", "expected_answer")


def video_id(fields: values.Fields) -> str | None:
    metadata = fields.get("metadata")
    video = values.get(metadata, "video_id") if isinstance(metadata, Mapping) else None
    return None if video in (None, "") else str(video)


def ids_of(fields: values.Fields) -> dict[str, str]:
    """Every field that may identify the row, the best name first."""
    ids: dict[str, str] = {}
    labels = {name: fields.get(name) for name in LABELS}
    for table in (labels, fields, fields.get("metadata"), fields.get("extra_info")):
        for name, value in table.items() if isinstance(table, Mapping) else ():
            is_id = name in (*LABELS, "id", "index", "qid", "vid") or str(name).endswith(("_id", "_index"))
            if is_id and type(value) in (str, int) and value != "":
                ids.setdefault(name, str(value))
    return ids


def prompt_key(item: ScoredRecord, encoder: Encoder) -> bytes | None:
    """Equal for one prompt at every step. None if nothing shows that another line has the same."""
    if item.error or (item.verifier != "tracks" and not _name(item)):
        return None
    group = encoder.group(item.record.fields)
    # A recorded row can have been scored, and yet hold something that JSON could not store.
    return None if group.HasField("unreadable_row") else row_key(item, group)


def video_of(item: ScoredRecord, encoder: Encoder) -> Hashable:
    """What an interval resamples: `metadata.video_id`, else the row."""
    if item.error:
        return None
    if video := video_id(item.record.fields):
        return video
    return item.record.line if stands_alone(item) else row_key(item, encoder.group(item.record.fields))


def row_key(item: ScoredRecord, group: Group) -> bytes:
    """Equal for lines with the same truth and name, whatever their scoring options. `group` is the row's.

    A named row may be asked in other words, or with smaller pictures. Any other goes by its prompt.
    """
    fields = item.record.fields
    if group.HasField("plugin"):
        # Its message has every column, and there is no telling the truth from a step number.
        truth = ascii(fields.get("expected_answer")).encode()
    else:
        row = getattr(group, group.WhichOneof("row"))
        kept = type(row)(**{field.name: value for field, value in row.ListFields() if field.name in _TRUTH})
        truth = kept.SerializeToString(deterministic=True)
    return hashlib.sha256(ascii((item.kind, video_id(fields), _name(item))).encode() + truth).digest()


def stands_alone(item: ScoredRecord) -> bool:
    """Whether the line is a row of its own, even if another has its key.

    Many questions share the answer "B", so only a name or a prompt shows that two lines ask the same one.
    Tracks are evidence enough, in a file that has a line for each completion.
    """
    one_of_many = item.verifier == "tracks" and item.record.fields.get("completions") is None
    return not (one_of_many or _name(item))


def _name(item: ScoredRecord) -> object:
    fields = item.record.fields
    if labels := item.record.labels:
        return labels
    asked = read_chat(fields), fields.get("question")
    if any(asked):
        return asked
    return None if fields.get("id") is None else [fields["id"]]
