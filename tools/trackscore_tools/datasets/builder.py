"""Turns chosen objects into a finished tracking row: in the model's style, valid and solvable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trackscore import InvalidRowError
from trackscore_server.scoring.in_process import InProcessScorer
from trackscore_server.verifiers.rows import Sides
from trackscore_server.verifiers.tracks.arrays import GRID
from trackscore_server.verifiers.tracks.formats import format_named
from trackscore_server.verifiers.tracks.formats.base import AnswerFormat
from trackscore_server.verifiers.tracks.options import Task
from trackscore_server.verifiers.tracks.row import TrackingRow
from trackscore_tools.datasets.prompts import Prompter
from trackscore_tools.datasets.resizing import Resizer
from trackscore_tools.datasets.sampler import Json, whole_box

DEFAULT_FORMAT = "tracks"
IN_PIXELS = {"qwen2.5-vl": "qwen"}
"""The models that answer in pixels of the picture as their processor resized it, each with its format."""


class Finished(NamedTuple):
    fields: Json
    row: TrackingRow
    answer: str
    """The perfect one."""


@dataclass(frozen=True)
class Builder:
    """What all the examples of one build share."""

    dataset: str
    format_name: str
    resizer: Resizer
    prompter: Prompter
    scorer: InProcessScorer
    leave_out: Callable[[str], None]

    @property
    def answer_format(self) -> AnswerFormat:
        return format_named(self.format_name)

    def answer_sides(self, video: Sides) -> Sides | None:
        """The pictures' size, if the answer is in their pixels."""
        return self.resizer.sides_for(video) if self.resizer.for_qwen else None

    def finish(
        self,
        task: Task,
        objects: list[Json],
        *,
        source_id: str,
        metadata: Json,
        seconds: Sequence[float],
        sides: Sides | None,
        asks_for_one: bool = False,
    ) -> Finished | None:
        """`seconds` has each picture's time, and `sides` is from `answer_sides`. None: it was left out.

        `asks_for_one` is for a text that, by its source, describes exactly one object.
        """
        fields: Json = {
            # NeMo Gym has an agent for each of its own three tasks, and routes by that name alone.
            "agent_ref": {
                "type": "responses_api_agents",
                "name": f"sav_{task.name if task.has_reference else 'ref'}_tracks_agent",
            },
            "verifier": "sav_tracks",
            "task": task.name,
            "coordinate_space": "grid1000",
            "source_id": source_id,
            "metadata": metadata,
            "objects": [_in_pixels(item, task, sides) for item in objects] if sides else objects,
        }
        if self.format_name != DEFAULT_FORMAT:
            # Named, for a server that gives the original rewards. Silence claims absence, so under
            # their rule the empty answer would earn the share of hidden frames.
            fields |= {"answer_format": self.format_name, "reward_rule": "idf1"}
        if self.answer_format.has_times and len(seconds) > 1:
            times = enumerate(seconds, task.first_frame)
            fields["frame_times"] = [{"frame": frame, "seconds": time} for frame, time in times]
        if sides:
            fields["answer_size"] = list(sides)
        if asks_for_one or self.answer_format.one_object or (task.has_reference and len(objects) == 1):
            # Under this rule two guesses earn what a coin toss between them does.
            fields["reward_rule"] = "viou"
        return self._checked(fields)

    def _checked(self, fields: Json) -> Finished | None:
        """The scorer has the last word on whether a row is valid and solvable."""
        try:
            row = self.scorer.row(fields)
        except InvalidRowError as error:
            self.leave_out(f"rows that a server would refuse ({error})")
            return None
        assert isinstance(row, TrackingRow)
        if not row.why_unsolvable(answer := row.perfect_answer()):
            return Finished(fields, row, answer)
        self.leave_out("rows that are not solvable")
        return None


def on_pixels(place: Sequence[float], sides: Sides) -> list[float]:
    """A point or a box on the grid, moved to whole pixels of a picture with these sides."""
    exact = [value * sides[axis % 2] / GRID for axis, value in enumerate(place)]
    pixels = [round(value) for value in exact] if len(place) == 2 else whole_box(exact, sides)
    return [value * GRID / sides[axis % 2] for axis, value in enumerate(pixels)]


def _in_pixels(item: Json, task: Task, sides: Sides) -> Json:
    """The object with its boxes and its reference on whole pixels, so that whole numbers can earn 1."""
    targets = [{**t, "bbox": on_pixels(t["bbox"], sides)} if "bbox" in t else t for t in item["targets"]]
    reference = {task.reference_key: on_pixels(item[task.reference_key], sides)} if task.has_reference else {}
    return {**item, **reference, "targets": targets}
