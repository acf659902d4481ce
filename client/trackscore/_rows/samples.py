"""The one rule for finding the row in a sample's columns. Clients, adapters and commands all use it.

A *sample* is one item of a dataset. Its row is either its own columns, or is kept whole in one of them.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from trackscore._errors import InvalidRowError
from trackscore._rows import values
from trackscore._rows.routing import RESERVED, ROUTES, Router, verifier_called
from trackscore._rows.text import as_gold
from trackscore._rows.values import Fields
from trackscore.v1.scoring_pb2 import Group

# Columns beside a whole row never supply these.
_TRUTH = frozenset({"task", "objects", "spans", "expected_answer", "ground_truth", "reward_model"})
# A row has at least one of these, and a gold answer that happens to be JSON has none.
_ROW_KEYS = _TRUTH | {"verifier", "agent_ref", "parts", "questions"}
_ROW_KEY = re.compile(f"[\"'](?:{'|'.join(_ROW_KEYS)})[\"']")
# A brace, then a quoted key or a missing end. The gold answers {1, 2} and {'a', 'b'} have neither.
_MEANT_AS_OBJECT = re.compile(
    r"""\ufeff?\s*\{\s*(?=["'])(?:"[^"]*"\s*:|'[^']*'\s*:|[^}]*\Z)""",
)


class Sample(NamedTuple):
    verifier: str
    fields: Fields
    """The row, with the sample's other columns beside its own fields. Read as a sample, it gives itself."""

    @property
    def name(self) -> str:
        """What a row has to give as its `verifier`, to be scored as this sample is."""
        own = self.fields.get("verifier")
        is_kept = isinstance(own, str) and own not in RESERVED and verifier_called(own) == self.verifier
        return str(own) if is_kept else self.verifier


class ReadColumns(dict[str, Any]):
    """A sample's columns as they came, which a recording stores, and the `Sample` that was read from them."""

    def __init__(self, columns: Fields, sample: Sample, groups: dict[bool, Group] | None = None) -> None:
        super().__init__(columns)
        self.sample = sample
        self.groups = {} if groups is None else groups
        """What its encoder has made of it, with details and without."""


def read_sample(columns: Any, router: Router) -> Sample:
    """Raises `InvalidRowError`.

    >>> columns = {"ground_truth": '{"objects": []}', "parsing": "lenient", "task": "pt"}
    >>> sample = read_sample(columns, Router())
    >>> sample.verifier, sample.fields
    ('tracks', {'parsing': 'lenient', 'objects': []})
    """
    if type(columns) is ReadColumns:
        return columns.sample
    fields = values.as_row(columns)
    truth = _stored_truth(fields)
    if (row := _as_whole_row(truth, fields, router)) is not None:
        beside = {name: value for name, value in fields.items() if name not in _TRUTH}
        own = {name: value for name, value in row.items() if values.get(row, name) is not None}
        if "absence_score" not in own and isinstance(row.get("absence_score"), float):
            # Here NaN is an error and not a gap, so it has to stay for `fill_tracks` to find.
            own["absence_score"] = row["absence_score"]
        return read_sample(beside | own, router)
    if truth is not None:
        _refuse_two_golds(fields)
        if _given(fields, "expected_answer") is None:
            fields = {**fields, "expected_answer": truth}
    # verl has no other place for the options of a plain multiple-choice gold.
    if (options := _given(fields.get("extra_info"), "options")) is not None:
        fields = fields if _given(fields, "options") is not None else {**fields, "options": options}
    name = router.name(fields)
    verifier = verifier_called(name)
    if verifier in ROUTES and name not in RESERVED:
        # A server may have a plug-in under this alias, which then wins. So the row keeps the alias.
        fields = {**fields, "verifier": name}
    elif name == "math" and router.is_verl_sum(fields):
        # verl's original reward for `math` reads only a box, which these sets' prompts may not ask for.
        fields = {**fields, "original_rewards": False}
    return Sample(verifier, fields)


def holds_row(ground_truth: Any) -> bool:
    """Whether it may be a whole row. Damaged JSON may, so that it fails and is never taken for a gold."""
    if isinstance(ground_truth, str):
        return bool(_MEANT_AS_OBJECT.match(ground_truth))
    return isinstance(ground_truth, Mapping | bytes)


def _given(table: Any, name: str) -> Any:
    """None for a field that is absent, null or blank."""
    value = values.get(table, name) if isinstance(table, Mapping) else None
    return None if isinstance(value, str) and (not value or value.isspace()) else value


def _stored_truth(fields: Fields) -> Any:
    truth = _given(fields, "ground_truth")
    if truth is None and "reward_model" in fields:
        return _given(fields["reward_model"], "ground_truth")
    return truth


def _as_whole_row(truth: Any, fields: Fields, router: Router) -> Fields | None:
    if truth is None or not holds_row(truth):
        return None
    try:
        row = values.as_row(truth)
    except InvalidRowError:
        # A gold answer such as {'a': 1} is no JSON either, but it is closed, and has none of a row's keys.
        if isinstance(truth, str) and truth.rstrip().endswith("}") and not _ROW_KEY.search(truth):
            return None
        raise
    if not _ROW_KEYS.isdisjoint(row):
        return row
    # A plug-in's row may have any keys at all.
    name = router.find(fields)
    return None if name is None or verifier_called(name) in ROUTES else row


def _refuse_two_golds(fields: Fields) -> None:
    gold = _gold_text(_given(fields, "ground_truth"))
    for name, value in (
        ("expected_answer", _given(fields, "expected_answer")),
        ("reward_model.ground_truth", _given(fields.get("reward_model"), "ground_truth")),
    ):
        if gold and (other := _gold_text(value)) and other != gold:
            raise InvalidRowError(
                f"ground_truth ({gold!r:.60}) and {name} ({other!r:.60}) disagree; keep one of them"
            )


def _gold_text(value: Any) -> str:
    """Empty for what no built-in verifier takes as a gold answer."""
    try:
        return as_gold(value, "the gold").strip()
    except InvalidRowError:
        return ""
