"""The other readings of tracking answers."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, product
from statistics import fmean
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from trackscore._rows.video import CHOICES
from trackscore.v1.tracks_pb2 import TracksRow
from trackscore_server.arrays import GRID, GRID_SIZE, Floats
from trackscore_server.verifiers.base import Context, InvalidRow, apply_format_weight
from trackscore_server.verifiers.readings import LOOSEST, Case, Change, Reading, Rereading, values_of
from trackscore_server.verifiers.rows import Sides
from trackscore_server.verifiers.tracks.answers import Answer, Entry, MaskEntry, PromptEntry
from trackscore_server.verifiers.tracks.batches import answer_reader, checked_layout, score_groups
from trackscore_server.verifiers.tracks.formats.qwen import QWEN_MOST_PIXELS, qwen_resize
from trackscore_server.verifiers.tracks.geometry import MASKS, Location, swapped

if TYPE_CHECKING:
    from trackscore_server.verifiers.tracks.row import TrackingRow

_PARSER_ASPECTS = ("answer_format", "parsing", "require_answer_tags")
_FORMATS = [
    Change("answer_format", name, f"as {name}", f"set answer_format to {name}")
    for name in CHOICES["answer_format"]
]
_FIXED_SCALES = {"the 0 to 1000 grid": 1000, "fractions": 1, "percent": 100}
_PIXEL_SCALES: dict[str, Callable[[Sides], Sides]] = {
    "the picture's pixels": lambda sides: sides,
    **{
        f"pixels after Qwen's resize (max_pixels {most})": lambda sides, most=most: qwen_resize(sides, most)
        for most in QWEN_MOST_PIXELS.values()
    },
}
_SCALES = [
    Change("scale", name, f"in {name}", "set each row's answer_size to that size")
    for name in (*_FIXED_SCALES, *_PIXEL_SCALES)
]
_SWAPPED = Change("swapped", True, "with x and y swapped", "say in the prompt whether x or y comes first")
_SIZES = Change(
    "sizes", True, "with width and height for the second corner", "ask for two corners in the prompt"
)
_SHIFTS = [
    Change(
        "shift", by, f"with frames off by one ({by:+})", "number the prompt's frames as the row's targets are"
    )
    for by in (1, -1)
]
# Frames for times that match none are near the end of the 64-bit range, where a shift has no meaning.
_FARTHEST_FRAME = 1 << 62


class _Parsed:
    """A case, with its answers as each setting of the parser gives them."""

    def __init__(self, case: Case) -> None:
        self.row: TrackingRow = case.row
        self.completions = case.completions
        masks = (target.message.mask for target in self.row.visible)
        self.sides = case.picture_sides or next(((m.width, m.height) for m in masks if m.width), None)
        self._answers: dict[tuple[Any, ...], list[Answer]] = {}

    def answers(self, chosen: dict[str, Any]) -> list[Answer]:
        """As the parser gives them. A row that the chosen format cannot express keeps its own."""
        changed = {aspect: chosen[aspect] for aspect in _PARSER_ASPECTS if aspect in chosen}
        if (key := tuple(changed.items())) not in self._answers:
            try:
                layout = checked_layout(self.row.message, self.row.options._replace(**changed))
            except InvalidRow:
                layout = self.row.layout
            self._answers[key] = list(map(answer_reader(layout), self.completions))
        return self._answers[key]

    def message(self, chosen: dict[str, Any]) -> TracksRow:
        if "parsing" not in chosen:
            return self.row.message
        message = TracksRow()
        message.CopyFrom(self.row.message)
        message.parsing = CHOICES["parsing"][chosen["parsing"]]
        return message

    def size(self, scale: str | None) -> tuple[float, float]:
        if scale in _FIXED_SCALES:
            return _FIXED_SCALES[scale], _FIXED_SCALES[scale]
        return _PIXEL_SCALES[scale](self.sides) if scale and self.sides else self.row.options.answer_size


class TrackingRereading(Rereading):
    def __init__(self, cases: Sequence[Case]) -> None:
        super().__init__(cases)
        self._parsed = [_Parsed(case) for case in cases]

    def readings(self) -> Iterator[Reading]:
        own = {case.row.options.answer_format for case in self._parsed}
        formats = [c for c in _FORMATS if own != {c.value} and self._locates((c, *LOOSEST))]
        # Scales that come to the same sizes are one, under the plainest name.
        scales: dict[object, Change | None] = {}
        for scale in (None, *_SCALES):
            scales.setdefault(
                tuple(case.size(scale.value if scale else None) for case in self._parsed), scale
            )
        geometry = self._parsed[0].row.task.geometry
        # A mask has its own size, and no coordinates that could be misread.
        has_numbers = geometry is not MASKS
        for *changes, loose in product(
            [None, *formats],
            scales.values() if has_numbers else [None],
            [None, *[_SWAPPED] * has_numbers],
            [None, *[_SIZES] * (has_numbers and geometry.width == 4)],
            [None, *_SHIFTS],
            [0, 1],
        ):
            yield (*(change for change in changes if isinstance(change, Change)), *(LOOSEST if loose else ()))

    def rewards(self, reading: Reading, *, by_chance: bool = False) -> Floats:
        """`by_chance` moves each answer to a random place, and keeps its sizes and times."""
        chosen, rng = values_of(reading), random.Random(0) if by_chance else None
        groups = []
        for case in self._parsed:
            size = case.size(chosen.get("scale"))
            groups.append(
                (case.message(chosen), [_reread(a, chosen, size, rng) for a in case.answers(chosen)])
            )
        results, means = score_groups(groups, self._parsed[0].row.scorer.settings, Context()), []
        for case, scores in zip(self._parsed, results, strict=True):
            if isinstance(scores, InvalidRow):
                raise scores
            apply_format_weight(scores, case.row.format_weight)
            means.append(fmean(score.reward for score in scores))
        return np.array(means)

    def remedy(self, change: Change) -> str:
        sizes = {case.size(change.value) for case in self._parsed} if change.aspect == "scale" else set()
        return "set answer_size to [{:g}, {:g}]".format(*sizes.pop()) if len(sizes) == 1 else change.remedy

    def habits(self, best: Reading) -> dict[str, int]:
        chosen = values_of(best) | values_of(LOOSEST)
        answers = (answer for case in self._parsed for answer in case.answers(chosen))
        return {"one_position": sum(map(_is_static, answers))}

    def readable_only_as(self) -> Counter[str]:
        """Those that locate nothing in their row's own format, and are well formed in the other."""
        counts: Counter[str] = Counter()
        for case, change in product(self._parsed, _FORMATS):
            other = case.answers({"answer_format": change.value, "require_answer_tags": False})
            for own, answer in zip(case.answers(values_of(LOOSEST)), other, strict=True):
                counts[change.value] += _locates(answer) and not answer.reason and not _locates(own)
        return +counts

    def _locates(self, reading: Reading) -> bool:
        return any(_locates(answer) for case in self._parsed for answer in case.answers(values_of(reading)))


