"""Scores tracking groups as whole arrays.

For an ordinary group, numpy's cost for each call outweighs the arithmetic. So groups with the same
options are scored together.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from trackscore._rows.reasoning import answer_text
from trackscore.v1.scoring_pb2 import REASON_CUT_OFF, Score
from trackscore.v1.tracks_pb2 import TracksRow
from trackscore_server.answers.extraction import CUT_OFF
from trackscore_server.verifiers.base import Context, InvalidRow, Prediction, check_limit
from trackscore_server.verifiers.settings import Limits, ScoringSettings
from trackscore_server.verifiers.tracks.answers import Answer, structured_answer
from trackscore_server.verifiers.tracks.formats import format_named, format_of
from trackscore_server.verifiers.tracks.geometry import MASKS, PROMPTS
from trackscore_server.verifiers.tracks.layout import Layout
from trackscore_server.verifiers.tracks.masks import place_masks
from trackscore_server.verifiers.tracks.options import Options
from trackscore_server.verifiers.tracks.outcome import PAIR_BUDGET
from trackscore_server.verifiers.tracks.prompts import score_prompts
from trackscore_server.verifiers.tracks.rules import RULES
from trackscore_server.verifiers.tracks.scores import score_answers
from trackscore_server.verifiers.tracks.truth import BrokenRow, Truth, count_targets
from trackscore_server.verifiers.workspace import workspace

# Objects times targets. A larger row has work enough alone, and padding others to it would waste memory.
_SMALL_ROW = 512


class _Pending(NamedTuple):
    place: int
    row: TracksRow
    layout: Layout
    predictions: Sequence[Prediction | Answer]


def score_groups(
    groups: Sequence[tuple[TracksRow, Sequence[Prediction | Answer]]],
    settings: ScoringSettings,
    context: Context,
) -> list[list[Score] | InvalidRow]:
    results: dict[int, list[Score] | InvalidRow] = {}
    alike: dict[tuple[Options, int | None], list[_Pending]] = {}
    for place, (row, predictions) in enumerate(groups):
        try:
            options, targets = Options.of(row, settings), count_targets(row, settings.limits)
            layout = checked_layout(row, options)
            if context.details:
                check_limit(
                    len(predictions) * targets,
                    "frames of detail (completions x targets)",
                    limit=settings.limits.max_detail_frames,
                    key="max_detail_frames",
                )
        except InvalidRow as error:
            results[place] = error
            continue
        # Masks are compared at one size, which is each row's own.
        alone = len(row.objects) * targets > _SMALL_ROW or options.task.geometry is MASKS
        batch = alike.setdefault((options, place if alone else None), [])
        batch.append(_Pending(place, row, layout, predictions))

    for (options, _), batch in alike.items():
        unread = [p for group in batch for p in group.predictions if not isinstance(p, Answer)]
        with workspace(unread, context.keep_alive, rows=[group.row for group in batch]):
            results |= _score_alike(batch, options, settings.limits, context)
    return [results[place] for place in range(len(groups))]


def _score_alike(
    groups: list[_Pending], options: Options, limits: Limits, context: Context
) -> Iterator[tuple[int, list[Score] | InvalidRow]]:
    """A broken row is taken out, and the others stay together."""
    while groups:
        try:
            truth = Truth([group.row for group in groups], options, limits)
        except BrokenRow as broken:
            yield groups.pop(broken.index).place, broken.error
        else:
            scores = iter(_scores(groups, truth, options, context))
            yield from ((group.place, [*islice(scores, len(group.predictions))]) for group in groups)
            return


def _scores(groups: Sequence[_Pending], truth: Truth, options: Options, context: Context) -> list[Score]:
    """In as few batches as keep memory bounded: one, for any ordinary groups."""
    scores: list[Score] = []
    answers: list[Answer] = []
    rows: list[int] = []
    pairs, width = 0, truth.width + 1
    score = score_prompts if options.task.geometry is PROMPTS else score_answers
    for row, (group, targets) in enumerate(zip(groups, truth.target_counts.tolist(), strict=True)):
        read_answer = answer_reader(group.layout)
        for prediction in group.predictions:
            context.keep_alive()
            answer = read_answer(prediction)
            cost = (len(answer.entries) + 1) * width + targets
            if answers and pairs + cost > PAIR_BUDGET:
                scores += score(answers, rows, truth, options, context)
                answers, rows, pairs = [], [], 0
            answers.append(answer)
            rows.append(row)
            pairs += cost
    if answers:
        scores += score(answers, rows, truth, options, context)
    return scores


def checked_layout(row: TracksRow, options: Options) -> Layout:
    """Raises `InvalidRow` if the row's format or rule does not suit it, or its boxes are on another scale."""
    layout, answer_format = Layout(row, options), format_named(options.answer_format)
    if not answer_format.giving(options.task.geometry):
        raise InvalidRow(
            f"answer_format {options.answer_format} cannot give the {options.task.geometry.noun} "
            f"that task {options.task.name} asks for"
        )
    if len(row.objects) > 1:
        if options.task.geometry is PROMPTS:
            raise InvalidRow(
                f"task {options.task.name} is for one object, and the row has {len(row.objects)}"
            )
        for field, chosen in (("answer_format", answer_format), ("reward_rule", RULES[options.reward_rule])):
            if chosen.one_object:
                raise InvalidRow(
                    f"{field} {getattr(options, field)} is for one object, and the row has {len(row.objects)}"
                )
    if options.task.geometry is MASKS and len(layout.mask_sizes) > 1:
        one, other, *_ = (f"{width} x {height}" for height, width in sorted(layout.mask_sizes))
        raise InvalidRow(
            f"task {options.task.name} needs masks of one size, and the row has {one} and {other}"
        )
    if not (options.original_rewards or options.task.geometry.needs_masks) and _is_in_fractions(row):
        raise InvalidRow(
            "every true box lies within 0 to 1, so they look like fractions of the picture: "
            "the grid runs from 0 to 1000, so multiply them by 1000"
        )
    return layout


def answer_reader(layout: Layout) -> Callable[[Prediction | Answer], Answer]:
    """What the row's options call for is looked up once, for all its rollouts."""
    options, geometry = layout.options, layout.task.geometry
    read_text, salvage = format_of(options).read, options.salvage
    reads_reasoning = options.is_gyms_own and not options.lenient
    has_one_object = geometry is PROMPTS or RULES[options.reward_rule].one_object

    def read(prediction: Prediction | Answer) -> Answer:
        if isinstance(prediction, str):
            text = prediction if reads_reasoning else answer_text(prediction, salvage=salvage)
            if text is None:
                return Answer(reason=REASON_CUT_OFF, reason_detail=CUT_OFF)
            answer = read_text(text, layout)
        elif isinstance(prediction, Answer):
            # `diagnose` brings answers that it has read in ways of its own.
            return prediction
        else:
            answer = structured_answer(prediction, geometry)
        if geometry is MASKS:
            place_masks(answer, layout)
        if has_one_object:
            only_id = next(iter(layout.ids), 0)
            for entry in answer.entries:
                entry.id = only_id
        return answer

    return read


def _is_in_fractions(row: TracksRow) -> bool:
    has_area = False
    for box in (target.box for track in row.objects for target in track.frames if not target.hidden):
        if not (0 <= box.x1 <= box.x2 <= 1 and 0 <= box.y1 <= box.y2 <= 1):
            return False
        has_area |= box.x1 < box.x2 and box.y1 < box.y2
    return has_area
