"""Scores the rollouts in a file: rows with their `completion`, `completions` or `response`."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from trackscore import Client, InvalidRowError, Row, Score
from trackscore._rows import Encoder
from trackscore._rows.completions import completions_of
from trackscore_tools.files.records import Record
from trackscore_tools.rows.kinds import UNKNOWN, kind_of


@dataclass
class ScoredRecord:
    record: Record
    """With the row among its fields, if it could be found."""
    verifier: str = UNKNOWN
    completions: list[str] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    """One for each completion; just one, with an error, when the completions could not be read."""

    @property
    def kind(self) -> str:
        return kind_of(self.record.fields, self.verifier)

    @property
    def error(self) -> str | None:
        return self.scores[0].error


def score_records(
    client: Client, records: Iterable[Record], encoder: Encoder, *, details: bool = False
) -> Iterator[ScoredRecord]:
    """Lazily and in order. `client` must mask errors, and route as `encoder` does."""
    waiting: deque[ScoredRecord] = deque()

    def pairs() -> Iterator[tuple[Row, list[str]]]:
        for record in records:
            waiting.append(item := read_rollout(record, encoder))
            # An unreadable record goes as an empty row, which keeps its place in the order.
            yield ({}, []) if item.scores else (item.record.fields, item.completions)

    for scores in client.score_groups(pairs(), details=details):
        item = waiting.popleft()
        item.scores = item.scores or scores
        yield item


def read_rollout(record: Record, encoder: Encoder) -> ScoredRecord:
    """With scores only if it cannot be read."""
    item = ScoredRecord(record)
    try:
        item.record, item.verifier = record.read(encoder)
        fields = item.record.fields
        item.completions = [*encoder.told(completions_of(fields, verifier=item.verifier), fields)]
    except InvalidRowError as error:
        many = record.fields.get("completions")
        count = len(many) if item.verifier == UNKNOWN and isinstance(many, list) else 1
        item.scores = [Score(None, error=str(error)) for _ in range(count or 1)]
    return item
