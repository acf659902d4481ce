"""`score`, `make_row` and `write_rows`: the server's and the tools' own code, run in the caller's process.

That code is imported by name on the first call, so that `import trackscore` needs none of its packages.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any, Literal

from trackscore._errors import InvalidRowError, JudgeFailedError, check_on_error
from trackscore._protocol.security import FilePath
from trackscore._rows import Completion, Encoder, Row
from trackscore._rows.completions import as_completions
from trackscore._score import Score, read_score


class Scores(list[Score]):
    """A list that a notebook draws, with the row's pictures and truth. Its copies are plain lists."""

    def __init__(self, scores: Sequence[Score], draw: Callable[[Sequence[Score]], str | None]) -> None:
        super().__init__(scores)
        self._as_given, self._draw = tuple(scores), draw

    def _repr_html_(self) -> str | None:
        # The completions are known by their places, so a list that was sorted or cut is only printed.
        return self._draw(self) if self and tuple(self) == self._as_given else None

    def __repr__(self) -> str:
        return "[" + ",\n ".join(map(repr, self)) + "]"

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def score(
    row: Row,
    completions: Iterable[Completion],
    *,
    details: bool = False,
    config: FilePath | None = None,
    on_error: Literal["raise", "mask"] = "raise",
    reward_rule: str | None = None,
    parsing: str | None = None,
    answer_format: str | None = None,
    answer_size: Sequence[float] | None = None,
    require_answer_tags: bool | None = None,
    format_weight: float | None = None,
    prompt_opens_reasoning: bool | None = None,
    agents: Mapping[str, str] | None = None,
    data_sources: Mapping[str, str] | None = None,
) -> list[Score]:
    """One score for each completion, as a server would give it, but with no server.

    `config` is a server's TOML file, and the other options are those of `Client`.

    >>> score({"verifier": "mcqa", "options": ["fog", "rain"], "expected_answer": "B"}, ["Answer: B"])
    [<Score 1: read as 'B'>]
    """
    check_on_error(on_error)
    completions = as_completions(completions)
    encoder = Encoder(
        reward_rule=reward_rule,
        parsing=parsing,
        answer_format=answer_format,
        answer_size=answer_size,
        require_answer_tags=require_answer_tags,
        format_weight=format_weight,
        prompt_opens_reasoning=prompt_opens_reasoning,
        agents=agents,
        data_sources=data_sources,
    )
    group = encoder.group(row, completions, details=details)
    with _between_forks():
        scorer = _load("runs.kept_scorers").scorer_for(config)
        try:
            messages = scorer.scores(group)
        except (InvalidRowError, JudgeFailedError) as error:
            if on_error == "raise":
                raise
            return [Score(None, error=str(error)) for _ in completions]
    scores = [read_score(message, details=details) for message in messages]
    return Scores(scores, partial(_draw, row, completions, encoder, scorer.defaults))


def make_row(
    objects: Mapping[Any, Mapping[int, Any]],
    *,
    size: Sequence[int] | None = None,
    query: str | None = None,
    pictures: Mapping[int, FilePath] | None = None,
    answer_format: str | None = None,
    fps: float | None = None,
    video: str | None = None,
) -> dict[str, Any]:
    """A tracking row from your own annotations. Raises `InvalidRowError`, which names the object and frame.

    Args:
        objects: `{object: {frame: truth}}`. A truth is a box in pixels (`x1, y1, x2, y2`), a two-dimensional
            mask, or None where the object is hidden. Lists, numpy arrays and torch tensors all do.
        size: `(width, height)` in pixels. Default: that of the masks, or else of the pictures.
        query: a text that describes the objects, for the model to find them by.
        pictures: `{frame: path}`, with which the row gets a prompt. It counts them from 0, and shows the
            objects' places in the first; or, with a `query`, from 1.
        answer_format: the style to ask for, as in `trackscore build --answer-format`.
        fps: frames in a second, for the styles that name times. Default: 1.
        video: the name of the video, by which summaries tell that several rows belong together.

    >>> make_row({1: {1: [64, 48, 320, 240], 2: None}}, size=(640, 480))["objects"][0]["targets"]
    [{'frame': 1, 'visible': True, 'bbox': [100, 100, 500, 500]}, {'frame': 2, 'visible': False}]
    """
    with _between_forks():
        row: dict[str, Any] = _load("datasets.own_rows").make_row(
            objects, size, query, pictures, answer_format, fps, video
        )
    return row


def write_rows(rows: Iterable[Row], path: FilePath, *, format: str | None = None) -> None:
    """Writes rows and their prompts in a trainer's layout. The file appears whole or not at all.

    `format` is as in `trackscore build --format`: by default `verl` for a .parquet file, and else `gym`.
    """
    _load("datasets.own_files").write_rows(rows, os.fspath(path), format)


def _draw(*arguments: Any) -> str | None:
    try:
        notebook = _load("report.notebook")
    except ModuleNotFoundError:
        # The `service` extra can score, but has nothing to open pictures with.
        return None
    html: str = notebook.draw(*arguments)
    return html


@cache
def _load(module: str) -> ModuleType:
    extras = import_module("trackscore_server.extras")
    try:
        extras.require_service()
        return import_module(f"trackscore_tools.{module}")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(extras.install_hint(error.name), name=error.name) from None


# A fork copies only the thread that asked for it, so a lock that another thread held while it scored would
# stay locked in the child for ever. A fork therefore closes the gate, and waits for the calls under way.
_gate = threading.RLock()
_calls: "set[threading.RLock]" = set()


@contextmanager
def _between_forks() -> Iterator[None]:
    under_way = threading.RLock()
    try:
        with under_way:
            with _gate:
                _calls.add(under_way)
            yield
    finally:
        _calls.discard(under_way)


def _before_fork() -> None:
    _gate.acquire()
    for under_way in _calls.copy():
        with under_way:
            pass


def _after_fork() -> None:
    # Python forks even if Ctrl-C interrupted `_before_fork` while it waited for the gate.
    with suppress(RuntimeError):
        _gate.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
