"""From the queries about one video to their examples: temporal rows, questions with evidence, or tubes."""

import json
import math
from collections.abc import Iterator, Sequence

from trackscore_server.answers.times import write_seconds
from trackscore_server.arrays import GRID
from trackscore_server.verifiers.temporal.answers import ask_when, write_spans
from trackscore_server.verifiers.tracks.options import TASKS
from trackscore_tools.datasets.annotations import QueriedVideo, Query, is_far_past
from trackscore_tools.datasets.builder import Builder, agent_ref
from trackscore_tools.datasets.context import CorruptFile
from trackscore_tools.datasets.questions import choice_row, option_lines
from trackscore_tools.datasets.sampler import Sampling, box_target, short_times, whole_box
from trackscore_tools.datasets.videos import frames_at, with_measurements
from trackscore_tools.datasets.writers import Example
from trackscore_tools.files.chats import Picture, VideoFile
from trackscore_tools.files.records import Json

TUBE_TASK = TASKS["ref_box"]
_ASK_WHICH_AND_WHEN = (
    "Choose the right option, and say when the video shows it, with each start and end in seconds. "
    "You may reason first. End your reply like this: <answer>LETTER</answer><glue>[[START, END]]</glue>"
)


def query_examples(video: QueriedVideo, builder: Builder) -> Iterator[Example]:
    """Raises `CorruptFile` if the video's file is damaged, or does not fit the annotations."""
    builder.context.depend_on(video.movie)
    video = with_measurements(video)
    last = max((end for query in video.queries for _, end in query.spans), default=0)
    if video.duration and is_far_past(last, video.duration):
        raise CorruptFile(
            f"{video.where}, video {video.name}",
            f"a span ends at {last:g} in a video of {video.duration:g} s, so its times are not seconds",
        )
    for query in video.queries[: builder.sampling.rows_per_video]:
        if example := (_tube_example if query.boxes else _temporal_example)(video, query, builder):
            yield example


def _temporal_example(video: QueriedVideo, query: Query, builder: Builder) -> Example | None:
    spans, duration = query.spans, video.duration
    # No right answer goes past the end. A benchmark's scorer still counts that part, so its rows keep it.
    if duration and spans and not (video.is_held_out or builder.context.whole):
        spans = [(start, min(end, duration)) for start, end in spans if start < duration]
        if not spans:
            builder.context.leave_out("queries whose spans start after the end of their video")
            return None
    # Frames cannot be spread over an unknown length. Going by the last span would give that span away.
    if duration and not builder.video_files:
        count = builder.sampling.frames
        seconds = short_times([(index + 0.5) * duration / count for index in range(count)])
        captions = [f"<{write_seconds(time)} seconds>" for time in seconds]
        pictures = [
            Picture(str(builder.resizer.copy(path))) for path in frames_at(video, seconds, builder.context)
        ]
    else:
        seconds, captions, pictures = [], [""], [VideoFile(str(video.movie))]
    labels = {
        "source_id": f"{video.name}:{query.id}",
        "metadata": _metadata(video, query, seconds, builder.dataset),
    }
    when: Json = {"spans": [list(span) for span in spans], **({"duration": duration} if duration else {})}
    if query.options:
        kind, truth = "parts", {"parts": {"answer": choice_row(query.options, query.right_option)}}
        truth["parts"]["evidence"] = {**when, "needs": "answer"}
        # Letters stand where the answer goes, so a copy of the form earns nothing.
        asked = f"{query.text}{option_lines(query.options)}\n{_ASK_WHICH_AND_WHEN}"
        answer = f"<answer>{query.right_option}</answer><glue>{json.dumps(when['spans'])}</glue>"
    else:
        kind, truth, asked, answer = "temporal", when, ask_when(query.text), write_spans(spans)
    row = {"agent_ref": agent_ref(f"{kind}_agent"), "verifier": kind, **labels, **truth}
    length = f"The video is {write_seconds(duration)} seconds long. " if duration else ""
    chat = builder.prompt(
        captions, pictures, f"\n{length}{asked}", query=query.text + option_lines(query.options)
    )
    return builder.example(video, kind, row, chat, answer)


def _tube_example(video: QueriedVideo, query: Query, builder: Builder) -> Example | None:
    if builder.resizer.for_qwen and not video.size:
        builder.context.leave_out("queries whose video is missing, so that its size in pixels is unknown")
        return None
    seconds = [] if builder.video_files else _seconds_around(video, query, builder.sampling)
    # With the video itself, frame k is second k.
    frames = dict(enumerate(seconds, 1)) or {second: second for second in sorted(query.boxes)}
    boxes = {second: whole_box([edge * GRID for edge in box]) for second, box in query.boxes.items()}
    return builder.tracking_example(
        video,
        TUBE_TASK,
        [{"id": 1, "targets": [box_target(frame, boxes.get(second)) for frame, second in frames.items()]}],
        source_id=f"{video.name}:{query.id}",
        metadata=_metadata(video, query, seconds, builder.dataset),
        shown=frames_at(video, seconds, builder.context) if seconds else VideoFile(str(video.movie)),
        seconds=seconds,
        asks_for_one=True,
    )


def _seconds_around(video: QueriedVideo, query: Query, sampling: Sampling) -> list[int]:
    """Whole seconds, about half of them on the tube, which lies at a random place among them."""
    first, last = min(query.boxes), max(query.boxes)
    stride = sampling.stride or math.ceil(2 * (last - first + 1) / sampling.frames)
    spare = max(sampling.frames - (last - first) // stride - 1, 0)
    start = first - sampling.rng(video.name, query.id).randint(0, min(spare, first // stride)) * stride
    end = max(math.ceil(video.duration or 0), last + 1)
    return list(range(start, end, stride)[: sampling.frames])


def _metadata(video: QueriedVideo, query: Query, seconds: Sequence[float], dataset: str) -> Json:
    metadata: Json = {"dataset": dataset, "video_id": video.name, "query": query.text}
    if seconds:
        metadata["frame_seconds"] = list(seconds)
    if video.size:
        metadata["original_video_size"] = {"width": video.size[1], "height": video.size[0]}
    return metadata
