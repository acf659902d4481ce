"""A tracking row as the tools see it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, ClassVar

import numpy as np

from trackscore._rows import InvalidRowError, values
from trackscore._rows.video import CHOICES
from trackscore.v1.scoring_pb2 import Group
from trackscore.v1.tracks_pb2 import TrackFrame, TrackSet, TracksRow
from trackscore_server.arrays import GRID_SIZE, integers
from trackscore_server.metrics.tallies import Benchmark, CannotMeasure, Tally
from trackscore_server.metrics.tracking import Counts, tracking_sums
from trackscore_server.verifiers.rows import (
    GroupScorer,
    Json,
    PromptPictures,
    Scored,
    ValidRow,
    is_full,
    metadata_of,
    video_sides,
)
from trackscore_server.verifiers.tracks import benchmarks
from trackscore_server.verifiers.tracks.answers import Entry, structured_answer
from trackscore_server.verifiers.tracks.batches import answer_reader
from trackscore_server.verifiers.tracks.drawing import Filmstrip
from trackscore_server.verifiers.tracks.entries import Entries
from trackscore_server.verifiers.tracks.figures import entry_overlaps, tube_figures
from trackscore_server.verifiers.tracks.formats import format_of
from trackscore_server.verifiers.tracks.geometry import in_bounds
from trackscore_server.verifiers.tracks.layout import Layout
from trackscore_server.verifiers.tracks.options import DEFAULT_TASK, TASKS, Options
from trackscore_server.verifiers.tracks.readings import TrackingRereading
from trackscore_server.verifiers.tracks.shapes import Shapes
from trackscore_server.verifiers.tracks.truth import Truth

Place = list[float]
"""A point or a box on the grid."""
Claim = tuple[int, int, Sequence[float] | None]
"""An id, a frame, and a place or None for "not visible"."""


@dataclass(frozen=True)
class Target:
    id: int
    frame: int
    number: int
    """Its place among the row's targets, as `Truth` counts them."""
    shape: int | None
    """Its place among the visible targets, which `TrackingRow.shapes` goes by; None when it is hidden."""
    message: TrackFrame
    xy: Any
    """As the row gives it, unchecked."""

    @property
    def box(self) -> Place:
        box = self.message.box
        return [box.x1, box.y1, box.x2, box.y2]

    def __str__(self) -> str:
        return f"object {self.id}, frame {self.frame}"


