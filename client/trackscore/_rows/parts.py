"""A row of parts as a message. Types are checked here; the server judges the values."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from trackscore._errors import InvalidRowError
from trackscore._rows import values
from trackscore._rows.judged import own_question
from trackscore._rows.misspellings import misspelt_option
from trackscore._rows.prompts import stored_prompt
from trackscore._rows.values import Fields
from trackscore.v1.scoring_pb2 import PartsRow

MOST_PARTS = 16
PART_OPTIONS = ("reward_rule", "parsing", "answer_format", "answer_size", "require_answer_tags")
"""Set on a row of parts, these apply to each part that does not set its own."""
_HANDED_DOWN = (*PART_OPTIONS, "original_rewards", "duration", "metadata")
_OF_THE_PART = ("weight", "needs", "tag")


def fill_parts(message: PartsRow, row: Fields) -> None:
    """All but the parts' own rows, which `part_rows` gives."""
    for name, fields in _parts(row).items():
        part = message.parts.add(name=name)
        with in_part(name):
            if doubt := misspelt_option(fields, "one part"):
                raise InvalidRowError(doubt)
            if (weight := values.get(fields, "weight")) is not None:
                part.weight = values.as_number(weight, "weight")
            for key in ("needs", "tag"):
                if (text := values.get(fields, key)) is not None:
                    setattr(part, key, values.as_text(text, key))


def part_rows(row: Fields) -> dict[str, Fields]:
    """Each part as a sample of its own, with the prompt and the options that the whole row has."""
    shared = {name: value for name in _HANDED_DOWN if (value := values.get(row, name)) is not None}
    if question := own_question(row):
        shared["question"] = question
    if prompt := stored_prompt(row):
        shared["prompt"] = prompt
    return {
        name: shared
        | {k: v for k, v in fields.items() if k not in _OF_THE_PART and values.get(fields, k) is not None}
        for name, fields in _parts(row).items()
    }


def has_parts(row: Fields) -> bool:
    """A dataset may have a column of this name for something else, such as a list of body parts."""
    parts = row.get("parts")
    return isinstance(parts, Mapping) and any(isinstance(part, Mapping) for part in parts.values())


@contextmanager
def in_part(name: str) -> Iterator[None]:
    try:
        yield
    except InvalidRowError as error:
        raise InvalidRowError(part_fault(name, error)) from None


def part_fault(name: str, cause: object) -> str:
    return f"part {name!r:.80}: {cause}"


def _parts(row: Fields) -> dict[str, Fields]:
    given = values.as_mapping(values.get(row, "parts"), "parts")
    # Arrow gives every row the parts of all the others, as nulls.
    names = [name for name in given if values.get(given, name) is not None]
    values.check_count(len(names), "parts", most=MOST_PARTS)
    return {
        values.as_text(name, "a part's name"): values.as_mapping(given[name], f"part {name!r:.80}")
        for name in names
    }
