"""From the queries about one video to their examples: temporal rows, or tubes."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trackscore_server.verifiers.rows import Sides
from trackscore_server.verifiers.temporal.answers import write_spans
from trackscore_server.verifiers.tracks.arrays import GRID
from trackscore_server.verifiers.tracks.options import TASKS
from trackscore_tools.datasets.annotations import CorruptFile, QueriedVideo, Query, is_far_past
from trackscore_tools.datasets.builder import Builder
from trackscore_tools.datasets.footage import Footage
from trackscore_tools.datasets.sampler import Json, Sampling, short_times, whole_box
from trackscore_tools.datasets.writers import Example
from trackscore_tools.files.chats import Picture, VideoFile

TUBE_TASK = TASKS["ref_box"]


@dataclass(frozen=True)
class Grounding:
    builder: Builder
    footage: Footage
    sampling: Sampling
    video_files: bool
    """Whether rows name their video in place of frames."""

    def examples(self, video: QueriedVideo) -> Iterator[Example]:
        """Raises `CorruptFile` if the video's file is damaged, or does not fit the annotations."""
        self.footage.inspect(video)
        last = max((end for query in video.queries for _, end in query.spans), default=0)
        if video.duration and is_far_past(last, video.duration):
            raise CorruptFile(
                f"{video.where}, video {video.name}",
                f"a span ends at {last:g} in a video of {video.duration:g} s, so its times are not seconds",
            )
        for query in video.queries[: self.sampling.rows_per_video]:
            if example := self._tube(video, query) if query.boxes else self._temporal(video, query):
                yield example

    def _temporal(self, video: QueriedVideo, query: Query) -> Example | None:
        spans = query.spans
        # No right answer goes past the end. A benchmark's scorer still counts that part, so its rows keep it.
        if video.duration and spans and not video.is_held_out:
            spans = [(start, min(end, video.duration)) for start, end in spans if start < video.duration]
            if not spans:
                self.builder.leave_out("queries whose spans start after the end of their video")
                return None
        # Frames cannot be spread over an unknown length. Going by the last span would give that span away.
        seconds = (
            _spread(video.duration, self.sampling.frames) if video.duration and not self.video_files else []
        )
        pictures = self._frames(seconds) or [VideoFile(str(self.footage.file))]
        row = {
            "agent_ref": {"type": "responses_api_agents", "name": "temporal_agent"},
            "verifier": "temporal",
            "source_id": f"{video.name}:{query.id}",
            "metadata": self._metadata(video, query, seconds),
            "spans": [list(span) for span in spans],
            **({"duration": video.duration} if video.duration else {}),
        }
        chat = self.builder.prompter.temporal(query.text, video.duration, pictures, seconds)
        source, split_key = f"{self.builder.dataset}/temporal", video.footage or video.name
        return Example(row, chat, "temporal", source, split_key, write_spans(spans))

    def _tube(self, video: QueriedVideo, query: Query) -> Example | None:
        builder = self.builder
        sides = builder.answer_sides(video.size[::-1]) if video.size else None
        if builder.resizer.for_qwen and not sides:
            builder.leave_out("queries whose video is missing, so that its size in pixels is unknown")
            return None
        seconds = [] if self.video_files else self._window(video, query)
        # With the video itself, frame k is second k.
        frames = dict(enumerate(seconds, 1)) or {second: second for second in sorted(query.boxes)}
        targets = [
            {
                "frame": frame,
                "visible": True,
                "bbox": whole_box([edge * GRID for edge in query.boxes[second]]),
            }
            if second in query.boxes
            else {"frame": frame, "visible": False}
            for frame, second in frames.items()
        ]
        finished = builder.finish(
            TUBE_TASK,
            [{"id": 1, "targets": targets}],
            source_id=f"{video.name}:{query.id}",
            metadata=self._metadata(video, query, seconds),
            seconds=seconds,
            sides=sides,
            asks_for_one=True,
        )
        if not finished:
            return None
        if seconds:
            chat = builder.prompter.tracking(finished.row, query.text, self._frames(seconds, sides))
        else:
            file = VideoFile(str(self.footage.file))
            chat = builder.prompter.tube_in_video(finished.row, query.text, file)
        source, split_key = f"{builder.dataset}/{TUBE_TASK.name}", video.footage or video.name
        return Example(finished.fields, chat, TUBE_TASK.name, source, split_key, finished.answer)

    def _window(self, video: QueriedVideo, query: Query) -> list[int]:
        """Whole seconds, about half of them on the tube, which lies at a random place among them."""
        first, last, most = min(query.boxes), max(query.boxes), self.sampling.frames
        stride = self.sampling.stride or math.ceil(2 * (last - first + 1) / most)
        spare = max(most - (last - first) // stride - 1, 0)
        rng = random.Random(f"{self.sampling.seed}/{video.name}/{query.id}".encode(errors="replace"))
        start = first - rng.randint(0, min(spare, first // stride)) * stride
        end = max(math.ceil(video.duration or 0), last + 1)
        return list(range(start, end, stride)[:most])

    def _frames(self, seconds: Sequence[float], sides: Sides | None = None) -> list[Picture]:
        return [
            Picture(str(self.builder.resizer.copy(path, sides))) for path in self.footage.frames_at(seconds)
        ]

    def _metadata(self, video: QueriedVideo, query: Query, seconds: Sequence[float]) -> Json:
        metadata: Json = {"dataset": self.builder.dataset, "video_id": video.name, "query": query.text}
        if seconds:
            metadata["frame_seconds"] = list(seconds)
        if video.size:
            metadata["original_video_size"] = {"width": video.size[1], "height": video.size[0]}
        return metadata


def _spread(duration: float, frames: int) -> list[float]:
    """The middles of equal parts of the video."""
    return short_times([(index + 0.5) * duration / frames for index in range(frames)])
