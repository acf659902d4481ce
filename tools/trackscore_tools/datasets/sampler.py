"""Chooses clips and objects from a video, and gives each object its truth on the grid."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

from pycocotools import mask as coco

from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.arrays import GRID
from trackscore_server.verifiers.tracks.options import Task
from trackscore_server.verifiers.tracks.shapes import Shapes
from trackscore_tools.datasets.annotations import Phrase, Sighting, Track, Video

Json = dict[str, Any]
# Draws in a row that may give nothing new before a task is taken to be used up.
_PATIENCE = 30
_DEFAULT_GAP_SECONDS = 0.5
USUAL_ROWS_PER_VIDEO = 8


@dataclass(frozen=True)
class Sampling:
    seed: int = 0
    frames: int = 8
    """The most pictures in a row, the reference frame included."""
    stride: int | None = None
    """Annotated frames from one picture to the next. None: half a second, or less in a short video."""
    objects: int = 3
    """The most objects in a `pt` or `box` row."""
    rows_per_video: int | None = None
    """None: `USUAL_ROWS_PER_VIDEO` clips, or every query of a dataset that lists queries."""


@dataclass(frozen=True)
class Sample:
    task: Task
    clip: range
    """Places in `Video.frames`."""
    tracks: Sequence[Track]
    objects: list[Json]
    """The row's `objects`, one for each track."""
    phrase: Phrase | None = None


def sample_video(video: Video, tasks: Sequence[Task], sampling: Sampling) -> list[Sample]:
    """Distinct samples, the tasks taking turns. They depend on this video and the options alone."""

    def rng(purpose: str) -> random.Random:
        return random.Random(f"{sampling.seed}/{video.name}/{purpose}".encode(errors="replace"))

    # The order is drawn too, or one row a video would mean one task.
    streams = [
        _samples(video, task, sampling, rng(task.name)) for task in rng("order").sample(tasks, len(tasks))
    ]
    return list(islice(_in_turns(streams), sampling.rows_per_video or USUAL_ROWS_PER_VIDEO))


def _in_turns(streams: list[Iterator[Sample]]) -> Iterator[Sample]:
    while streams:
        for stream in list(streams):
            if sample := next(stream, None):
                yield sample
            else:
                streams.remove(stream)


def _samples(video: Video, task: Task, sampling: Sampling, rng: random.Random) -> Iterator[Sample]:
    clips = _clips(video, sampling)
    if not clips or len(clips[0]) < (2 if task.has_reference else 1):
        return
    rng.shuffle(clips)
    if not task.has_reference:
        phrases = rng.sample(video.phrases, len(video.phrases))
        yield from _in_turns(
            [_describe(video, task, phrase, rng.sample(clips, len(clips))) for phrase in phrases]
        )
        return
    # If every object appears too late for a whole clip, the ends of the last one have to do.
    latest = max(clips, key=lambda clip: clip.start)
    ends = [latest[start:] for start in range(1, len(latest) - 1)]
    whole = _draw(video, task, clips, sampling, rng)
    if first := next(whole, None):
        yield first
    yield from whole if first else _draw(video, task, ends, sampling, rng)


def _draw(
    video: Video, task: Task, clips: list[range], sampling: Sampling, rng: random.Random
) -> Iterator[Sample]:
    seen, failures = set(), 0
    for clip in cycle(clips):
        sample = _follow(video, task, clip, rng.randint(1, sampling.objects), rng)
        key = sample and (clip, frozenset(map(id, sample.tracks)))
        if sample and key not in seen:
            seen.add(key)
            failures = 0
            yield sample
        elif (failures := failures + 1) > len(clips) + _PATIENCE:
            return


