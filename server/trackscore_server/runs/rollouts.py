"""Scores the rollouts in a file: rows with their `completion`, `completions` or `response`."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from trackscore import Client, InvalidRowError, Score
from trackscore._base_client import Pair
from trackscore._rows import values
from trackscore._rows.responses import response_text
from trackscore._rows.routing import Router
from trackscore._rows.tracks import CHOICES
from trackscore_server.files.records import Record


@dataclass
class ScoredRecord:
    record: Record
    kind: str = "unknown"
    """The verifier, and for tracking rows the task: `tracks/pt`, `mcqa`."""
    completions: list[str] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    """One for each completion; just one, with an error, when the completions could not be read."""

    @property
    def error(self) -> str | None:
        return self.scores[0].error


def kind_of(row: values.Fields, router: Router) -> str:
    """The heading that a row is summarised under. Raises `InvalidRowError` when no verifier fits."""
    verifier = router.verifier(row)
    task = values.get(row, "task") or "box"
    return (
        f"tracks/{task}"
        if verifier == "tracks" and isinstance(task, str) and task in CHOICES["task"]
        else verifier
    )


def score_records(
    client: Client, records: Iterable[Record], router: Router, *, details: bool = False
) -> Iterator[ScoredRecord]:
    """Lazily and in order. `client` must mask errors, and route as `router` does."""
    waiting: deque[ScoredRecord] = deque()

    def pairs() -> Iterator[Pair]:
        for record in records:
            waiting.append(item := _read(record, router))
            # An unreadable record goes as an empty row, which keeps its place in the order.
            yield ({}, []) if item.scores else (record.fields, item.completions)

    for scores in client.score_groups(pairs(), details=details):
        item = waiting.popleft()
        item.scores = item.scores or scores
        yield item


def _read(record: Record, router: Router) -> ScoredRecord:
    item = ScoredRecord(record)
    try:
        if record.error:
            raise InvalidRowError(record.error)
        item.completions = _completions(record.fields, router)
        item.kind = kind_of(record.fields, router)
    except InvalidRowError as error:
        item.scores = [Score(None, error=str(error)) for _ in range(len(item.completions) or 1)]
    return item


def _completions(row: values.Fields, router: Router) -> list[str]:
    one, many, response = (values.get(row, key) for key in ("completion", "completions", "response"))
    if one is not None and many is not None:
        raise InvalidRowError("the row has both completion and completions; keep one")
    if one is not None:
        return [values.as_text(one, "completion")]
    if many is not None:
        texts = [
            values.as_text(text, f"completions[{i}]")
            for i, text in enumerate(values.as_list(many, "completions"))
        ]
        if not texts:
            raise InvalidRowError("completions is empty")
        return texts
    if response is not None:
        return [response_text(response, verifier=router.verifier(row))]
    raise InvalidRowError("the row has no completion, completions or response to score")
