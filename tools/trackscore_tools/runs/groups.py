"""Which records hold the rollouts of one prompt at one step, among which GRPO compares rewards."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence

from trackscore._rows import Encoder, InvalidRowError, values
from trackscore_tools.files.chats import read_chat
from trackscore_tools.files.records import Origin, Record
from trackscore_tools.runs.identity import row_key
from trackscore_tools.runs.rollouts import ScoredRecord

TIE = 1e-9
"""Rewards that differ by less are equal."""
MOST_SHOWN = 256
"""Of one group's rollouts, on a page."""
# Where no step is known: longer than a group takes to generate, and shorter than an epoch.
_GROUP_SECONDS = 300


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
