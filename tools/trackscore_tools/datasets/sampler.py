"""Chooses clips and objects from a video, and gives each object its truth on the grid."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from pycocotools import mask as coco

from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.arrays import GRID
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.geometry import MASKS, PROMPTS
from trackscore_server.verifiers.tracks.options import Task
from trackscore_server.verifiers.tracks.shapes import Box, Shapes
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import Detection, ObjectTrack, Phrase, Size, Video
from trackscore_tools.files.records import Json

# After this many draws in succession that give nothing new, a video has no more clips for a task.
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

    def rng(self, video_name: str, purpose: str) -> random.Random:
        """Its draws do not depend on which other videos are built, or in which process."""
        return random.Random(f"{self.seed}/{video_name}/{purpose}".encode(errors="replace"))


@dataclass(frozen=True)
class Clip:
    """The frames and the objects of one row."""

    task: Task
    indices: range
    """Places in `Video.frames`."""
    tracks: Sequence[ObjectTrack]
    objects: list[Json]
    """The row's `objects`, one for each track."""
    phrase: Phrase | None = None


def sample_clips(video: Video, tasks: Sequence[Task], sampling: Sampling) -> list[Clip]:
    """Distinct clips, the tasks taking turns. They depend on this video and the options alone."""
    # The order is drawn too, or with one row a video every row would have the first task.
    in_order = sampling.rng(video.name, "order").sample(tasks, len(tasks))
    streams = [_clips_for(video, task, sampling, sampling.rng(video.name, task.name)) for task in in_order]
    return list(islice(_in_turns(streams), sampling.rows_per_video or USUAL_ROWS_PER_VIDEO))


def _in_turns(streams: list[Iterator[Clip]]) -> Iterator[Clip]:
    while streams:
        for stream in list(streams):
            if clip := next(stream, None):
                yield clip
            else:
                streams.remove(stream)


def _clips_for(video: Video, task: Task, sampling: Sampling, rng: random.Random) -> Iterator[Clip]:
    windows = _windows(video, sampling)
    if not windows or len(windows[0]) < (2 if task.has_reference else 1):
        return
    rng.shuffle(windows)
    if task.geometry is PROMPTS and not video.phrases:
        yield from _pointed_clips(video, task, windows, rng)
        return
    if not task.has_reference:
        phrases = rng.sample(video.phrases, len(video.phrases))
        phrases = [phrase for phrase in phrases if len(phrase.tracks) <= 1 or task.geometry is not PROMPTS]
        yield from _in_turns(
            [described_clips(video, task, phrase, rng.sample(windows, len(windows))) for phrase in phrases]
        )
        return
    # If every object first appears after the last whole clip has started, shorter ones are tried.
    latest = max(windows, key=lambda window: window.start)
    ends = [latest[start:] for start in range(1, len(latest) - 1)]
    whole = _followed_clips(video, task, windows, sampling, rng)
    if first := next(whole, None):
        yield first
    yield from whole if first else _followed_clips(video, task, ends, sampling, rng)


def _followed_clips(
    video: Video, task: Task, windows: list[range], sampling: Sampling, rng: random.Random
) -> Iterator[Clip]:
    seen, failures = set(), 0
    for window in cycle(windows):
        clip = _follow(video, task, window, rng.randint(1, sampling.objects), rng)
        key = clip and (window, frozenset(map(id, clip.tracks)))
        if clip and key not in seen:
            seen.add(key)
            failures = 0
            yield clip
        elif (failures := failures + 1) > len(windows) + _PATIENCE:
            return


def _pointed_clips(video: Video, task: Task, windows: list[range], rng: random.Random) -> Iterator[Clip]:
    """Where no text describes the objects, one says where each starts. Percent suits any answer's scale."""
    for window in windows:
        shown = [track for track in video.tracks if window[0] in track.detections]
        for track in rng.sample(shown, min(len(shown), 1)):
            if point := reference_of(task, track, shown, window[0], video.size):
                x, y = (f"{value / 10:g}%" for value in point)
                text = f"the object {x} from the left and {y} from the top of the first frame"
                yield from described_clips(video, task, Phrase(text, [track]), [window])


