"""From one annotated video to the rows that evaluate on all of it. Nothing is sampled, rounded or clipped."""

from collections.abc import Iterator, Sequence

from trackscore_server.verifiers.tracks.geometry import BOXES, MASKS
from trackscore_server.verifiers.tracks.options import TASKS, Task
from trackscore_tools.datasets.annotations import ObjectTrack, Phrase, Video
from trackscore_tools.datasets.builder import Builder
from trackscore_tools.datasets.context import FoundVideo
from trackscore_tools.datasets.pictures import match_pictures
from trackscore_tools.datasets.sampler import Clip, as_rle, exact_box, short_times, united
from trackscore_tools.datasets.tracking import clip_metadata
from trackscore_tools.datasets.videos import extract_frames
from trackscore_tools.datasets.writers import Example
from trackscore_tools.files.records import Json

_ANY_OBJECT = "object"


def whole_examples(found: FoundVideo, builder: Builder) -> Iterator[Example]:
    """Raises `CorruptFile` if one of its files is damaged."""
    context, (task,) = builder.context, (TASKS[name] for name in builder.task_names)
    context.depend_on(found.where, *found.where.glob("*/"))
    if not (video := found.load(context)):
        return
    if task.geometry.needs_masks and any(
        seen.mask is None for track in video.tracks for seen in track.detections.values()
    ):
        context.leave_out(f"videos with an object that has no mask, which {task.name} rows need")
        return
    if video.has_size:
        match_pictures(video, context)
    if video.movie and video.movie.is_file():
        extract_frames(video.movie, dict(zip(video.frames, video.pictures, strict=True)), video.size)
    seconds = short_times([index / video.annotations_per_second for index in range(len(video.frames))])

    for number, clip in enumerate(_clips(video, task, builder)):
        labels: Json = {
            "source_id": f"{video.name}:{task.name}:whole" + f":{number}" * bool(number),
            "metadata": clip_metadata(video, clip, builder.dataset) | _metadata(video, clip, builder),
        }
        if video.ignored:
            labels["ignored"] = [
                {
                    "frame": index + task.first_frame,
                    "bbox": exact_box(box, video.size),
                    "distractor": distracts,
                }
                for index, box, distracts in video.ignored
            ]
        yield builder.whole_example(video, task, clip.objects, labels, seconds)


def _metadata(video: Video, clip: Clip, builder: Builder) -> Json:
    metadata: Json = dict(video.labels)
    if video.original not in (None, video.name):
        metadata["original_video"] = video.original
    if clip.phrase and builder.benchmark_rules == "mevis" and video.source_id is None:
        metadata["expression_id"] = clip.phrase.category
    return metadata


def _clips(video: Video, task: Task, builder: Builder) -> Iterator[Clip]:
    every, rules = range(len(video.frames)), builder.benchmark_rules
    if rules == "mevis":
        # One row an expression, whose truth is all that it describes, as one mask.
        for phrase in video.phrases:
            targets = _targets(united(phrase.tracks, video.size), every, task, video, shift=1)
            yield Clip(task, every, phrase.tracks, [{"id": 1, "targets": targets}], phrase)
    elif task.free_ids:
        for phrase in video.phrases or [Phrase(_ANY_OBJECT, video.tracks)]:
            # Silence says "not there", so a crowded sequence needs no target for each absence.
            tracks = [track for track in phrase.tracks if track.detections]
            objects = [
                {"id": id_, "targets": _targets(track, sorted(track.detections), task, video, shift=1)}
                for id_, track in enumerate(tracks, 1)
            ]
            yield Clip(task, every, tracks, objects, phrase)
    elif clip := _followed(video, task, builder):
        yield clip


def _followed(video: Video, task: Task, builder: Builder) -> Clip | None:
    """Each object is marked where it first appears, and has a target on every later frame."""
    every, tracks, objects = range(len(video.frames)), [], list[Json]()
    # DAVIS counts each index up to the highest on the first frame from the start, whether it is there or not.
    is_davis = builder.benchmark_rules == "davis"
    at_start = [place for place, track in enumerate(video.tracks) if 0 in track.detections]
    for place, track in enumerate(video.tracks):
        first = (
            0
            if is_davis and place <= max(at_start, default=-1)
            else min(track.detections, default=len(every))
        )
        if not (targets := _targets(track, every[first + 1 :], task, video, shift=0)):
            builder.context.leave_out("objects that no frame but the last shows")
            continue
        tracks.append(track)
        objects.append({"id": len(tracks), "reference_frame": first, "targets": targets})
        if seen := track.detections.get(first):
            mark = (
                as_rle(seen.mask) if task.geometry is MASKS and seen.mask else exact_box(seen.box, video.size)
            )
            objects[-1][task.reference_key] = mark
    return Clip(task, every, tracks, objects) if objects else None


def _targets(
    track: ObjectTrack, indices: Sequence[int], task: Task, video: Video, *, shift: int
) -> list[Json]:
    """A frame's number is its place plus `shift`. A frame of which the source says nothing is no target."""
    targets: list[Json] = []
    for index in indices:
        if (seen := track.detections.get(index)) is None:
            targets += [{"frame": index + shift, "visible": False}] * (index not in track.unknown)
        elif task.geometry is BOXES or seen.mask is None:
            targets.append({"frame": index + shift, "bbox": exact_box(seen.box, video.size)})
        else:
            targets.append({"frame": index + shift, "mask": as_rle(seen.mask)})
    return targets
