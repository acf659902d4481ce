"""Scores the rollouts in a file: rows with their `completion`, `completions` or `response`."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from trackscore import Client, InvalidRowError, Row, Score
from trackscore._rows import Encoder, Sample, values
from trackscore._rows.completions import completions_of
from trackscore._rows.routing import ROUTES
from trackscore_server.scoring.registry import row_class
from trackscore_server.verifiers.defaults import SERVER_WINS, in_force, option_names
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_tools.files.records import Record, left_open
from trackscore_tools.rows import UNKNOWN, kind_of, valid_row

_FOR_ANY_VERIFIER = ("format_weight", "prompt_opens_reasoning")
# To name one of these is to choose a rule or a mode, so it is written only if somebody did.
_ONLY_IF_CHOSEN = ("reward_rule", "absence_score", "grading_mode")
_NO_FLAGS = Encoder()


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

    def scored_text(self, index: int) -> str:
        """The completion, or the empty text for one that was too large to be read."""
        return "" if self.scores[index].reason == "too_large" else self.completions[index]

    @property
    def scored_texts(self) -> list[str]:
        return [self.scored_text(index) for index in range(len(self.scores))]


def score_records(
    client: Client,
    records: Iterable[Record],
    encoder: Encoder,
    *,
    details: bool = False,
    judge_again: bool = False,
) -> Iterator[ScoredRecord]:
    """Lazily and in order. `client` must mask errors, and route as `encoder` does.

    A recorded row that asked the judge keeps its scores, unless it is to `judge_again`: verdicts cost
    money, and another judge's would not be those that the policy learnt from.
    """
    waiting: deque[ScoredRecord] = deque()

    def pairs() -> Iterator[tuple[Row, list[str]]]:
        for record in records:
            waiting.append(item := read_rollout(record, encoder))
            if record.origin and not (item.scores or judge_again) and _asks_judge(item):
                item.scores = [Score.from_message(score) for score in record.origin.scores]
            # A record that has its scores goes as an empty row, which keeps its place in the order.
            yield ({}, []) if item.scores else (item.record.fields, item.completions)

    for scores in client.score_groups(pairs(), details=details):
        item = waiting.popleft()
        item.scores = item.scores or scores
        yield item


def _asks_judge(item: ScoredRecord) -> bool:
    if not (item.verifier == "parts" or row_class(item.verifier).asks_judge):
        return False
    with suppress(InvalidRowError):
        return valid_row(item.record.fields).asks_judge
    return False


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


def is_original(server: Mapping[str, Any]) -> bool:
    """A recording that does not say was made when there were no other rewards."""
    return bool(server.get("original", True))


def defaults_for(verifier: str, *, client: Mapping[str, Any], server: Mapping[str, Any]) -> dict[str, Any]:
    """The options for a row without its own. `server` is as `Client.server_defaults` gives it."""
    # A plug-in sees every field of its row, and is spared those that mean nothing to it.
    own = {name: client.get(name) for name in (*option_names(verifier), *_FOR_ANY_VERIFIER)}
    general = {
        "format_weight": server.get("format_weight") or None,
        "original_rewards": is_original(server) if verifier in ROUTES else None,
    }
    if verifier == "parts":
        general["part_defaults"] = {
            name: _of_server(name, server) for name in ROUTES if name in server
        } or None
    layers = general, _of_server(verifier, server), own
    return {name: value for layer in layers for name, value in layer.items() if value is not None}


def overrides_for(verifier: str, server: Mapping[str, Any]) -> dict[str, Any]:
    """The server's options that win over a row's own."""
    return {name: value for name, value in _of_server(verifier, server).items() if name in SERVER_WINS}


def settled(item: ScoredRecord, encoder: Encoder, server: Mapping[str, Any] | None) -> ScoredRecord:
    """`item` with the options under which it was scored written into its row, to read alike anywhere.

    It was scored with `encoder`'s options, by a server with these defaults.
    """
    if item.error:
        return item
    options = defaults_for(item.verifier, client=encoder.defaults, server=server or {})
    fields = item.record.fields
    fields = {**fields, **left_open(options, fields, _NO_FLAGS), **overrides_for(item.verifier, server or {})}
    return replace(
        item, record=replace(item.record, fields={**fields, "verifier": Sample(item.verifier, fields).name})
    )


def options_in_force(item: ScoredRecord) -> dict[str, Any]:
    """Of a record that has been through `settled`."""
    names = *option_names(item.verifier), "format_weight", "original_rewards"
    own = {name: value for name in names if (value := values.get(item.record.fields, name)) is not None}
    options = {"format_weight": 0} | in_force(item.verifier, own, ScoringSettings())
    unused = row_class(item.verifier).unused_options(item.record.fields)
    return {name: value for name, value in options.items() if name not in unused}


def _of_server(verifier: str, server: Mapping[str, Any]) -> dict[str, Any]:
    unset = server.get("unset", ())
    return {
        name: value
        for name, value in (server.get(verifier) or {}).items()
        if value is not None and not (name in _ONLY_IF_CHOSEN and f"{verifier}.{name}" in unset)
    }
