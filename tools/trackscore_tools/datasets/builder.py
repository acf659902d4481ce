"""Makes a finished example from a row's truth: in the model's style, with its prompt, and solvable."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from trackscore import InvalidRowError
from trackscore._rows.video import CHOICES
from trackscore_server.arrays import GRID
from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_server.verifiers.rows import Sides
from trackscore_server.verifiers.tracks.formats import format_named
from trackscore_server.verifiers.tracks.formats.base import AnswerFormat, Request
from trackscore_server.verifiers.tracks.geometry import PROMPTS
from trackscore_server.verifiers.tracks.options import Task
from trackscore_server.verifiers.tracks.row import TrackingRow
from trackscore_tools.datasets.annotations import QueriedVideo, Video
from trackscore_tools.datasets.context import ReadContext, errors_in
from trackscore_tools.datasets.pictures import Resizer
from trackscore_tools.datasets.sampler import Sampling, whole_box
from trackscore_tools.datasets.splits import Split
from trackscore_tools.datasets.writers import Example
from trackscore_tools.files.chats import Message, Picture, VideoFile
from trackscore_tools.files.records import Json
from trackscore_tools.rows import unlimited_scorer

DEFAULT_FORMAT = "tracks"
IN_PIXELS = {"qwen2.5-vl": "qwen"}
"""The models that answer in pixels of the picture as their processor resized it, each with its format."""
FORMAT_NAMES = (*CHOICES["answer_format"], *IN_PIXELS)
# Only these names, so that a user's example of JSON needs no escaping.
_PLACEHOLDER = re.compile(r"\{(instruction|query|references)\}")
_scorer = cache(InProcessScorer)


class UnfitTemplate(Exception):
    """The user's prompt would leave the policy guessing what is asked."""


