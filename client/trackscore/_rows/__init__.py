"""Turns samples and completions into the messages that the server scores."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trackscore._errors import InvalidRowError
from trackscore._rows import values
from trackscore._rows.completions import Completion, add_predictions, as_sample_tells
from trackscore._rows.judged import own_question
from trackscore._rows.misspellings import misspelt_option
from trackscore._rows.parts import in_part, part_rows
from trackscore._rows.routing import RESERVED, ROUTES, Router, may_wait
from trackscore._rows.samples import ReadColumns, Sample, read_sample
from trackscore._rows.stored import fill_plugin
from trackscore._rows.values import answer_size_fault, format_weight_fault
from trackscore.v1.scoring_pb2 import Group, PartsRow, PluginRow

__all__ = ["Completion", "Encoder", "InvalidRowError", "Row", "Sample", "add_predictions"]

Row = Mapping[str, Any] | str | bytes
"""One prompt's ground truth, or a sample that holds it: a mapping or its JSON text."""


class Encoder:
    """Builds groups. `defaults` are scoring options for the rows that do not set their own."""

    def __init__(
        self,
        *,
        agents: Mapping[str, str] | None = None,
        data_sources: Mapping[str, str] | None = None,
        last_resort: str | None = None,
        **defaults: Any,
    ) -> None:
        self.defaults = {name: value for name, value in defaults.items() if value is not None}
        try:
            self._router = Router(agents=agents, data_sources=data_sources, last_resort=last_resort)
            self.last_resort = self._router.last_resort
            # A tracking row takes every option, so an empty one tries them all.
            self._fill(trial := Group(), Sample("tracks", {"objects": []}), self.defaults)
            as_sample_tells([], self.defaults)
        except InvalidRowError as error:
            # A wrong option is the caller's mistake, which must not pass for bad data.
            raise ValueError(str(error)) from None
        size = trial.tracks.answer_size
        if fault := format_weight_fault(trial.format_weight) or (
            trial.tracks.HasField("answer_size") and answer_size_fault(size.width, size.height)
        ):
            raise ValueError(fault)

    def read(self, row: Row) -> Sample:
        """Raises `InvalidRowError`."""
        return read_sample(row, self._router)

    def group(self, row: Row, completions: Iterable[Completion] = (), *, details: bool = False) -> Group:
        """A group with only what scoring needs. A mistyped row becomes its `unreadable_row`."""
        without_predictions, told = self.encode(row, list(completions), details=details)
        (group := Group()).CopyFrom(without_predictions)
        add_predictions(group, told)
        return group

    def encode(
        self, row: Row, completions: Sequence[Completion], *, details: bool = False
    ) -> tuple[Group, Sequence[Completion]]:
        """The group without its predictions, which may be shared, and the completions to add to a copy."""
        group = Group(details=details, packed_details=details)
        try:
            sample = self.read(row)
            completions = self.told(completions, sample.fields)
        except InvalidRowError as error:
            group.unreadable_row = values.sendable(str(error))
            return group, completions
        known = row.groups if type(row) is ReadColumns else {}
        if details not in known:
            self._write(group, sample, self.defaults)
            known[details] = group
        return known[details], completions

    def needs_prompt(self, sample: Sample) -> bool:
        """Whether its reward can depend on its prompt. Raises `InvalidRowError`."""
        if sample.verifier == "parts":
            return any(self.needs_prompt(self.read(row)) for row in part_rows(sample.fields).values())
        return may_wait(sample.verifier) and not (sample.verifier == "judge" and own_question(sample.fields))

    def told(self, completions: Sequence[Any], sample: values.Fields) -> Sequence[Any]:
        """The completions, marked with what the sample says of how they began and ended.

        Raises `InvalidRowError`.
        """
        return as_sample_tells(completions, sample, opens=self.defaults.get("prompt_opens_reasoning"))

    def _write(self, group: Group, sample: Sample, defaults: values.Fields) -> None:
        if namesake := _namesake(sample):
            group.namesake.CopyFrom(namesake)
        try:
            self._fill(group, sample, defaults)
        except InvalidRowError as error:
            group.unreadable_row = values.sendable(str(error))

    def _fill(self, group: Group, sample: Sample, defaults: values.Fields) -> None:
        verifier, fields = sample
        if unset := {name: v for name, v in defaults.items() if values.get(fields, name) is None}:
            fields = {**fields, **unset}
        if (weight := values.get(fields, "format_weight")) is not None:
            group.format_weight = values.as_number(weight, "format_weight")
        if verifier not in ROUTES:
            fill_plugin(group.plugin, sample.fields, verifier=verifier)
            return
        message = getattr(group, verifier)
        message.SetInParent()
        ROUTES[verifier].fill(message, fields)
        if verifier == "parts":
            self._fill_each_part(message, fields)
        original = values.get(fields, "original_rewards")
        if original is not None and hasattr(message, "original_rewards"):
            message.original_rewards = values.as_boolean(original, "original_rewards")
        if doubt := self._router.two_kinds(fields) or misspelt_option(sample.fields, verifier):
            group.row_doubt = values.sendable(doubt)

    def _fill_each_part(self, message: PartsRow, row: values.Fields) -> None:
        # When the tools score a recording again, this holds its server's defaults, by verifier.
        recorded = values.as_mapping(values.get(row, "part_defaults") or {}, "part_defaults")
        for part, (name, fields) in zip(message.parts, part_rows(row).items(), strict=True):
            with in_part(name):
                sample = self.read(fields)
                if sample.verifier == "parts":
                    raise InvalidRowError("a part cannot have parts of its own")
                defaults = values.as_mapping(recorded.get(sample.verifier) or {}, "part_defaults")
            self._write(part.group, sample, defaults)


def group_may_wait(group: Group) -> bool:
    kind = group.WhichOneof("row")
    if kind == "parts":
        return any(group_may_wait(part.group) for part in group.parts.parts)
    # A plug-in with a built-in name can take a row that the built-in verifier cannot read.
    return group.HasField("namesake") if kind == "unreadable_row" else may_wait(kind or "")


def _namesake(sample: Sample) -> PluginRow | None:
    """The same row as a plug-in would get it, since the server may have a plug-in with this built-in name."""
    if sample.verifier not in ROUTES or sample.name in RESERVED:
        return None
    try:
        fill_plugin(
            row := PluginRow(), sample.fields, verifier=sample.name, with_prompt=may_wait(sample.verifier)
        )
    except InvalidRowError:
        # A built-in verifier does not mind a column that JSON cannot hold.
        return None
    return row
