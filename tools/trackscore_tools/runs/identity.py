"""Which lines of rollouts hold the same row, come from the same video, or make one of GRPO's groups."""

import hashlib
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import suppress

import msgspec

from trackscore._rows import Encoder, InvalidRowError, values
from trackscore._rows.parts import part_rows
from trackscore.v1.scoring_pb2 import Group
from trackscore_server.scoring.registry import row_class
from trackscore_tools.files.chats import read_chat
from trackscore_tools.files.records import Origin, Record
from trackscore_tools.rows import video_id
from trackscore_tools.runs.rollouts import ScoredRecord

TIE = 1e-9
"""Rewards that differ by less are equal."""
MOST_SHOWN = 256
"""Of one group's rollouts, on a page."""
# Where no step is known: longer than a group takes to generate, and shorter than an epoch.
_GROUP_SECONDS = 300
_SORTED_JSON = msgspec.json.Encoder(enc_hook=repr, order="sorted")


def prompt_key(item: ScoredRecord, encoder: Encoder) -> bytes | None:
    """Equal for one prompt at every step. None if nothing shows that another line has the same."""
    kind, fields = row_class(item.verifier), item.record.fields
    if item.error or not (kind.TRUTH_IS_UNIQUE or _name(item)):
        return None
    if kind.TRUTH_IS_UNIQUE:
        # Such a truth is large, and to make its message would be a third of the work of indexing a run.
        with suppress(UnicodeError):
            return _key(item, _SORTED_JSON.encode([fields.get(name) for name in kind.TRUTH_FIELDS]))
    group = encoder.group(fields)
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
    return _key(item, _truth(group, item.record.fields))


def _truth(group: Group, fields: values.Fields) -> bytes:
    if (verifier := group.WhichOneof("row")) == "plugin":
        # Its message has every column, and there is no telling the truth from a step number.
        return ascii(fields.get("expected_answer")).encode()
    if verifier == "parts":
        parts = zip(group.parts.parts, part_rows(fields).values(), strict=True)
        return ascii(sorted((part.name, _truth(part.group, own)) for part, own in parts)).encode()
    row, names = getattr(group, verifier), row_class(verifier).TRUTH_FIELDS
    kept = type(row)(**{field.name: value for field, value in row.ListFields() if field.name in names})
    return bytes(kept.SerializeToString(deterministic=True))


def _key(item: ScoredRecord, truth: bytes) -> bytes:
    return hashlib.sha256(
        ascii((item.kind, video_id(item.record.fields), _name(item))).encode() + truth
    ).digest()


def stands_alone(item: ScoredRecord) -> bool:
    """Whether the line is a row of its own, even if another has its key.

    Many questions share the answer "B", so only a name or a prompt shows that two lines ask the same one.
    Tracks are evidence enough, in a file that has a line for each completion.
    """
    one_of_many = row_class(item.verifier).TRUTH_IS_UNIQUE and item.record.fields.get("completions") is None
    return not (one_of_many or _name(item))


def _name(item: ScoredRecord) -> object:
    fields = item.record.fields
    if labels := item.record.labels:
        return labels
    asked = read_chat(fields), fields.get("question")
    if any(asked):
        return asked
    return None if fields.get("id") is None else [fields["id"]]


def is_tied(rewards: Sequence[float]) -> bool:
    """A lone rollout is not: its lack of spread says nothing about its prompt."""
    return len(rewards) > 1 and max(rewards) - min(rewards) < TIE


def step_of(record: Record) -> int | None:
    if record.origin and record.origin.step is not None:
        return record.origin.step
    step = record.fields.get("step")
    try:
        return values.as_integer(float(step) if isinstance(step, str) else step, "step")
    except (InvalidRowError, ValueError):
        return None


class Grouper:
    """Takes the records in their order."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._started: OrderedDict[str, float] = OrderedDict()
        """When the latest group of each row began."""

    def key(self, item: ScoredRecord) -> str | None:
        """Equal for the records of one group. None for a record that is a whole group."""
        fields, origin, step = item.record.fields, item.record.origin, step_of(item.record)
        if origin and not origin.partial:
            return None
        if origin:
            return f"{origin.row_id} {self._start_of(origin) if step is None else step}"
        if item.error or fields.get("completions") is not None:
            return None
        # Named rows with other words are one row to `compare`, but never one group.
        asked = read_chat(fields), [fields.get(name) for name in ("question", "qid", "_ng_task_index")], step
        row = row_key(item, self._encoder.group(fields))
        return hashlib.sha256(ascii(asked).encode() + row).hexdigest()[:32]

    def _start_of(self, origin: Origin) -> float:
        while self._started and next(iter(self._started.values())) < origin.time - _GROUP_SECONDS:
            self._started.popitem(last=False)
        return self._started.setdefault(origin.row_id, origin.time)
