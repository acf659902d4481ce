"""Writes into a row the options under which it was scored, so that it reads the same anywhere."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from trackscore._rows import Encoder, Sample
from trackscore._rows.routing import ROUTES
from trackscore_tools.files.records import left_open
from trackscore_tools.runs.rollouts import ScoredRecord

Options = Mapping[str, Any]

_FOR_ANY_VERIFIER = ("format_weight", "prompt_opens_reasoning")
# To name one of these is to choose a rule or a mode, so it is written only if somebody did.
_ONLY_IF_CHOSEN = ("reward_rule", "absence_score", "grading_mode")
_NO_FLAGS = Encoder()


def is_original(server: Options) -> bool:
    """A recording that does not say was made when there were no other rewards."""
    return bool(server.get("original", True))


def defaults_for(verifier: str, *, client: Options, server: Options) -> dict[str, Any]:
    """The options for a row without its own. `server` is as `Client.server_defaults` gives it."""
    # A plug-in sees every field of its row, and is spared those that mean nothing to it.
    own = (
        client
        if verifier in ("tracks", "temporal")
        else {name: client.get(name) for name in _FOR_ANY_VERIFIER}
    )
    general = {
        "format_weight": server.get("format_weight") or None,
        "original_rewards": is_original(server) if verifier in ROUTES else None,
    }
    layers = general, _of_server(verifier, server), own
    return {name: value for layer in layers for name, value in layer.items() if value is not None}


def overrides_for(verifier: str, server: Options) -> dict[str, Any]:
    """A server's `grading_mode` wins over a row's."""
    return _of_server(verifier, server) if verifier == "mcqa" else {}


def settled(item: ScoredRecord, encoder: Encoder, server: Options | None) -> ScoredRecord:
    """`item`, which was scored with `encoder`'s options by a server with these defaults."""
    if item.error:
        return item
    options = defaults_for(item.verifier, client=encoder.defaults, server=server or {})
    fields = item.record.fields
    fields = {**fields, **left_open(options, fields, _NO_FLAGS), **overrides_for(item.verifier, server or {})}
    return replace(
        item, record=replace(item.record, fields={**fields, "verifier": Sample(item.verifier, fields).name})
    )


def _of_server(verifier: str, server: Options) -> dict[str, Any]:
    unset = server.get("unset", ())
    return {
        name: value
        for name, value in (server.get(verifier) or {}).items()
        if value is not None and not (name in _ONLY_IF_CHOSEN and f"{verifier}.{name}" in unset)
    }
