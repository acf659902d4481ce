"""The options that decide what a row pays. Rewards under different ones cannot be compared.

How a model writes (`answer_format`, `answer_size`, `output_regex`) is not among them: two models may each
have their own way.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from trackscore._rows import Encoder, values
from trackscore._rows.routing import ROUTES
from trackscore.v1.scoring_pb2 import Group
from trackscore_server.verifiers.defaults import options_for, own_options, rewards_in_words
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_tools.runs.rollouts import ScoredRecord

Rules = dict[str, str]
"""Each option's value, in words."""

_USUAL = ScoringSettings()
_HOW_A_MODEL_WRITES = ("answer_format", "answer_size")
_UNKNOWN = "the server's default"


def rules_of(group: Group, settings: ScoringSettings | None) -> Rules:
    """The options that decide what a row pays. Rewards under different ones cannot be compared.

    How a model writes is not among them: two models may each have their own way. `settings` fill in what
    the row leaves open, and are None for a server that was started elsewhere.
    """
    default_weight = settings.format_weight if settings else _UNKNOWN
    rules = {"format_weight": str(group.format_weight if group.HasField("format_weight") else default_weight)}
    if (verifier := group.WhichOneof("row")) in ROUTES:
        row = getattr(group, verifier)
        own = own_options(row)
        for name, value in options_for(verifier, row, settings or _USUAL).items():
            is_known = settings or name in own or name == "penalize_extra_predictions"
            if name not in _HOW_A_MODEL_WRITES:
                rules[name] = str(value) if is_known and value is not None else _UNKNOWN
    return rules


class RulesInForce:
    """For a summary: which rewards the rows got, and how many of them set aside a flag."""

    def __init__(self, encoder: Encoder) -> None:
        self._flags = encoder.defaults
        self._rows: Counter[bool] = Counter()
        """By whether they got the original rewards."""
        self._overriding: Counter[str] = Counter()

    def add(self, item: ScoredRecord, server: Mapping[str, Any] | None) -> None:
        """`server` is as `Client.server_defaults` gives it."""
        if item.error or server is None:
            return
        own = values.get(item.record.fields, "original_rewards")
        self._rows[bool(server["original"] if own is None else own)] += 1
        for name, flag in self._flags.items():
            value = values.plain(values.get(item.record.fields, name))
            if value is not None and (tuple(value) if isinstance(value, list) else value) != flag:
                self._overriding[name] += 1

    def lines(self) -> list[str]:
        kinds = [
            rewards_in_words(is_original) + (f" on {_rows(count)}" if len(self._rows) > 1 else "")
            for is_original, count in self._rows.most_common()
        ]
        overrides = [
            f"--{name.replace('_', '-')} was overridden on {_rows(count)}, by the row's own {name}"
            for name, count in self._overriding.items()
        ]
        return [f"scored with {', and '.join(kinds)}", *overrides] if kinds else []


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