def _locates(answer: Answer) -> bool:
    return any(entry.location for entry in answer.entries)


def _is_static(answer: Answer) -> bool:
    """Whether each id stays at one position, over three frames or more."""
    located = [entry for entry in answer.entries if entry.location]
    ids, places = {entry.id for entry in located}, {(entry.id, entry.location) for entry in located}
    return (
        len({entry.frame for entry in located}) >= 3 and len(places) == len(ids) and len(located) > len(ids)
    )


def _reread(
    answer: Answer, chosen: dict[str, Any], size: tuple[float, float], rng: random.Random | None
) -> Answer:
    """A copy on the grid, since scoring adds the faults that it finds to an answer."""
    is_swapped, sizes, shift = "swapped" in chosen, "sizes" in chosen, chosen.get("shift", 0)
    size = GRID_SIZE if answer.is_on_grid else size
    offsets = rng and (rng.random(), rng.random())

    def reread(at: Location) -> Location:
        if is_swapped:
            at = tuple(swapped(at))
        if sizes and len(at) == 4:
            at = at[0], at[1], at[0] + at[2], at[1] + at[3]
        at = tuple([value * GRID / side for value, side in zip(at, cycle(size))])
        return _moved(at, offsets) if offsets else at

    entries: list[Entry] = []
    for entry in answer.entries:
        if offsets and isinstance(entry, MaskEntry):
            # A mask cannot be moved, so chance earns what no mask does.
            continue
        frame = entry.frame + shift if abs(entry.frame) < _FARTHEST_FRAME else entry.frame
        entries.append(copy := msgspec.structs.replace(entry, frame=frame))
        copy.location = entry.location and reread(entry.location)
        # By chance a prompt has no points, which would all land on one spot.
        if isinstance(copy, PromptEntry):
            copy.positive = [] if offsets else [*map(reread, copy.positive)]
            copy.negative = [] if offsets else [*map(reread, copy.negative)]
    return msgspec.structs.replace(answer, entries=entries, is_on_grid=True)


def _moved(at: Location, offsets: tuple[float, float]) -> Location:
    """To the given share of the room that the picture leaves it. A point has no width or height."""
    width, height = at[-2] - at[0], at[-1] - at[1]
    left, top = offsets[0] * (GRID - width), offsets[1] * (GRID - height)
    return (left, top, left + width, top + height)[: len(at)]
