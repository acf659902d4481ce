"""Finds the rows on which all rollouts earn the same, and from which GRPO therefore learns nothing."""

import hashlib
from collections.abc import Iterable

from trackscore import InvalidRowError
from trackscore._rows import Encoder
from trackscore._rows.completions import completions_of
from trackscore_server.files.chats import read_chat
from trackscore_server.files.records import Record
from trackscore_server.scoring.in_process import InProcessScorer

_ROUNDING = 1e-9


class Ties:
    def __init__(self, rollouts: Iterable[Record], scorer: InProcessScorer) -> None:
        self._encoder = scorer.encoder
        self._rewards: dict[bytes, list[float]] = {}
        self.errors: list[str] = []
        """One for each line of the rollouts that could not be scored."""
        for record in rollouts:
            try:
                record, verifier = record.read(scorer.encoder)
                completions = completions_of(record.fields, verifier=verifier)
                rewards = scorer.rewards(scorer.encoder.group(record.fields), completions)
            except InvalidRowError as error:
                self.errors.append(f"line {record.line}: {error}")
            else:
                self._rewards.setdefault(_key(record, scorer.encoder), []).extend(rewards)

    def is_tied(self, row: Record) -> bool | None:
        """None for a row with fewer than two rollouts, which cannot tell."""
        rewards = self._rewards.get(_key(row, self._encoder), [])
        return max(rewards) - min(rewards) < _ROUNDING if len(rewards) > 1 else None


def _key(record: Record, encoder: Encoder) -> bytes:
    """The truth, and the row's name or else its prompt: many questions have the same gold answer."""
    group = encoder.group(record.fields)
    # A plug-in's message also has whatever columns the rollout file added.
    truth = b"" if group.HasField("plugin") else group.SerializeToString(deterministic=True)
    name = record.labels or (read_chat(record.fields), record.fields.get("question"))
    return hashlib.sha256(ascii(name).encode() + truth).digest()
