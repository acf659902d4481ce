"""From single pictures to their examples, each of which asks for what one text describes."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import msgspec

from trackscore._rows import values
from trackscore_server.verifiers.tracks.geometry import MASKS, PROMPTS
from trackscore_server.verifiers.tracks.options import TASKS, Task
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets import shapes
from trackscore_tools.datasets.annotations import (
    Detection,
    Instance,
    ObjectTrack,
    Phrase,
    Size,
    Sought,
    Still,
    Video,
)
from trackscore_tools.datasets.builder import Builder
from trackscore_tools.datasets.context import errors_in
from trackscore_tools.datasets.pictures import check_shapes
from trackscore_tools.datasets.sampler import described_clips, exact_box, united
from trackscore_tools.datasets.tracking import clip_metadata, in_models_order
from trackscore_tools.datasets.writers import Example


def still_examples(stills: Sequence[Still], builder: Builder) -> Iterator[Example]:
    """What is corrupt costs only the texts that it is about."""
    for still in stills:
        with builder.context.skipping(still.where):
            # A picture is a video of one frame.
            video = Video(still.name, still.size, [0], [Path(still.path)], 1, [])
            builder.context.depend_on(*video.pictures)
            check_shapes(video, video.pictures)
            wanted = list(product(still.sought, map(TASKS.__getitem__, builder.task_names)))
            if limit := builder.sampling.rows_per_video:
                wanted = builder.sampling.rng(still.name, "order").sample(wanted, min(limit, len(wanted)))
            for sought, task in wanted:
                with builder.context.skipping(still.where):
                    if example := _example(video, still, sought, task, builder):
                        yield example


def _example(video: Video, still: Still, sought: Sought, task: Task, builder: Builder) -> Example | None:
    leave_out = builder.context.leave_out
    if any(instance.iscrowd not in (None, 0, "0") for instance in sought.instances):
        leave_out("texts that cover a crowd, and so have no right answer")
        return None
    if len(sought.instances) > 1 and (builder.answer_format.one_object or task.geometry is PROMPTS):
        cannot = "as seg rows" if task.geometry is PROMPTS else f"which {builder.format_name} cannot follow"
        leave_out(f"texts that describe several objects, {cannot}")
        return None
    tracks = []
    for instance in sought.instances:
        with errors_in(f"{still.where}, annotation {instance.id}"):
            if not (seen := _detection(instance, still.size, task, whole=builder.context.whole)):
                leave_out(
                    f"texts about an object whose {'mask' if task.geometry.needs_masks else 'box'} is empty"
                )
                return None
            tracks.append(ObjectTrack(read.as_name(instance.id or 0, "its id"), {0: seen}))
    tracks = [united(tracks, video.size)] if task.geometry is MASKS and tracks else tracks
    if not (clip := next(described_clips(video, task, Phrase(sought.text, tracks), [range(1)]), None)):
        leave_out("texts about an object too small to hold a point of the grid")
        return None
    clip = in_models_order(clip, builder)
    source_id = f"{still.name}:{task.name}:{sought.id}"
    metadata = clip_metadata(video, clip, builder.dataset) | (sought.labels or {})
    if builder.benchmark_rules:
        objects = [
            {"id": 1, "targets": [{"frame": 1, "bbox": exact_box(tracks[0].detections[0].box, video.size)}]}
        ]
        labels = {"source_id": source_id, "metadata": metadata}
        return builder.whole_example(video, task, objects, labels, [0], asks_for_one=True)
    return builder.tracking_example(
        video,
        task,
        clip.objects,
        source_id=source_id,
        metadata=metadata,
        shown=video.pictures,
        seconds=[0],
        asks_for_one=sought.is_one,
    )


def _detection(instance: Instance, size: Size, task: Task, *, whole: bool) -> Detection | None:
    if instance.bbox and not task.geometry.needs_masks:
        box = values.as_list(instance.bbox, "bbox", length=4)
        left, top, width, height = numbers = [read.as_finite(number, "bbox") for number in box]
        seen = shapes.sided_box(numbers, size)
        return Detection((left, top, left + width, top + height)) if whole else seen
    return shapes.one_mask(msgspec.json.decode(instance.segmentation), size)
