"""The one place that says which options are in force for a row: its own, else the server's, else these."""

from collections.abc import Mapping
from typing import Any

import msgspec

from trackscore._rows.parts import PART_OPTIONS
from trackscore._rows.text import GRADING_MODES
from trackscore._rows.video import CHOICES
from trackscore_server.verifiers.base import InvalidRow
from trackscore_server.verifiers.settings import ScoringSettings

Options = dict[str, Any]
"""By the names that rows and the configuration use."""

_DEFAULTS: dict[str, Options] = {
    "tracks": {
        "absence_score": 1.0,
        "reward_rule": "idf1",
        "parsing": "lenient",
        "answer_format": "tracks",
        "answer_size": (1000.0, 1000.0),
        # The format decides.
        "require_answer_tags": None,
        "penalize_extra_predictions": True,
    },
    "temporal": {"parsing": "lenient", "require_answer_tags": False},
    "mcqa": {"grading_mode": None},
}
_ORIGINAL_DEFAULTS: dict[str, Options] = {
    "tracks": {"reward_rule": "gym", "parsing": "strict"},
    "temporal": {"parsing": "strict"},
    "mcqa": {"grading_mode": "strict_single_letter_boxed"},
}
SERVER_WINS = ("grading_mode",)
"""The options for which the server's value overrides a row's own, as NeMo Gym's does."""
_OPTIONS = {"original_rewards"}.union(*_DEFAULTS.values())
_NAMES = {
    field: {number: name for name, number in choices.items()}
    for field, choices in (CHOICES | {"grading_mode": GRADING_MODES}).items()
}


def in_force(verifier: str, own: Mapping[str, Any], settings: ScoringSettings) -> Options:
    """Every option of the verifier, and `original_rewards`, for a row that sets `own`.

    >>> in_force("tracks", {"absence_score": 0.5}, ScoringSettings())["reward_rule"]
    'gym'
    """
    configured = _configured(verifier, settings)
    chosen = {**configured, **own, **{name: configured[name] for name in SERVER_WINS if name in configured}}
    if "absence_score" in chosen or chosen.get("penalize_extra_predictions") is False:
        # No other rule has these two.
        chosen.setdefault("reward_rule", "gym")
    is_original = chosen.setdefault("original_rewards", settings.original)
    return (
        _DEFAULTS.get(verifier, {}) | (_ORIGINAL_DEFAULTS.get(verifier, {}) if is_original else {}) | chosen
    )


def option_names(verifier: str) -> list[str]:
    """Those that it has, besides the ones that every verifier has."""
    return list(PART_OPTIONS if verifier == "parts" else _DEFAULTS.get(verifier, ()))


def options_for(verifier: str, row: Any, settings: ScoringSettings) -> Options:
    """`in_force`, for a row's message. Raises `InvalidRow`."""
    return in_force(verifier, own_options(row), settings)


def own_options(row: Any) -> Options:
    """Those that a row's message sets. Raises `InvalidRow`."""
    own = {field.name: value for field, value in row.ListFields() if field.name in _OPTIONS}
    for name in own.keys() & _NAMES:
        own[name] = name_of(name, own[name])
    if size := own.get("answer_size"):
        own["answer_size"] = size.width, size.height
    return own


def name_of(field: str, number: int) -> str:
    """TASK_PT is `pt`. Raises `InvalidRow`."""
    if number not in _NAMES[field]:
        raise InvalidRow(f"{field} {number} is unknown to this server; upgrade it")
    return _NAMES[field][number]


def server_defaults(settings: ScoringSettings) -> dict[str, Any]:
    """What a server tells its clients: the options of a row without its own, as the configuration names them.

    `unset` lists those that nobody chose, and that a row's other options may therefore change.
    """
    told: dict[str, Any] = {
        "original": settings.original,
        "format_weight": settings.format_weight,
        "unset": [],
    }
    for verifier, defaults in _DEFAULTS.items():
        options, configured = in_force(verifier, {}, settings), _configured(verifier, settings)
        keys = [key for key in defaults if hasattr(getattr(settings, verifier), key)]
        told[verifier] = msgspec.to_builtins({key: options[key] for key in keys})
        told["unset"] += [f"{verifier}.{key}" for key in keys if key not in configured]
    return told


def rewards_in_words(is_original: bool) -> str:
    return "NeMo Gym's and verl's original rewards" if is_original else "trackscore's default rewards"


def _configured(verifier: str, settings: ScoringSettings) -> Options:
    section = getattr(settings, verifier, None)
    pairs = ((key, getattr(section, key, None)) for key in option_names(verifier))
    return {key: value for key, value in pairs if value is not None}
