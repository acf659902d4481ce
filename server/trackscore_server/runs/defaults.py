"""Writes into a row the options under which it was scored, so that it reads the same anywhere."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from trackscore._rows import Encoder
from trackscore_server.files.records import left_open
from trackscore_server.runs.rollouts import ScoredRecord

Options = Mapping[str, Any]


def defaults_for(verifier: str, *, client: Options, server: Options) -> dict[str, Any]:
    """The options for a row without its own. `server` is as `Client.server_defaults` gives it."""
    # A plug-in sees every field of its row, and is spared those that mean nothing to it.
    own = client if verifier in ("tracks", "temporal") else {"format_weight": client.get("format_weight")}
    layers = {"format_weight": server.get("format_weight") or None}, server.get(verifier) or {}, own
    return {name: value for layer in layers for name, value in layer.items() if value is not None}


def overrides_for(verifier: str, server: Options) -> dict[str, Any]:
    """A server's `grading_mode` wins over a row's."""
    return defaults_for(verifier, client={}, server={"mcqa": server.get("mcqa")})


def settled(item: ScoredRecord, encoder: Encoder, server: Options | None) -> ScoredRecord:
    """`item`, which was scored with `encoder`'s options by a server with these defaults."""
    if item.error:
        return item
    options = defaults_for(item.verifier, client=encoder.defaults, server=server or {})
    fields = item.record.fields
    fields = {**fields, **left_open(options, fields, _NO_FLAGS), **overrides_for(item.verifier, server or {})}
    return replace(item, record=replace(item.record, fields={**fields, "verifier": item.verifier}))


_NO_FLAGS = Encoder()
