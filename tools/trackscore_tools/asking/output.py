"""The output of `eval`. Each answer is appended as it arrives, and a run resumes from what is there."""

import fcntl
import json
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, NamedTuple

from trackscore_server.verifiers.judge.replies import ModelAnswer
from trackscore_tools.asking.endpoint import SamplingParams
from trackscore_tools.files.records import Json
from trackscore_tools.files.text import replacing
from trackscore_tools.rows import plain_json

_LINE_START = b'{"eval": {"row": "'
# An earlier answer in the input, or the perfect one in an sft file, must not pass for this model's.
ANSWER_FIELDS = {"eval", "completion", "completions", "response", "finish_reason", "reasoning", "usage"}


class CannotResume(Exception):
    """The message says why. The file is as it was."""


class AnswerId(NamedTuple):
    """One of the answers that a run has to get."""

    row: str
    """A digest of the row."""
    sample: int


class AnswerFile:
    def __init__(self, file: BinaryIO, sampling: SamplingParams, answered: set[AnswerId]) -> None:
        self._file, self._sampling, self.answered = file, sampling, answered

    def add_answer(
        self, answer_id: AnswerId, row: Json, answer: ModelAnswer, unknown_fields: list[str]
    ) -> None:
        """`unknown_fields` are the sampling values that the server would not take under those names."""
        self._append(answer_id, row, plain_json(vars(answer)), unknown_fields=unknown_fields)
        self.answered.add(answer_id)

    def add_failure(self, answer_id: AnswerId, row: Json, cause: str) -> None:
        """As a failed response, which every command reads as an error and never as a reward."""
        self._append(answer_id, row, {"response": {"status": "failed", "error": cause}})

    def _append(self, answer_id: AnswerId, row: Json, outcome: Json, **notes: object) -> None:
        line = {"eval": {**answer_id._asdict(), **vars(self._sampling), **notes}, **row, **outcome}
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()


def without_answers(fields: Json) -> Json:
    """The input row as the output keeps it."""
    return {name: plain_json(value) for name, value in fields.items() if name not in ANSWER_FIELDS}


@contextmanager
def open_answers(path: str, sampling: SamplingParams, rows: Container[str]) -> Iterator[AnswerFile]:
    """Keeps an earlier run's answers, and drops its failures, to be asked again. Raises `CannotResume`."""
    with ExitStack() as stack:
        file = _lock(stack.enter_context(open(path, "a+b")), path)
        answered, unwanted = _read(file, path, sampling, rows)
        if unwanted:
            with replacing(path) as draft:
                # Locked before it takes the old file's place, so that no other run gets in between.
                old, file = file, _lock(stack.enter_context(open(draft, "ab")), path)
                file.writelines(line for number, line in _lines(old) if number not in unwanted)
                file.flush()
        yield AnswerFile(file, sampling, answered)


def _lock(file: BinaryIO, path: str) -> BinaryIO:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise CannotResume(f"another eval is writing {path}") from None
    except OSError:
        # Some cluster file systems have no locks, which is no reason not to run.
        pass
    return file


def _lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """With their numbers, and whichever endings an editor gave them."""
    file.seek(0)
    return enumerate((line for piece in file for line in piece.splitlines(keepends=True)), 1)


def _read(
    file: BinaryIO, path: str, sampling: SamplingParams, rows: Container[str]
) -> tuple[set[AnswerId], set[int]]:
    """The answered requests, and the numbers of the lines to drop."""
    answered, unwanted, last_kept = set(), set(), b"\n"
    for number, line in _lines(file):
        try:
            fields = json.loads(line)
            # Files of earlier releases have no extra_body.
            made = {"extra_body": {}, **fields["eval"]}
            answer_id = AnswerId(made["row"], made["sample"])
            earlier = {name: made[name] for name in vars(sampling)}
        except (ValueError, LookupError, TypeError, RecursionError):
            cut_short = not line.endswith((b"\n", b"\r")) and _LINE_START.startswith(line[: len(_LINE_START)])
            if not cut_short and line.strip():
                raise CannotResume(f"line {number} of {path} was not written by eval") from None
            unwanted.add(number)
            continue
        if not _holds_an_answer(fields):
            unwanted.add(number)
            continue
        for name, value in vars(sampling).items():
            if earlier[name] != value:
                flag = "--" + name.replace("_", "-")
                then, now = (v if isinstance(value, str) else json.dumps(v) for v in (earlier[name], value))
                raise CannotResume(f"{path} has answers made with {flag} {then}, not {now}")
        if answer_id.row not in rows:
            raise CannotResume(f"line {number} of {path} answers a row that is not in the input")
        answered.add(answer_id)
        last_kept = line
    if not last_kept.endswith(b"\n"):
        file.write(b"\n")
        file.flush()
    return answered, unwanted


def _holds_an_answer(fields: Json) -> bool:
    """A stored line is judged as a new reply would be, so a withheld answer in it is asked again."""
    answer = ModelAnswer(**{name: fields.get(name, "") for name in ModelAnswer.__annotations__})
    return "completion" in fields and answer.is_genuine
