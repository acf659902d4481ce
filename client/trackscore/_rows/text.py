"""Multiple-choice and math rows as messages. Types are checked here; the server judges the values."""

from trackscore._rows import values
from trackscore._rows.values import Fields, as_list, as_mapping, as_text
from trackscore.v1 import text_pb2 as pb

_GRADING_MODES = values.enum_choices(pb.GradingMode)


def fill_mcqa(message: pb.McqaRow, row: Fields) -> None:
    message.expected_answer = _gym_gold(row) or verl_gold(row)
    if (mode := values.get(row, "grading_mode")) is not None:
        message.grading_mode = values.as_choice(mode, "grading_mode", _GRADING_MODES)
    if (options := values.get(row, "options")) is not None:
        for index, item in enumerate(as_list(options, "options")):
            option = {} if item is None else as_mapping(item, f"options[{index}]")
            for letter in option:
                # Arrow gives every option the keys of all the others, with nulls.
                if (text := values.get(option, letter)) is not None:
                    message.options.add(
                        letter=as_text(letter, f"a key of options[{index}]"),
                        text=values.as_text_or_number(text, f"the text of options[{index}]"),
                    )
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


def _gym_gold(row: Fields) -> str:
    return values.as_text_or_number(values.get(row, "expected_answer"), "expected_answer")


def verl_gold(row: Fields) -> str:
    gold = values.get(_table(row, "reward_model"), "ground_truth")
    return values.as_text_or_number(gold, "reward_model.ground_truth")


def _table(row: Fields, name: str) -> Fields:
    table = values.get(row, name)
    return {} if table is None else as_mapping(table, name)
