"""Finds a misspelt option in a row. The server refuses such a row, unless `original` is set."""

import re
from collections.abc import Callable, Mapping
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

from trackscore._rows import values
from trackscore._rows.text import EXTRACTION_MODES, GRADING_MODES
from trackscore._rows.video import CHOICES

Fits = Callable[[Any], bool]
# Ratios of `SequenceMatcher`. The higher one allows one letter too many or too few in a long name.
_LIKE, _NEARLY_THE_SAME = 0.85, 0.93


def _one_of(choices: Mapping[str, Any]) -> Fits:
    return lambda value: isinstance(value, str) and value.lower() in choices


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool)


def _is_share(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1


def _is_size(value: Any) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch("[0-9]+x[0-9]+", value))
    return isinstance(value, list | tuple) and len(value) == 2


def _has_seconds(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, Mapping) and "seconds" in item for item in value)


_ANY_ROW: dict[str, Fits] = {"format_weight": _is_share, "prompt_opens_reasoning": _is_flag}
_PARSING: dict[str, Fits] = {"parsing": _one_of(CHOICES["parsing"]), "require_answer_tags": _is_flag}
# Each verifier's options, with a test of whether a value could be meant for that option.
_OPTIONS: dict[str, dict[str, Fits]] = {
    "tracks": {
        **_ANY_ROW,
        **_PARSING,
        **{name: _one_of(choices) for name, choices in CHOICES.items()},
        "absence_score": _is_share,
        "penalize_extra_predictions": _is_flag,
        "answer_size": _is_size,
        "frame_times": _has_seconds,
        "reference_frame": lambda value: type(value) is int,
    },
    "temporal": _ANY_ROW | _PARSING,
    "parts": _ANY_ROW | _PARSING | {"answer_format": _one_of(CHOICES["answer_format"])},
    "one part": {
        "weight": lambda value: type(value) in (int, float),
        "needs": lambda value: type(value) is str,
    },
    "mcqa": _ANY_ROW | {"grading_mode": _one_of(GRADING_MODES)},
    "string_match": _ANY_ROW | {"extraction_mode": _one_of(EXTRACTION_MODES), "case_sensitive": _is_flag},
}


def misspelt_option(row: values.Fields, verifier: str) -> str | None:
    """A name that is only like an option's must have a value that fits it, or it is an ordinary column.

    >>> misspelt_option({"answer_fromat": "qwen"}, "tracks")
    "the row has 'answer_fromat', which is no option: write answer_format, or remove it"
    >>> misspelt_option({"answer_form": "a sentence"}, "tracks")
    """
    options = _OPTIONS.get(verifier, _ANY_ROW)
    for name in row:
        if not (near := _nearest_option(name, verifier)):
            continue
        (option, is_typo), value = near, values.plain(values.get(row, name))
        is_meant = is_typo or options[option](value)
        if is_meant and value is not None and values.get(row, option) is None:
            return f"the row has {name!r}, which is no option: write {option}, or remove it"
    return None


@lru_cache(4096)
def _nearest_option(name: object, verifier: str) -> tuple[str, bool] | None:
    """The option that the name is like, and whether it can only be a slip of the fingers."""
    options = _OPTIONS.get(verifier, _ANY_ROW)
    if not isinstance(name, str) or name in options or len(name) > 64:
        return None
    letters = _letters(name)
    for option in options:
        own = _letters(option)
        likeness = SequenceMatcher(None, letters, own).ratio()
        has_same_letters = sorted(letters) == sorted(own)
        # A further word, as in `reference_frame_id`, makes it another thing's name.
        if (has_same_letters or likeness >= _LIKE) and not name.startswith(f"{option}_"):
            # A short name has the letters of ordinary words, and another ending may make another word.
            is_typo = has_same_letters or (likeness >= _NEARLY_THE_SAME and letters[-1] == own[-1])
            return option, is_typo and len(option) > 8
    return None


def _letters(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())
