"""Rows with a text answer as messages. Types are checked here; the server judges the values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from trackscore._errors import InvalidRowError
from trackscore._rows import values
from trackscore._rows.values import Fields, as_list, as_mapping, as_text
from trackscore.v1 import text_pb2 as pb

GRADING_MODES = values.enum_choices(pb.GradingMode)
EXTRACTION_MODES = values.enum_choices(pb.ExtractionMode)
_LABELLED = re.compile(r"\s*[(\[]?([A-Za-z])([)\].:\u3001\uff09\uff0e\uff1a])\s*(.*)", re.DOTALL)


def fill_mcqa(message: pb.McqaRow, row: Fields) -> None:
    message.expected_answer = _gym_gold(row) or verl_gold(row)
    if (mode := values.get(row, "grading_mode")) is not None:
        message.grading_mode = values.as_choice(mode, "grading_mode", GRADING_MODES)
    if (options := values.get(row, "options")) is not None:
        for letter, text in lettered_options(options):
            message.options.add(letter=letter, text=text)
    template = _table(row, "template_metadata")
    if (prefix := values.get(template, "answer_prefix")) is not None:
        message.answer_prefix = as_text(prefix, "answer_prefix")
    if (regex := values.get(template, "output_regex")) is not None:
        patterns = values.plain(regex)
        message.output_regex.extend(
            as_text(pattern, "output_regex")
            for pattern in (patterns if isinstance(patterns, list | tuple) else [patterns])
            if pattern is not None
        )


def fill_math(message: pb.MathRow, row: Fields) -> None:
    message.expected_answer = verl_gold(row) or _gym_gold(row)


def fill_numeric(message: pb.NumericRow, row: Fields) -> None:
    message.expected_answer = _gym_gold(row) or verl_gold(row)


def fill_string_match(message: pb.StringMatchRow, row: Fields) -> None:
    message.expected_answer = _gym_gold(row) or verl_gold(row)
    if (mode := values.get(row, "extraction_mode")) is not None:
        message.extraction_mode = values.as_choice(mode, "extraction_mode", EXTRACTION_MODES)
    if (sensitive := values.get(row, "case_sensitive")) is not None:
        message.case_sensitive = values.as_boolean(sensitive, "case_sensitive")


def as_gold(value: Any, name: str) -> str:
    """A list of one answer is that answer."""
    items = values.plain(value)
    return values.as_text_or_number(
        items[0] if isinstance(items, list | tuple) and len(items) == 1 else value, name
    )


def verl_gold(row: Fields) -> str:
    return as_gold(values.get(_table(row, "reward_model"), "ground_truth"), "reward_model.ground_truth")


def _gym_gold(row: Fields) -> str:
    return as_gold(values.get(row, "expected_answer"), "expected_answer")


def lettered_options(options: Any) -> Iterator[tuple[str, str]]:
    """Each letter and text, from NeMo Gym's list of maps, from one map, or from a list of texts."""
    items = [options] if isinstance(options, Mapping) else as_list(options, "options")
    if items and not any(item is None or isinstance(item, Mapping) for item in items):
        yield from _lettered([values.as_text_or_number(t, f"options[{i}]") for i, t in enumerate(items)])
        return
    for index, item in enumerate(items):
        option = {} if item is None else as_mapping(item, f"options[{index}]")
        for letter in option:
            # Arrow gives every option the keys of all the others, with nulls.
            if (text := values.get(option, letter)) is not None:
                yield (
                    as_text(letter, f"a key of options[{index}]"),
                    values.as_text_or_number(text, f"the text of options[{index}]"),
                )


def _lettered(texts: Sequence[str]) -> list[tuple[str, str]]:
    """Gives each option a letter: its own label if all have one, else A, B and so on.

    >>> _lettered(["B) rain", "A) fog"]), _lettered(["E. coli", "S. aureus"])
    ([('B', 'rain'), ('A', 'fog')], [('A', 'E. coli'), ('B', 'S. aureus')])
    """
    if len(texts) > len(ascii_uppercase):
        raise InvalidRowError(f"options has {len(texts)} texts, and there are only 26 letters for them")
    labelled = [found for text in texts if (found := _LABELLED.fullmatch(text))]
    letters = {found[1].upper() for found in labelled}
    # A letter and a stop may also be the start of a name.
    are_labels = letters == set(ascii_uppercase[: len(texts)]) or all(found[2] != "." for found in labelled)
    if len(letters) == len(texts) and are_labels:
        return [(found[1].upper(), found[3]) for found in labelled]
    return list(zip(ascii_uppercase, texts, strict=False))


def _table(row: Fields, name: str) -> Fields:
    table = values.get(row, name)
    return {} if table is None else as_mapping(table, name)
