"""The rows that `eval` asks."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trackscore import Client, InvalidRowError
from trackscore._rows import Encoder
from trackscore._rows.routing import ROUTES
from trackscore_server.files.records import Record
from trackscore_server.rows.kinds import UNKNOWN
from trackscore_server.runs.asking.journal import without_answers
from trackscore_server.runs.asking.messages import check_prompt
from trackscore_server.runs.rollouts import score_records


@dataclass(frozen=True)
class Question:
    line: int
    digest: str
    """Of the row, so that a run resumes even if the rows have moved or more were added."""
    row: dict[str, Any]


def questions_of(records: Iterable[Record]) -> Iterator[Question]:
    copies: Counter[str] = Counter()
    for record in records:
        row = without_answers(record.fields)
        digest = hashlib.sha256(json.dumps(row, sort_keys=True).encode()).hexdigest()[:24]
        copies[digest] += 1
        yield Question(record.line, f"{digest}-{copies[digest]}", row)


def find_faults(
    records: Iterable[Record], client: Client, encoder: Encoder, folders: Sequence[Path]
) -> Iterator[str | None]:
    """For each record, why it cannot be asked or scored. No model's time should go to such a row."""

    def with_empty_answer(record: Record) -> Record:
        fields = {**record.fields, "completion": "", "completions": None}
        return replace(record, fields=fields)

    for item in score_records(client, map(with_empty_answer, records), encoder):
        # A plug-in may fail on an empty answer and still score the model's.
        fault = item.error if item.verifier in (*ROUTES, UNKNOWN) else None
        try:
            if not fault:
                check_prompt(item.record.fields, folders)
        except InvalidRowError as error:
            fault = str(error)
        yield fault