class TrackingRow(ValidRow):
    """It also has the parts of a row that scoring ignores: references, `xy` and `ignored`."""

    WARNINGS: ClassVar[Mapping[str, str]] = {
        "underpaid": "the gym rule underpays a perfect answer",
        "xy_outside_mask": "an xy is outside its mask",
        "mask_size": "a mask's size is not the video's",
        "empty_mask": "a visible mask is empty",
        "empty_box": "a visible box has no area",
    }
    REREADING = TrackingRereading
    POOLED_FIGURES: ClassVar[Mapping[str, str]] = {
        "IDF1": "identity F1, on the rows' own frames and objects",
        "HOTA": "detection and association, on the rows' own frames and objects",
    }
    TRUTH_FIELDS = ("objects",)
    TRUTH_IS_UNIQUE = True

    message: TracksRow

    def __init__(self, fields: values.Fields, group: Group, scorer: GroupScorer) -> None:
        super().__init__(fields, group, scorer)
        self.options = Options.of(self.message, scorer.settings)
        self.task, self.rule = self.options.task, self.options.reward_rule
        self.layout = Layout(self.message, self.options)
        self.answer_format = format_of(self.options)
        self.video_sides = video_sides(fields)
        self.ignored = values.get(fields, "ignored")
        """Unchecked: the true boxes that a benchmark does not count."""
        numbers = metadata_of(fields).get("frame_numbers")
        is_usable = isinstance(numbers, list) and all(type(number) is int for number in numbers)
        self.frames_in_video: list[int] = numbers if is_usable and numbers else []
        """The number that each picture has in its video, if the row's metadata gives them."""
        self.targets: list[Target] = []
        self.visible: list[Target] = []
        self.references: dict[int, Place] = {}
        """What the prompt showed, by object id."""
        for track, given in zip(self.message.objects, fields["objects"], strict=True):
            reference, width = given.get(self.task.reference_key), self.task.geometry.width
            if self.task.has_reference and (place := as_place(reference, width, self.options.unclipped)):
                self.references[track.id] = place
            for frame, item in zip(track.frames, given["targets"], strict=True):
                shape = None if frame.hidden else len(self.visible)
                target = Target(track.id, frame.frame, len(self.targets), shape, frame, item.get("xy"))
                self.targets.append(target)
                if shape is not None:
                    self.visible.append(target)

    @property
    def first_frame(self) -> int:
        """The number of its prompt's first picture."""
        return self.task.first_frame

    @cached_property
    def shapes(self) -> Shapes:
        """The visible targets' masks. A row of boxes has none."""
        return Shapes([target.message.mask for target in self.visible], self.scorer.settings.limits)

    @cached_property
    def truth(self) -> Truth:
        return Truth([self.message], self.options, self.scorer.settings.limits)

    def write(self, claims: Iterable[Claim]) -> str:
        """A completion that makes these claims, in the row's answer format."""
        entries = [Entry(id_, frame, tuple(at) if at else None, bool(at)) for id_, frame, at in claims]
        return self.answer_format.write(entries, self.layout)

    def entries(self, completion: str) -> Entries:
        """As the scorer reads them."""
        return Entries([answer_reader(self.layout)(completion)], integers([0]), self.truth, self.options)

    def perfect_answer(self) -> str:
        claims: list[Claim] = []
        for target in self.targets:
            if target.shape is not None:
                place = self._perfect_places[target.shape]
                claims.append((target.id, target.frame, place or self.task.geometry.centre))
            elif self.task.has_reference:
                claims.append((target.id, target.frame, None))
        return self.write(claims)

    def answer_to_imitate(self, perfect_answer: str) -> str:
        """For supervised tuning: the best answer that does as the prompt says."""
        return perfect_answer

    def blind_answers(self) -> dict[str, str]:
        """Each policy is told the row's ids and frames, and nothing that the later pictures show."""
        cells = [(target.id, target.frame) for target in self.targets]
        answers = {"always_absent": self.write((*cell, None) for cell in cells)}
        if cells and all(id_ in self.references for id_, _ in cells):
            answers["repeat_reference"] = self.write((*cell, self.references[cell[0]]) for cell in cells)
        cells = cells or [(1, min(self.layout.frame_times, default=1))]
        answers["always_centre"] = self.write((*cell, self.task.geometry.centre) for cell in cells)
        return answers

    def rewards_by_rule(self, completions: Sequence[str]) -> dict[str, list[float]]:
        rules = dict.fromkeys(["idf1", "gym", self.options.reward_rule])
        return {rule: self._rewards_under(rule, completions) for rule in rules}

    def why_unsolvable(self, perfect_answer: str) -> str | None:
        (reward,) = self._rewards_under("idf1", [perfect_answer])
        if is_full(reward):
            return None
        places = zip(self.visible, self._perfect_places, strict=True)
        missed = next((target for target, place in places if not place), None)
        cause = f"nothing on the integer grid hits {missed}" if missed else "a true box is not in integers"
        return f"a perfect answer earns {reward:.4g} under idf1: {cause}"

    def warnings(self) -> Iterator[tuple[str, str]]:
        if self.rule == "gym" and (why := self._why_underpaid()):
            yield "underpaid", why
        if self.task.geometry.needs_masks:
            yield from self._doubtful_masks()
            return
        for target in self.visible:
            left, top, right, bottom = target.box
            if left == right or top == bottom:
                yield "empty_box", f"{target}: bbox {target.box}"

    @classmethod
    def task_of(cls, fields: values.Fields) -> str | None:
        task = values.get(fields, "task") or DEFAULT_TASK.name
        return task if isinstance(task, str) and task in TASKS else None

    @classmethod
    def unused_options(cls, fields: values.Fields) -> Sequence[str]:
        return ("reward_rule",) if cls.task_of(fields) == "seg" else ()

    @classmethod
    def figures(cls, of_score: Mapping[str, float]) -> Mapping[str, float]:
        return tube_figures(of_score) if "viou" in of_score else of_score

    def pool(self, completion: str) -> Counts | None:
        try:
            if self.options.benchmark_rules == "mot" and self.task.name == benchmarks.BENCHMARKS["mot"].task:
                overlaps = benchmarks.mot_overlaps(self, benchmarks.usable_answer(self, completion))
            else:
                overlaps = entry_overlaps(self.truth, self.entries(completion))
            return Counts(tracking_sums(overlaps, with_mota=False))
        except CannotMeasure:
            return Counts.unknown()

    @classmethod
    def benchmark_of(cls, fields: values.Fields) -> Benchmark | None:
        rules = benchmarks.rules_for(fields.get("benchmark_rules"), cls.task_of(fields))
        return rules.benchmark if rules else None

    def tally(self, completion: str) -> Tally | None:
        return benchmarks.tally(self, completion)

    def as_completion(self, tracks: TrackSet) -> str:
        return self.answer_format.write(structured_answer(tracks, self.task.geometry).entries, self.layout)

    def drawing(self, pictures: PromptPictures) -> Json:
        return Filmstrip(self).truth(pictures)

    def answer_drawing(self, completion: str, score: Scored) -> Json:
        return Filmstrip(self).answer(completion, score)

    def _rewards_under(self, rule: str, completions: Sequence[str]) -> list[float]:
        group = self.with_completions(completions)
        group.tracks.reward_rule = CHOICES["reward_rule"][rule]
        return [score.reward for score in self.scorer.scores(group)]

    @cached_property
    def _perfect_places(self) -> list[Sequence[float] | None]:
        """The best place for each visible target; None where nothing earns any credit.

        On the grid these are whole numbers, as prompts ask. At other sizes they are whole if they can be.
        """
        if self.task.geometry.needs_masks:
            return [self._best_point(index, target) for index, target in enumerate(self.visible)]
        return [self._best_box(target) for target in self.visible]

    def _best_point(self, index: int, target: Target) -> Sequence[float] | None:
        given = [round(value) for value in as_place(target.xy, 2) or ()]
        point = given if given and self.shapes.holds(index, given) else self.shapes.inner_point(index)
        if point is None or self.options.answer_size == GRID_SIZE:
            return point
        whole = self.layout.on_grid([round(value) for value in self.layout.written(point)])
        return whole if as_place(whole, 2) and self.shapes.holds(index, whole) else point

    def _best_box(self, target: Target) -> Sequence[float] | None:
        left, top, right, bottom = box = target.box
        is_exact = self.options.answer_size != GRID_SIZE or self.options.unclipped
        if is_exact or all(edge.is_integer() for edge in box):
            return box if left < right and top < bottom else None
        # IoU falls as an edge moves away from the true one, so only its two integer neighbours can be best.
        edges = ({math.floor(edge), math.ceil(edge)} for edge in box)
        boxes = [near for near in product(*map(sorted, edges)) if near[0] < near[2] and near[1] < near[3]]
        if not boxes:
            return None
        credit = self.truth.credit(np.full(len(boxes), target.number), np.array(boxes, float).T)
        return boxes[int(credit.argmax())] if credit.any() else None

    def _why_underpaid(self) -> str | None:
        perfect = self.perfect_answer()
        (reward,) = self.rewards([perfect])
        if is_full(reward) or self.why_unsolvable(perfect):
            return None
        seen = {target.id for target in self.visible}
        unseen = [target.id for target in self.targets if target.id not in seen]
        if self.task.free_ids and unseen:
            return f"a perfect answer earns {reward:.4g}: object {unseen[0]} is never visible"
        return f"a perfect answer earns {reward:.4g}: absence_score is {self.options.absence_score:g}"

    def _doubtful_masks(self) -> Iterator[tuple[str, str]]:
        """Those that can be scored against, but look like a converter's mistake."""
        if not self.visible:
            return
        shapes, whose = self.shapes, "the video" if self.video_sides else "the row's other masks"
        width, height = self.video_sides or Counter(shapes.sizes).most_common(1)[0][0][::-1]
        for index, target in enumerate(self.visible):
            if (size := shapes.sizes[index]) != (height, width):
                yield "mask_size", f"{target}: the mask is {size[1]} x {size[0]}, {whose} {width} x {height}"
            if shapes.bounds(index) is None:
                yield "empty_mask", str(target)
            elif target.xy is not None and not ((xy := as_place(target.xy, 2)) and shapes.holds(index, xy)):
                yield "xy_outside_mask", f"{target}: xy {target.xy!r:.60}"


def as_place(value: Any, width: int, unclipped: bool = False) -> Place | None:
    """None for anything but `width` numbers on the grid."""
    try:
        place = [values.as_number(item, "place") for item in values.as_list(value, "place", length=width)]
    except InvalidRowError:
        return None
    return place if in_bounds(np.array(place), unclipped=unclipped) else None
