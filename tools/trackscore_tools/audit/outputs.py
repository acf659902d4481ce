"""The rows that an audit keeps, and the answers that it writes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from trackscore import InvalidRowError, JudgeFailedError
from trackscore._protocol.security import FilePath
from trackscore._rows import Encoder
from trackscore._rows.reasoning import opens_reasoning
from trackscore._rows.stored import stored_json
from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_tools.files import parquet
from trackscore_tools.files.records import Record
from trackscore_tools.files.text import replacing, write_text
from trackscore_tools.runs.identity import is_tied, row_key
from trackscore_tools.runs.rollouts import ScoredRecord, read_rollout

_OF_OTHER_ANSWERS = ("completion", "response", "finish_reason")


@contextmanager
def keeping(source: FilePath, target: FilePath) -> Iterator[Callable[[Record], None]]:
    """Copies the records that it is given, unchanged. Parquet stays Parquet, and JSON gets a line a row."""
    if parquet.is_parquet(source):
        numbers: set[int] = set()
        with replacing(target) as draft:
            yield lambda record: numbers.add(record.line)
            parquet.copy_rows(source, draft, numbers)
        return
    with write_text(target) as file:

        def keep(record: Record) -> None:
            # JSON has no line break inside a string, so this only takes out indentation.
            file.write("".join(line.lstrip(" \t") for line in record.text.split("\n")) + "\n")

        yield keep


def rollout_line(record: Record, answers: Mapping[str, str]) -> str:
    """The row with one completion for each policy, in place of any that it had."""
    row = {key: value for key, value in record.fields.items() if key not in _OF_OTHER_ANSWERS}
    if row.get("prompt_opens_reasoning") or opens_reasoning(row.get("prompt")):
        # These answers have no reasoning to close.
        row["prompt_opens_reasoning"] = False
    row |= {"policies": list(answers), "completions": list(answers.values())}
    return stored_json(row) + "\n"


class Ties:
    """Finds the rows on which all rollouts earn the same, and from which GRPO therefore learns nothing."""

    def __init__(self, rollouts: Iterable[Record], scorer: InProcessScorer) -> None:
        self._encoder = scorer.encoder
        self._rewards: dict[bytes, list[float]] = {}
        self.errors: list[str] = []
        """One for each line of the rollouts that could not be scored."""
        for record in rollouts:
            item = read_rollout(record, scorer.encoder)
            try:
                if item.scores:
                    raise InvalidRowError(item.error)
                scores = scorer.scores(scorer.encoder.group(item.record.fields, item.completions))
            except (InvalidRowError, JudgeFailedError) as error:
                self.errors.append(f"line {record.line}: {error}")
            else:
                rewards = self._rewards.setdefault(_key(item.record, scorer.encoder), [])
                rewards += (score.reward for score in scores)

    def is_tied(self, row: Record) -> bool | None:
        """None for a row with fewer than two rollouts, which cannot tell."""
        rewards = self._rewards.get(_key(row, self._encoder), [])
        return is_tied(rewards) if len(rewards) > 1 else None


def _key(record: Record, encoder: Encoder) -> bytes:
    item = ScoredRecord(*record.read(encoder))
    return row_key(item, encoder.group(item.record.fields))
