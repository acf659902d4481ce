"""A temporal row as a message. Types are checked here; the server judges the values."""

from trackscore._rows import values
from trackscore._rows.tracks import CHOICES
from trackscore.v1.temporal_pb2 import TemporalRow


def fill_temporal(message: TemporalRow, row: values.Fields) -> None:
    if (parsing := values.get(row, "parsing")) is not None:
        message.parsing = values.as_choice(parsing, "parsing", CHOICES["parsing"])
    if (required := values.get(row, "require_answer_tags")) is not None:
        message.require_answer_tags = values.as_boolean(required, "require_answer_tags")
    for index, item in enumerate(values.as_list(values.get(row, "spans"), "spans")):
        name = f"spans[{index}]"
        start, end = (values.as_number(time, name) for time in values.as_list(item, name, length=2))
        message.spans.add(start_seconds=start, end_seconds=end)
