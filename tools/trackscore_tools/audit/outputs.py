"""The files that an audit writes besides its findings."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from trackscore._protocol.security import FilePath
from trackscore._rows.reasoning import opens_reasoning
from trackscore._rows.stored import stored_json
from trackscore_tools.files import parquet
from trackscore_tools.files.records import Record
from trackscore_tools.files.text import replacing, write_text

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
