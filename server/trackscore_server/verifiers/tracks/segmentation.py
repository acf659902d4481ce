"""The rows of the `seg` and `mask` tasks, as the tools see them."""

from collections.abc import Iterator, Sequence

from trackscore._rows import InvalidRowError, values
from trackscore._rows.video import fill_mask
from trackscore.v1.scoring_pb2 import Group
from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.arrays import GRID, integers
from trackscore_server.metrics.tracking import Counts
from trackscore_server.verifiers.rows import GroupScorer, Json, Scored, ValidRow, is_full
from trackscore_server.verifiers.tracks.answers import Entry, MaskEntry, PromptEntry
from trackscore_server.verifiers.tracks.batches import answer_reader
from trackscore_server.verifiers.tracks.drawing import prompt_drawing
from trackscore_server.verifiers.tracks.prompts import Prompts
from trackscore_server.verifiers.tracks.rle import BadShape
from trackscore_server.verifiers.tracks.row import TrackingRow
from trackscore_server.verifiers.tracks.shapes import Shapes


class SegRow(TrackingRow):
    """The policy writes a prompt for a segmenter."""

    def __init__(self, fields: values.Fields, group: Group, scorer: GroupScorer) -> None:
        super().__init__(fields, group, scorer)
        self.rule = None

    def prompts(self, completion: str) -> Prompts:
        return Prompts([answer_reader(self.layout)(completion)], integers([0]), self.truth, self.options)

    def perfect_answer(self) -> str:
        """A mask's edges seldom lie on whole numbers of the grid, so its box has decimals."""
        return self._best_prompt(rounded=False)

    def answer_to_imitate(self, perfect_answer: str) -> str:
        return self._best_prompt(rounded=True)

    def blind_answers(self) -> dict[str, str]:
        """On the first frame, which in many datasets is chosen to show the object well."""
        frame = min(self.layout.target_frames or self.layout.frame_times, default=1)
        return {
            "always_absent": self.write([]),
            "always_centre": self._prompt(frame, self.task.geometry.centre, []),
            "whole_picture": self._prompt(frame, (0, 0, GRID, GRID), []),
        }

    def rewards_by_rule(self, completions: Sequence[str]) -> dict[str, list[float]]:
        return {}

    def why_unsolvable(self, perfect_answer: str) -> str | None:
        return ValidRow.why_unsolvable(self, perfect_answer)

    def pool(self, completion: str) -> Counts | None:
        return None

    def answer_drawing(self, completion: str, score: Scored) -> Json:
        return prompt_drawing(self, self.prompts(completion))

    def _best_prompt(self, *, rounded: bool) -> str:
        """The mask's box where it is largest, and a point deep inside it."""
        areas = self.shapes.runs.areas
        if not areas.any():
            return self.write([])
        best = int(areas.argmax())
        box, point = self.shapes.boxes[:, best].tolist(), self._best_point(best, self.visible[best])
        whole = self.layout.on_grid([round(edge) for edge in self.layout.written(box)])
        if rounded and whole[0] < whole[2] and whole[1] < whole[3]:
            box = whole
        return self._prompt(self.visible[best].frame, box, [point] if point else [])

    def _prompt(self, frame: int, box: Sequence[float], points: Sequence[Sequence[float]]) -> str:
        entry = PromptEntry(1, frame, tuple(box), True, [tuple(point) for point in points])
        return self.answer_format.write([entry], self.layout)


class MaskRow(TrackingRow):
    """A program, such as a segmenter, gives the masks themselves."""

    def __init__(self, fields: values.Fields, group: Group, scorer: GroupScorer) -> None:
        super().__init__(fields, group, scorer)
        self.reference_masks: dict[int, Mask] = {}
        """By object id. Their boxes are the row's `references`."""
        for track, given in zip(self.message.objects, fields["objects"], strict=True):
            try:
                fill_mask(mask := Mask(), values.as_mapping(given.get(self.task.reference_key), "reference"))
                box = Shapes([mask], scorer.settings.limits).boxes[:, 0]
            except (InvalidRowError, BadShape):
                continue
            self.reference_masks[track.id], self.references[track.id] = mask, box.round(1).tolist()

    @property
    def first_frame(self) -> int:
        """A row whose text describes its object has no reference frame."""
        return 0 if self.references else 1

    def write_masks(self, claims: Iterator[tuple[int, int, Mask | None]]) -> str:
        """Each claim is an id, a frame, and a mask or None for "not visible"."""
        entries: list[Entry] = [MaskEntry(id_, frame, None, bool(mask), mask) for id_, frame, mask in claims]
        return self.answer_format.write(entries, self.layout)

    def perfect_answer(self) -> str:
        return self.write_masks(
            (target.id, target.frame, None if target.shape is None else target.message.mask)
            for target in self.targets
        )

    def blind_answers(self) -> dict[str, str]:
        cells = [(target.id, target.frame) for target in self.targets]
        answers = {"always_absent": self.write_masks((*cell, None) for cell in cells)}
        if cells and all(id_ in self.reference_masks for id_, _ in cells):
            answers["repeat_reference"] = self.write_masks((*c, self.reference_masks[c[0]]) for c in cells)
        for height, width in self.layout.mask_sizes:
            everything = Mask(height=height, width=width, runs=[0, height * width])
            answers["whole_picture"] = self.write_masks((*cell, everything) for cell in cells)
        return answers

    def why_unsolvable(self, perfect_answer: str) -> str | None:
        (reward,) = self._rewards_under("idf1", [perfect_answer])
        return None if is_full(reward) else f"a perfect answer earns {reward:.4g} under idf1: a mask is empty"


def row_for(fields: values.Fields, group: Group, scorer: GroupScorer) -> TrackingRow:
    """Of the class that its task needs."""
    kind = {"seg": SegRow, "mask": MaskRow}.get(TrackingRow.task_of(fields) or "", TrackingRow)
    return kind(fields, group, scorer)
