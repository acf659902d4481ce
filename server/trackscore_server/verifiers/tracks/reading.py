"""From a row and a prediction to the answer that is scored."""

from trackscore.v1.tracks_pb2 import TracksRow
from trackscore_server.verifiers.base import InvalidRow, Prediction
from trackscore_server.verifiers.tracks.answers import Answer, structured_answer
from trackscore_server.verifiers.tracks.formats import format_named
from trackscore_server.verifiers.tracks.layout import Layout
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.rules import RULES


def checked_layout(row: TracksRow, options: Options) -> Layout:
    """Raises `InvalidRow` if the row's format or rule does not suit it."""
    layout, answer_format = Layout(row, options), format_named(options.answer_format)
    if options.task.geometry not in answer_format.geometries:
        raise InvalidRow(
            f"answer_format {options.answer_format} cannot give the {options.task.geometry.noun} "
            f"that task {options.task.name} asks for"
        )
    if len(row.objects) > 1:
        for field, chosen in (("answer_format", answer_format), ("reward_rule", RULES[options.reward_rule])):
            if chosen.one_object:
                raise InvalidRow(
                    f"{field} {getattr(options, field)} is for one object, and the row has {len(row.objects)}"
                )
    return layout


def read_answer(prediction: Prediction | Answer, layout: Layout) -> Answer:
    """`diagnose` brings answers that it has read in ways of its own."""
    if isinstance(prediction, Answer):
        return prediction
    if isinstance(prediction, str):
        answer = format_named(layout.options.answer_format).read(prediction, layout)
    else:
        answer = structured_answer(prediction, layout.task.geometry)
    if RULES[layout.options.reward_rule].one_object:
        only_id = next(iter(layout.ids), 0)
        for entry in answer.entries:
            entry.id = only_id
    return answer
