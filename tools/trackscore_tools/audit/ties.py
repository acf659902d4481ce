"""Finds the rows on which all rollouts earn the same, and from which GRPO therefore learns nothing."""

from collections.abc import Iterable

from trackscore import InvalidRowError
from trackscore._rows import Encoder
from trackscore._rows.completions import completions_of
from trackscore_server.scoring.in_process import InProcessScorer
from trackscore_tools.files.records import Record
from trackscore_tools.runs.groups import is_tied
from trackscore_tools.runs.identity import row_key
from trackscore_tools.runs.rollouts import ScoredRecord


class Ties:
    def __init__(self, rollouts: Iterable[Record], scorer: InProcessScorer) -> None:
        self._encoder = scorer.encoder
        self._rewards: dict[bytes, list[float]] = {}
        self.errors: list[str] = []
        """One for each line of the rollouts that could not be scored."""
        for record in rollouts:
            try:
                record, verifier = record.read(scorer.encoder)
                completions = scorer.encoder.told(
                    completions_of(record.fields, verifier=verifier), record.fields
                )
                rewards = scorer.rewards(scorer.encoder.group(record.fields), completions)
            except InvalidRowError as error:
                self.errors.append(f"line {record.line}: {error}")
            else:
                self._rewards.setdefault(_key(record, scorer.encoder), []).extend(rewards)

    def is_tied(self, row: Record) -> bool | None:
        """None for a row with fewer than two rollouts, which cannot tell."""
        rewards = self._rewards.get(_key(row, self._encoder), [])
        return is_tied(rewards) if len(rewards) > 1 else None


def _key(record: Record, encoder: Encoder) -> bytes:
    item = ScoredRecord(*record.read(encoder))
    return row_key(item, encoder.group(item.record.fields))