def _windows(video: Video, sampling: Sampling) -> list[range]:
    """Every run of frames of the length and stride asked for, or the nearest that the video has room for."""
    last = len(video.frames) - 1
    if last < 0:
        return []
    usual = round(video.annotations_per_second * _DEFAULT_GAP_SECONDS)
    # A clip that filled the video could only start at its first frame, and would miss the later objects.
    stride = sampling.stride or max(min(usual, last // (2 * max(sampling.frames - 1, 1))), 1)
    span = min(sampling.frames - 1, last // stride) * stride
    return [range(start, start + span + 1, stride) for start in range(last - span + 1)]


def _follow(video: Video, task: Task, window: range, count: int, rng: random.Random) -> Clip | None:
    """Objects that the first frame shows, of which at least one is seen again."""
    candidates = [
        track
        for track in video.tracks
        if window[0] in track.detections
        and window[0] not in track.covered
        and track.unknown.isdisjoint(window)
    ]
    tracks: list[ObjectTrack] = []
    objects: list[Json] = []
    for track in rng.sample(candidates, len(candidates)):
        reference: object = reference_of(task, track, candidates, window[0], video.size)
        if task.geometry is MASKS and (mask := track.detections[window[0]].mask):
            reference = as_rle(mask)
        targets, key = targets_of(task, track, window[1:], video) if reference else [], task.reference_key
        if targets and all(other[key] != reference for other in objects):
            tracks.append(track)
            objects.append({"id": len(tracks), key: reference, "reference_frame": 0, "targets": targets})
            if len(tracks) == count:
                break
    seen_again = any(target["visible"] for item in objects for target in item["targets"])
    return Clip(task, window, tracks, objects) if seen_again else None


def described_clips(video: Video, task: Task, phrase: Phrase, windows: list[range]) -> Iterator[Clip]:
    """One for each window in which all that the phrase describes is known."""
    described = phrase.tracks
    for window in windows:
        if any(not track.unknown.isdisjoint(window) for track in described):
            continue
        # An object that no frame shows cannot be found, and the `gym` rule would still count it.
        tracks = [track for track in described if any(index in track.detections for index in window)]
        objects = [
            {"id": id_, "targets": targets_of(task, track, window, video)}
            for id_, track in enumerate(tracks, 1)
        ]
        if (tracks or not described) and all(item["targets"] for item in objects):
            yield Clip(task, window, tracks, objects, phrase)


def reference_of(
    task: Task, track: ObjectTrack, shown: Sequence[ObjectTrack], index: int, size: Size
) -> list[int] | None:
    """What marks the object in a prompt. Where masks overlap, a point on this one alone, if it has one."""
    own = track.detections[index]
    if not task.geometry.needs_masks:
        return grid_box(own, size)
    if own.mask is None:
        return None
    others = (other.detections[index] for other in shown if other is not track)
    masks = [other.mask for other in others if other.mask is not None and _boxes_meet(own, other)]
    shapes = Shapes([own.mask, *masks], Limits())
    point = shapes.inner_point(0, avoiding=range(1, len(masks) + 1)) or shapes.inner_point(0)
    return list(point) if point else None


def _boxes_meet(one: Detection, other: Detection) -> bool:
    return all(one.box[axis] < other.box[axis + 2] and other.box[axis] < one.box[axis + 2] for axis in (0, 1))


def targets_of(task: Task, track: ObjectTrack, indices: range, video: Video) -> list[Json]:
    if task.geometry.needs_masks:
        return _mask_targets(track, indices)
    detections = enumerate(map(track.detections.get, indices), 1)
    return [box_target(frame, grid_box(seen, video.size) if seen else None) for frame, seen in detections]


def _mask_targets(track: ObjectTrack, indices: range) -> list[Json]:
    """Empty if the object is ever visible without a mask, or so small that no grid point falls on it."""
    targets = []
    for frame, index in enumerate(indices, 1):
        target: Json = {"frame": frame, "visible": index in track.detections}
        if target["visible"]:
            mask = track.detections[index].mask
            if mask is None or not (point := Shapes([mask], Limits()).inner_point(0)):
                return []
            target |= {"xy": list(point), "mask": as_rle(mask)}
        targets.append(target)
    return targets


def as_rle(mask: Mask) -> Json:
    size = [mask.height, mask.width]
    # Lists of runs are compressed too: a column cannot hold both forms, and not every reader takes lists.
    counts = mask.counts or coco.frPyObjects({"size": size, "counts": mask.runs[:]}, *size)["counts"].decode()
    return {"size": size, "counts": counts}


def united(tracks: Sequence[ObjectTrack], size: Size) -> ObjectTrack:
    """As one object, whose mask covers all of theirs."""
    if len(tracks) == 1:
        return tracks[0]
    rles: defaultdict[int, list[Json]] = defaultdict(list)
    for index, seen in (item for track in tracks for item in track.detections.items()):
        rles[index] += [as_rle(seen.mask)] if seen.mask else []
    merged = {index: coco.merge(masks) for index, masks in rles.items() if masks}
    unknown = {index for track in tracks for index in track.unknown}
    return ObjectTrack(
        "+".join(track.name for track in tracks), read.mask_detections(merged, size, owner=None), unknown
    )


def box_target(frame: int, box: list[int] | None) -> Json:
    return {"frame": frame, "visible": True, "bbox": box} if box else {"frame": frame, "visible": False}


def grid_box(detection: Detection, size: Size) -> list[int]:
    return whole_box(exact_box(detection.box, size))


def exact_box(box: Box, size: Size) -> list[float]:
    """On the grid. Where a pixel is one unit of that, every digit stays as it was."""
    return [
        edge if side == GRID else edge / side * GRID for edge, side in zip(box, size[::-1] * 2, strict=True)
    ]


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
