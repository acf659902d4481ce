"""From one annotated video to its examples."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from trackscore_server.verifiers.tracks.options import TASKS
from trackscore_tools.datasets.annotations import Video
from trackscore_tools.datasets.builder import Builder
from trackscore_tools.datasets.context import FoundVideo
from trackscore_tools.datasets.pictures import check_shapes, keep_one_size, match_pictures
from trackscore_tools.datasets.sampler import Clip, sample_clips, short_times
from trackscore_tools.datasets.videos import extract_frames
from trackscore_tools.datasets.writers import Example
from trackscore_tools.files.records import Json

NO_CLIP = "videos with no usable clip (too short for the stride, or with nothing to track)"


def tracking_examples(found: FoundVideo, is_held_out: bool | None, builder: Builder) -> Iterator[Example]:
    """`is_held_out` is by the dataset's own split. Raises `CorruptFile` if one of its files is damaged."""
    context, sampling, tasks = builder.context, builder.sampling, [TASKS[name] for name in builder.task_names]
    context.depend_on(found.where, *found.where.glob("*/"))
    if not (video := found.load(context)):
        return
    if not builder.split.holds_out(video.original or video.name, is_held_out):
        # A policy cannot learn to box what it cannot see. Benchmarks count such boxes all the same.
        for track in video.tracks:
            track.detections = {i: seen for i, seen in track.detections.items() if i not in track.covered}
            track.covered = set()
    match_pictures(video, context)
    if builder.answer_format.one_object:
        sampling = replace(sampling, objects=1)
        singular = [phrase for phrase in video.phrases if len(phrase.tracks) <= 1]
        if not all(task.has_reference for task in tasks):
            what = f"texts that describe several objects, which {builder.format_name} cannot follow"
            context.leave_out(what, len(video.phrases) - len(singular))
        video.phrases = singular

    elif TASKS["seg"] in tasks:
        several = sum(len(phrase.tracks) > 1 for phrase in video.phrases)
        context.leave_out("texts that describe several objects, as seg rows", several)

    clips = sample_clips(video, tasks, sampling)
    if keep_one_size(video, _used_frames(clips), context):
        clips = sample_clips(video, tasks, sampling)
    if not clips:
        context.leave_out(NO_CLIP)
    if video.movie and video.movie.is_file():
        extract_frames(
            video.movie, {video.frames[i]: video.pictures[i] for i in _used_frames(clips)}, video.size
        )
    else:
        check_shapes(video, [video.pictures[i] for i in _used_frames(clips)])

    for number, clip in enumerate(in_models_order(clip, builder) for clip in clips):
        if example := builder.tracking_example(
            video,
            clip.task,
            clip.objects,
            source_id=f"{video.name}:{clip.task.name}:{number}",
            metadata=clip_metadata(video, clip, builder.dataset),
            shown=[video.pictures[i] for i in clip.indices],
            seconds=short_times([(i - clip.indices[0]) / video.annotations_per_second for i in clip.indices]),
        ):
            yield example


def _used_frames(clips: Sequence[Clip]) -> list[int]:
    return sorted({index for clip in clips for index in clip.indices})


def in_models_order(clip: Clip, builder: Builder) -> Clip:
    """Molmo2 numbers its tracks by first appearance and then from left to right, whatever it is told."""
    if builder.format_name != "molmo":
        return clip

    def appearance(index: int) -> tuple[float, list[int]]:
        targets = clip.objects[index]["targets"]
        return next(((item["frame"], item["xy"]) for item in targets if item["visible"]), (math.inf, []))

    order = sorted(range(len(clip.objects)), key=appearance)
    objects = [{**clip.objects[index], "id": id_} for id_, index in enumerate(order, 1)]
    return replace(clip, objects=objects, tracks=[clip.tracks[index] for index in order])


def clip_metadata(video: Video, clip: Clip, dataset: str) -> Json:
    metadata: Json = {
        "dataset": dataset,
        "video_id": video.name,
        "frame_numbers": [video.frames[index] for index in clip.indices],
        "object_ids": [track.name for track in clip.tracks],
        "original_video_size": {"width": video.size[1], "height": video.size[0]},
    }
    if clip.phrase:
        metadata["query"] = clip.phrase.text
    if any(track.covered for track in clip.tracks):
        metadata["has_covered_boxes"] = True
    if video.source_indices:
        metadata["frame_indices"] = [video.source_indices[i] for i in clip.indices]
    # A tracker's results for these sources go by their own ids.
    if video.source_id is not None:
        metadata["source_video_id"] = video.source_id
        if clip.phrase:
            metadata["category_id"] = clip.phrase.category
    return metadata