@dataclass(frozen=True)
class Builder:
    """The options of one build, and the steps that all its examples go through."""

    dataset: str
    task_names: Sequence[str]
    format_name: str
    template: str | None
    """The user's text for what follows the pictures. Without it, the answer format words the request."""
    video_files: bool
    """Whether rows name their video in place of frames."""
    sampling: Sampling
    resizer: Resizer
    split: Split
    context: ReadContext
    benchmark_rules: str | None = None
    """For whole sequences, which are all of one task."""

    @property
    def answer_format(self) -> AnswerFormat:
        return format_named(self.format_name)

    def cannot_express(self, task: Task) -> str | None:
        """Why the answer format cannot be asked for in such rows."""
        if self.answer_format.giving(task.geometry):
            return None
        return (
            f"--answer-format {self.format_name} has no {task.geometry.noun}, which {task.name} rows ask for"
        )

    def tracking_example(
        self,
        video: Video | QueriedVideo,
        task: Task,
        objects: list[Json],
        *,
        source_id: str,
        metadata: Json,
        shown: Sequence[Path] | VideoFile,
        seconds: Sequence[float],
        asks_for_one: bool = False,
    ) -> Example | None:
        """`seconds` has the time of each picture in `shown`. None: the row was left out, and counted."""
        labels, times = (
            {"source_id": source_id, "metadata": metadata},
            dict(enumerate(seconds, task.first_frame)),
        )
        try:
            fields, row = self.tracking_row(video, task, objects, labels, times, asks_for_one=asks_for_one)
        except InvalidRowError as error:
            self.context.leave_out(f"rows that a server would refuse ({error})")
            return None
        if row.why_unsolvable(answer := row.perfect_answer()):
            self.context.leave_out("rows that are not solvable")
            return None
        chat = self.tracking_prompt(row, fields, shown)
        return self.example(video, task.name, fields, chat, row.answer_to_imitate(answer))

    def whole_example(
        self,
        video: Video,
        task: Task,
        objects: list[Json],
        labels: Json,
        seconds: Sequence[float],
        *,
        asks_for_one: bool = False,
    ) -> Example:
        """It stays even if nothing could earn 1, since its benchmark counts it. Raises `CorruptFile`."""
        labels, times = (
            {**labels, "benchmark_rules": self.benchmark_rules},
            dict(enumerate(seconds, task.first_frame)),
        )
        if not video.has_size:
            del labels["metadata"]["original_video_size"]
        with errors_in(labels["source_id"]):
            fields, row = self.tracking_row(video, task, objects, labels, times, asks_for_one=asks_for_one)
        # A model answers on the grid, where a truth in pixels of an unknown size is not.
        chat = self.tracking_prompt(row, fields, video.pictures) if video.has_size else []
        return self.example(video, task.name, fields, chat, "")

    def tracking_row(
        self,
        video: Video | QueriedVideo,
        task: Task,
        objects: list[Json],
        labels: Json,
        times: Mapping[int, float],
        *,
        asks_for_one: bool = False,
    ) -> tuple[Json, TrackingRow]:
        """The row's fields, and what its verifier makes of them. Raises `InvalidRowError`.

        `labels` are fields that scoring ignores. `asks_for_one` is for a query that fits just one object.
        """
        sides = self.resizer.sides_for(video.size[::-1]) if video.size and self.resizer.for_qwen else None
        # NeMo Gym has an agent for each of its own three tasks, and routes by that name alone.
        fields: Json = {
            "agent_ref": agent_ref(f"sav_{task.name if task.has_reference else 'ref'}_tracks_agent"),
            "verifier": "sav_tracks",
            "task": task.name,
            "coordinate_space": "grid1000",
            **labels,
            "objects": [_in_pixels(item, task, sides) for item in objects]
            if sides and not self.benchmark_rules
            else objects,
        }
        if self.format_name != DEFAULT_FORMAT:
            # These formats leave a hidden object out. Under the `gym` rule, which a server may have as its
            # default, an empty answer would therefore be paid for every hidden frame.
            fields |= {"answer_format": self.format_name, "reward_rule": "idf1"}
        if self.answer_format.has_times:
            fields |= frame_times(times)
        if sides:
            fields["answer_size"] = list(sides)
        if asks_for_one or self.answer_format.one_object or (task.has_reference and len(objects) == 1):
            # Exactly one object is asked for. Under this rule, naming two earns no more than picking one.
            fields["reward_rule"] = "viou"
        if task.geometry is PROMPTS:
            fields.pop("reward_rule", None)
        # A whole sequence may need a server with higher limits, and must not go missing for that.
        row = (unlimited_scorer() if self.benchmark_rules else _scorer()).row(fields)
        assert isinstance(row, TrackingRow)
        return fields, row

    def example(
        self, video: Video | QueriedVideo, kind: str, row: Json, chat: list[Message], answer: str
    ) -> Example:
        return Example(row, chat, kind, f"{self.dataset}/{kind}", video.original or video.name, answer)

    def prompt(
        self, captions: Sequence[str], pictures: Sequence[Picture], instruction: str, **facts: str
    ) -> list[Message]:
        """Each picture after its caption, and then the instruction, or the user's template filled in."""
        if self.template is not None:
            known = {"instruction": instruction.strip(), **facts}
            if known.keys().isdisjoint(_PLACEHOLDER.findall(self.template)):
                raise UnfitTemplate(f"these rows need {' or '.join(f'{{{name}}}' for name in known)} in it")
            instruction = "\n" + _PLACEHOLDER.sub(lambda found: known.get(found[1], ""), self.template)
        parts: list[str | Picture] = []
        for caption, picture in zip(captions, pictures, strict=True):
            parts += (caption, picture) if caption else (picture,)
        return [Message("user", [*parts, instruction])]

    def tracking_prompt(
        self, row: TrackingRow, fields: Json, shown: Sequence[Path] | VideoFile
    ) -> list[Message]:
        """For what `tracking_row` gave. Raises `CorruptFile` for a damaged picture."""
        query, sides = fields["metadata"].get("query"), tuple(fields.get("answer_size", ())) or None
        if isinstance(shown, VideoFile):
            # Any two frames get the format's wording for a video, and their captions are not used.
            _, instruction = row.answer_format.prompt(Request(range(2), {}, query), row.layout)
            counting = "\nCount each whole second of the video as a frame: frame 9 is at 9 seconds."
            return self.prompt([""], [shown], counting + instruction, query=query or "")
        pictures = [Picture(str(self.resizer.copy(path, sides))) for path in shown]
        frames, marks = range(row.first_frame, row.first_frame + len(pictures)), row.references
        if self.benchmark_rules:
            # The row keeps every digit, and a model is given whole numbers.
            marks = {
                id_: row.layout.on_grid([round(v) for v in row.layout.written(at)])
                for id_, at in marks.items()
            }
        captions, instruction = row.answer_format.prompt(Request(frames, marks, query), row.layout)
        if not marks:
            return self.prompt(captions, pictures, instruction, query=query or "")
        references = (f"{id_}: {json.dumps(row.layout.written(at))}" for id_, at in marks.items())
        return self.prompt(captions, pictures, instruction, references="\n".join(references))


def agent_ref(name: str) -> Json:
    """The field by which NeMo Gym routes a row."""
    return {"type": "responses_api_agents", "name": name}


def frame_times(times: Mapping[int, float]) -> Json:
    """The field that gives each frame's time in seconds. A lone picture has none."""
    listed = [{"frame": frame, "seconds": time} for frame, time in times.items()]
    return {"frame_times": listed} if len(listed) > 1 else {}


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
