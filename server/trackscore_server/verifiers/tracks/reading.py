"""From a row and a prediction to the answer that is scored."""

from trackscore._rows.reasoning import answer_text
from trackscore.v1.scoring_pb2 import REASON_CUT_OFF
from trackscore.v1.tracks_pb2 import TracksRow
from trackscore_server.answers.extraction import CUT_OFF
from trackscore_server.verifiers.base import InvalidRow, Prediction
from trackscore_server.verifiers.tracks.answers import Answer, structured_answer
from trackscore_server.verifiers.tracks.formats import format_named
from trackscore_server.verifiers.tracks.layout import Layout
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.rules import RULES


def checked_layout(row: TracksRow, options: Options) -> Layout:
    """Raises `InvalidRow` if the row's format or rule does not suit it, or its boxes are on another scale."""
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
    if not (options.original_rewards or options.task.geometry.needs_masks) and _is_in_fractions(row):
        raise InvalidRow(
            "every true box lies within 0 to 1, so they look like fractions of the picture: "
            "the grid runs from 0 to 1000, so multiply them by 1000"
        )
    return layout


def read_answer(prediction: Prediction | Answer, layout: Layout) -> Answer:
    """`diagnose` brings answers that it has read in ways of its own."""
    if isinstance(prediction, Answer):
        return prediction
    if isinstance(prediction, str):
        options = layout.options
        reads_reasoning = options.is_gyms_own and not options.lenient
        text = prediction if reads_reasoning else answer_text(prediction, salvage=options.salvage)
        if text is None:
            return Answer(reason=REASON_CUT_OFF, reason_detail=CUT_OFF)
        answer = format_named(options.answer_format).read(text, layout)
    else:
        answer = structured_answer(prediction, layout.task.geometry)
    if RULES[layout.options.reward_rule].one_object:
        only_id = next(iter(layout.ids), 0)
        for entry in answer.entries:
            entry.id = only_id
    return answer


def _is_in_fractions(row: TracksRow) -> bool:
    has_area = False
    for box in (target.box for track in row.objects for target in track.frames if not target.hidden):
        if not (0 <= box.x1 <= box.x2 <= 1 and 0 <= box.y1 <= box.y2 <= 1):
            return False
        has_area |= box.x1 < box.x2 and box.y1 < box.y2
    return has_area
