"""From one annotated video to its examples."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from trackscore_server.verifiers.tracks.options import Task
from trackscore_tools.datasets.annotations import Reading, Video
from trackscore_tools.datasets.builder import Builder
from trackscore_tools.datasets.extraction import extract_frames
from trackscore_tools.datasets.matching import check_shapes, keep_one_size
from trackscore_tools.datasets.sampler import Json, Sample, Sampling, sample_video, short_times
from trackscore_tools.datasets.writers import Example
from trackscore_tools.files.chats import Picture

NO_CLIP = "videos with no usable clip (too short for the stride, or with nothing to track)"


def tracking_examples(
    video: Video, builder: Builder, tasks: Sequence[Task], sampling: Sampling, reading: Reading
) -> Iterator[Example]:
    """Raises `CorruptFile` if the video's movie or one of its pictures is damaged."""
    if builder.answer_format.one_object:
        video, sampling = _with_single_phrases(video, builder, tasks), replace(sampling, objects=1)
    samples = sample_video(video, tasks, sampling)
    if keep_one_size(video, {index for sample in samples for index in sample.clip}, reading):
        samples = sample_video(video, tasks, sampling)
    if builder.format_name == "molmo":
        samples = [_numbered_as_molmo_does(sample) for sample in samples]
    if not samples:
        builder.leave_out(NO_CLIP)
    if video.movie:
        wanted = {video.frames[index]: video.pictures[index] for sample in samples for index in sample.clip}
        extract_frames(video.movie, wanted, (video.height, video.width))
    else:
        check_shapes(video, sorted({video.pictures[index] for sample in samples for index in sample.clip}))
    sides = builder.answer_sides((video.width, video.height))
    for number, sample in enumerate(samples):
        task = sample.task.name
        finished = builder.finish(
            sample.task,
            sample.objects,
            source_id=f"{video.name}:{task}:{number}",
            metadata=_metadata(video, sample, builder.dataset),
            seconds=short_times(
                [(i - sample.clip.start) / video.annotations_per_second for i in sample.clip]
            ),
            sides=sides,
        )
        if finished:
            pictures = [Picture(str(builder.resizer.copy(video.pictures[i], sides))) for i in sample.clip]
            chat = builder.prompter.tracking(
                finished.row, sample.phrase.text if sample.phrase else None, pictures
            )
            source, split_key = f"{builder.dataset}/{task}", video.footage or video.name
            yield Example(finished.fields, chat, task, source, split_key, finished.answer)


def _with_single_phrases(video: Video, builder: Builder, tasks: Sequence[Task]) -> Video:
    phrases = [phrase for phrase in video.phrases if len(phrase.tracks) <= 1]
    if not all(task.has_reference for task in tasks):
        for _ in range(len(video.phrases) - len(phrases)):
            builder.leave_out(
                f"texts that describe several objects, which {builder.format_name} cannot follow"
            )
    return replace(video, phrases=phrases)


def _numbered_as_molmo_does(sample: Sample) -> Sample:
    """Molmo2 numbers its tracks by first appearance and then from left to right, whatever it is told."""

    def appearance(index: int) -> tuple[float, list[int]]:
        targets = sample.objects[index]["targets"]
        return next(((item["frame"], item["xy"]) for item in targets if item["visible"]), (math.inf, []))

    order = sorted(range(len(sample.objects)), key=appearance)
    objects = [{**sample.objects[index], "id": id_} for id_, index in enumerate(order, 1)]
    return replace(sample, objects=objects, tracks=[sample.tracks[index] for index in order])


def _metadata(video: Video, sample: Sample, dataset: str) -> Json:
    metadata: Json = {
        "dataset": dataset,
        "video_id": video.name,
        "frame_numbers": [video.frames[index] for index in sample.clip],
        "object_ids": [track.name for track in sample.tracks],
        "original_video_size": {"width": video.width, "height": video.height},
    }
    if sample.phrase:
        metadata["query"] = sample.phrase.text
    if any(track.covered for track in sample.tracks):
        metadata["has_covered_boxes"] = True
    # A tracker's results for these sources go by their own ids.
    if video.source_id is not None:
        metadata |= {
            "source_video_id": video.source_id,
            "frame_indices": [video.places[i] for i in sample.clip],
        }
        if sample.phrase:
            metadata["category_id"] = sample.phrase.category
    return metadata
