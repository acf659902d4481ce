"""The rows that `eval` asks."""

import hashlib
import json
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trackscore import Client, InvalidRowError, Row
from trackscore._rows import Completion, Encoder
from trackscore_tools.files.records import Record
from trackscore_tools.runs.asking.journal import ANSWER_FIELDS, without_answers
from trackscore_tools.runs.asking.messages import check_prompt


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
    waiting: deque[tuple[str | None, str | None]] = deque()

    def pairs() -> Iterator[tuple[Row, list[Completion]]]:
        for record in records:
            asked = {name: value for name, value in record.fields.items() if name not in ANSWER_FIELDS}
            try:
                row = replace(record, fields=asked).read(encoder)[0].fields
            except InvalidRowError as error:
                waiting.append((str(error), None))
                yield {}, []
                continue
            waiting.append((None, _fault_of_prompt(row, folders)))
            # The answer is an empty list of tracks. With it the server checks the row and its verifier's
            # name, but calls no plug-in, which might fail on an empty text and still score the model's.
            yield row, [[]]

    for scores in client.score_groups(pairs()):
        of_reading, of_prompt = waiting.popleft()
        yield of_reading or scores[0].error or of_prompt


def _fault_of_prompt(row: dict[str, Any], folders: Sequence[Path]) -> str | None:
    try:
        check_prompt(row, folders)
    except InvalidRowError as error:
        return str(error)
    return None