def _clips(video: Video, sampling: Sampling) -> list[range]:
    """Every clip of the length and stride asked for, or of the nearest that the video has room for."""
    last = len(video.frames) - 1
    if last < 0:
        return []
    usual = round(video.annotations_per_second * _DEFAULT_GAP_SECONDS)
    # A clip that filled the video could only start at its first frame, and would miss the later objects.
    stride = sampling.stride or max(min(usual, last // (2 * max(sampling.frames - 1, 1))), 1)
    span = min(sampling.frames - 1, last // stride) * stride
    return [range(start, start + span + 1, stride) for start in range(last - span + 1)]


def _follow(video: Video, task: Task, clip: range, count: int, rng: random.Random) -> Sample | None:
    """Objects that the first frame shows, of which at least one is seen again."""
    candidates = [
        track
        for track in video.tracks
        if clip[0] in track.sightings and clip[0] not in track.covered and track.unknown.isdisjoint(clip)
    ]
    tracks: list[Track] = []
    objects: list[Json] = []
    for track in rng.sample(candidates, len(candidates)):
        reference: list[int] | None
        if task.geometry.needs_masks:
            reference = _reference_point(track, candidates, clip[0])
        else:
            reference = grid_box(track.sightings[clip[0]], (video.height, video.width))
        targets, key = _targets(task, track, clip[1:], video) if reference else [], task.reference_key
        if targets and all(other[key] != reference for other in objects):
            tracks.append(track)
            objects.append({"id": len(tracks), key: reference, "reference_frame": 0, "targets": targets})
            if len(tracks) == count:
                break
    seen_again = any(target["visible"] for item in objects for target in item["targets"])
    return Sample(task, clip, tracks, objects) if seen_again else None


def _describe(video: Video, task: Task, phrase: Phrase, clips: list[range]) -> Iterator[Sample]:
    described = phrase.tracks
    for clip in clips:
        if any(not track.unknown.isdisjoint(clip) for track in described):
            continue
        # An object that no frame shows cannot be found, and the `gym` rule would still count it.
        tracks = [track for track in described if any(index in track.sightings for index in clip)]
        objects = [
            {"id": id_, "targets": _targets(task, track, clip, video)} for id_, track in enumerate(tracks, 1)
        ]
        if (tracks or not described) and all(item["targets"] for item in objects):
            yield Sample(task, clip, tracks, objects, phrase)


def _reference_point(track: Track, shown: Sequence[Track], index: int) -> list[int] | None:
    """Where masks overlap, a point that is on this object alone, if it has one."""
    own = track.sightings[index]
    if own.mask is None:
        return None
    others = (other.sightings[index] for other in shown if other is not track)
    masks = [other.mask for other in others if other.mask is not None and _boxes_meet(own, other)]
    shapes = Shapes([own.mask, *masks], Limits())
    point = shapes.inner_point(0, avoiding=range(1, len(masks) + 1)) or shapes.inner_point(0)
    return list(point) if point else None


def _boxes_meet(one: Sighting, other: Sighting) -> bool:
    return all(one.box[axis] < other.box[axis + 2] and other.box[axis] < one.box[axis + 2] for axis in (0, 1))


def _targets(task: Task, track: Track, indices: range, video: Video) -> list[Json]:
    return _mask_targets(track, indices) if task.geometry.needs_masks else _box_targets(track, indices, video)


def _mask_targets(track: Track, indices: range) -> list[Json]:
    """Empty if the object is ever visible without a mask, or so small that no grid point falls on it."""
    targets = []
    for frame, index in enumerate(indices, 1):
        target: Json = {"frame": frame, "visible": index in track.sightings}
        if target["visible"]:
            mask = track.sightings[index].mask
            if mask is None or not (point := Shapes([mask], Limits()).inner_point(0)):
                return []
            target |= {"xy": list(point), "mask": _as_rle(mask)}
        targets.append(target)
    return targets


def _as_rle(mask: Mask) -> Json:
    size = [mask.height, mask.width]
    # Lists of runs are compressed too: a column cannot hold both forms, and not every reader takes lists.
    counts = mask.counts or coco.frPyObjects({"size": size, "counts": mask.runs[:]}, *size)["counts"].decode()
    return {"size": size, "counts": counts}


def _box_targets(track: Track, indices: range, video: Video) -> list[Json]:
    return [
        {
            "frame": frame,
            "visible": True,
            "bbox": grid_box(track.sightings[index], (video.height, video.width)),
        }
        if index in track.sightings
        else {"frame": frame, "visible": False}
        for frame, index in enumerate(indices, 1)
    ]


def grid_box(sighting: Sighting, size: tuple[int, int]) -> list[int]:
    """`size` is the video's height and width."""
    extents = size[::-1] * 2
    return whole_box([edge / extent * GRID for edge, extent in zip(sighting.box, extents, strict=True)])


def whole_box(edges: Sequence[float], sides: tuple[int, int] = (int(GRID), int(GRID))) -> list[int]:
    """Whole numbers with an area, so that an answer in integers can match it exactly."""
    box = [round(edge) for edge in edges]
    for axis, side in enumerate(sides):
        box[axis] = min(box[axis], side - 1)
        box[axis + 2] = max(box[axis + 2], box[axis] + 1)
    return box


def short_times(seconds: Sequence[float]) -> list[float]:
    """With one decimal, as models write them, or with as many as keep them apart."""
    for decimals in range(1, 10):
        if len(set(rounded := [round(time, decimals) for time in seconds])) == len(seconds):
            break
    return rounded
