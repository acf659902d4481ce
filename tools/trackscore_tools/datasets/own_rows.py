"""`trackscore.make_row`: annotations that a user holds in memory, taken through the steps of `build`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from trackscore import InvalidRowError
from trackscore._rows import values
from trackscore_server.verifiers.tracks.options import TASKS, Task
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets import shapes
from trackscore_tools.datasets.annotations import ObjectTrack, Phrase, Size, Video
from trackscore_tools.datasets.builder import DEFAULT_FORMAT, FORMAT_NAMES, IN_PIXELS, Builder, frame_times
from trackscore_tools.datasets.context import CorruptFile, ReadContext, short_digest
from trackscore_tools.datasets.pictures import Resizer, check_shapes
from trackscore_tools.datasets.sampler import Clip, Sampling, reference_of, short_times, targets_of
from trackscore_tools.datasets.splits import Split
from trackscore_tools.datasets.tracking import clip_metadata, in_models_order
from trackscore_tools.datasets.writers import gym_prompt
from trackscore_tools.files.records import Json

_DATASET = "own"
Truths = dict[Any, dict[int, Any]]
"""By object and frame, an array, or None where the object is hidden."""


def make_row(
    objects: Any, size: Any, query: Any, pictures: Any, answer_format: Any, fps: Any, name: Any
) -> Json:
    """`trackscore.make_row` describes the arguments, none of which has been checked."""
    try:
        builder, truths = _builder(answer_format), _truths(objects)
        paths = None if pictures is None else _paths(pictures)
        task = _task(truths, has_query=query is not None)
        if why := builder.cannot_express(task):
            raise ValueError(why.replace("--answer-format", "the answer format"))
        if builder.answer_format.one_object and len(truths) > 1:
            raise ValueError(f"the answer format {answer_format} follows one object, not {len(truths)}")
        if (rate := 1 if fps is None else read.as_finite(fps, "fps")) <= 0:
            raise values.mistyped("fps", "above 0", fps)
        video = _video(truths, _size(size, truths, paths), paths, rate)
        clip = _clip(video, task, list(truths), query)
        # Rows that share a video's name are not counted as independent, so the default is the row's own.
        digest = short_digest((clip.objects, query, video.pictures))
        name = os.fspath(name) if isinstance(name, os.PathLike) else name
        video.name = digest if name is None else read.as_name(name, "video")
        source_id = f"{video.name}:{task.name}" + f":{digest}" * (name is not None)
        return _row(video, clip, builder, source_id, is_timed=fps is not None)
    except InvalidRowError:
        raise
    except (ValueError, CorruptFile) as error:
        raise InvalidRowError(str(error)) from None


def _builder(answer_format: Any) -> Builder:
    name = values.as_choice(answer_format or DEFAULT_FORMAT, "answer_format", {n: n for n in FORMAT_NAMES})
    copies = Path("frames").absolute()
    return Builder(
        dataset=_DATASET,
        task_names=(),
        format_name=IN_PIXELS.get(name, name),
        template=None,
        video_files=False,
        sampling=Sampling(),
        resizer=Resizer(copies / "resized", for_qwen=name in IN_PIXELS),
        split=Split(0, is_for_training=False),
        context=ReadContext(Path(), None, None, copies, "all"),
    )


@contextmanager
def _at(name: Any, frame: Any) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InvalidRowError(f"object {name}, frame {frame}: {error}") from None


def _frame(key: Any) -> int:
    """A dictionary that has been through JSON has texts for keys."""
    return values.as_integer(int(key) if isinstance(key, str) and key.isdecimal() else key, "a frame")


def _truths(objects: Any) -> Truths:
    if not isinstance(objects, Mapping):
        raise values.mistyped("objects", "{object: {frame: truth}}", objects)
    truths: Truths = {}
    for name, frames in objects.items():
        if not (isinstance(frames, Mapping) and frames):
            raise InvalidRowError(f"object {name} must be {{frame: truth}}, with one frame or more")
        own = truths[values.plain(name)] = {}
        for frame, truth in frames.items():
            with _at(name, frame):
                own[_frame(frame)] = None if truth is None else _array(truth)
    return truths


def _array(truth: Any) -> Any:
    if hasattr(truth, "detach"):
        # A tensor may be on a GPU, or of a type that numpy lacks.
        truth = truth.detach().cpu().float().numpy()
    array = np.asarray(truth)
    if array.dtype.kind not in "biuf":
        raise values.mistyped("the truth", "a box, a mask or None", truth)
    if array.shape != (4,) and (array.ndim != 2 or array.shape in ((1, 4), (2, 2))):
        raise ValueError(f"the truth has the shape {array.shape}: a box has (4,), and a mask (height, width)")
    return array


def _seen(truths: Truths) -> Iterator[tuple[Any, int, Any]]:
    return ((name, frame, a) for name, own in truths.items() for frame, a in own.items() if a is not None)


def _paths(pictures: Any) -> dict[int, Path]:
    if not (isinstance(pictures, Mapping) and pictures):
        raise values.mistyped("pictures", "{frame: path}", pictures)
    paths = {}
    for frame, path in pictures.items():
        if not isinstance(path, str | os.PathLike):
            raise values.mistyped(f"the picture of frame {frame}", "a file's path", path)
        if not os.path.isfile(path):
            raise InvalidRowError(f"the picture of frame {frame} is not there: {os.fspath(path)}")
        # A trainer's workers start in folders of their own.
        paths[_frame(frame)] = Path(os.path.abspath(path))
    return dict(sorted(paths.items()))


def _task(truths: Truths, *, has_query: bool) -> Task:
    if not (truths or has_query):
        raise InvalidRowError("there are no objects; to ask for something that is absent, give a query")
    has_masks = next((array.ndim == 2 for *_, array in _seen(truths)), False)
    for name, frame, array in _seen(truths):
        if has_masks != (array.ndim == 2):
            raise InvalidRowError(f"object {name}, frame {frame}: a row has boxes or masks, and not both")
    return TASKS[("ref" if has_masks else "ref_box") if has_query else ("pt" if has_masks else "box")]


def _size(given: Any, truths: Truths, paths: dict[int, Path] | None) -> Size:
    if given is not None:
        return read.as_size(*values.as_list(given, "size", length=2)[::-1])
    if shape := next((array.shape for *_, array in _seen(truths) if array.ndim == 2), None):
        return read.as_size(*shape)
    sizes = {size: frame for frame, path in (paths or {}).items() if (size := read.picture_size(path))}
    if len(sizes) == 1:
        return next(iter(sizes))
    told = " and ".join(f"frame {frame} is {w} x {h}" for (h, w), frame in list(sizes.items())[:2])
    raise InvalidRowError(f"give size=(width, height), in whose pixels the boxes are{told and ': ' + told}")


def _video(truths: Truths, size: Size, paths: dict[int, Path] | None, fps: float) -> Video:
    frames = sorted({frame for own in truths.values() for frame in own} or paths or [1])
    if unused := sorted((paths or {}).keys() - set(frames)):
        raise InvalidRowError(f"frame {unused[0]} has a picture and no truth; give None for what is hidden")
    places, tracks = {frame: index for index, frame in enumerate(frames)}, []
    for name, own in truths.items():
        tracks.append(track := ObjectTrack(str(name)))
        for frame, array in own.items():
            with _at(name, frame):
                if paths and frame not in paths:
                    raise ValueError("pictures has no such frame")
                if array is not None and array.ndim == 1:
                    track.detections[places[frame]] = shapes.corner_box(array.tolist(), size)
                elif array is not None and (seen := shapes.array_mask(array, size)):
                    track.detections[places[frame]] = seen
    video = Video("", size, frames, list((paths or {}).values()), fps, tracks)
    check_shapes(video, video.pictures)
    return video


def _clip(video: Video, task: Task, names: Sequence[Any], query: Any) -> Clip:
    """All of the video. Objects keep their names as ids, if those are integers."""
    if query is not None and not (query := read.as_phrase(query, "query")):
        raise InvalidRowError("query is blank")
    has_ids = all(isinstance(name, Integral) for name in names)
    everything, marks_first = range(len(video.frames)), task.has_reference and bool(video.pictures)
    if marks_first and len(everything) < 2:
        raise InvalidRowError(
            "give a query, or two pictures or more: the first shows which objects to follow"
        )
    tracks: list[ObjectTrack] = []
    objects: list[Json] = []
    for name, track in zip(names, video.tracks, strict=True):
        # An object that no frame shows cannot be found, and the `gym` rule would still count it.
        if task.free_ids and not track.detections:
            continue
        item: Json = {"id": int(name) if has_ids else len(objects) + 1}
        if marks_first:
            with _at(name, video.frames[0]):
                item |= _reference(video, task, track, objects)
        item["targets"] = _targets(video, task, track, everything[marks_first:])
        tracks.append(track)
        objects.append(item)
    return Clip(task, everything, tracks, objects, Phrase(query, tracks) if query else None)


def _reference(video: Video, task: Task, track: ObjectTrack, others: Sequence[Json]) -> Json:
    if 0 not in track.detections:
        raise ValueError("it is hidden in the first picture, which has to show what to follow")
    shown = [other for other in video.tracks if 0 in other.detections]
    if not (reference := reference_of(task, track, shown, 0, video.size)):
        raise ValueError(shapes.TOO_SMALL)
    if twin := next((other for other in others if other[task.reference_key] == reference), None):
        raise ValueError(f"it is in the same place as object {twin['id']}, so no prompt can tell them apart")
    return {task.reference_key: reference, "reference_frame": 0}


def _targets(video: Video, task: Task, track: ObjectTrack, indices: range) -> list[Json]:
    if not (targets := targets_of(task, track, indices, video)):
        small = next(i for i in indices if not targets_of(task, track, range(i, i + 1), video))
        raise InvalidRowError(f"object {track.name}, frame {video.frames[small]}: {shapes.TOO_SMALL}")
    if video.pictures:
        return targets
    # With no prompt of ours to number the frames, an answer uses the user's numbers.
    return [{**target, "frame": frame} for target, frame in zip(targets, video.frames, strict=True)]


def _row(video: Video, clip: Clip, builder: Builder, source_id: str, *, is_timed: bool) -> Json:
    start = video.frames[0] if video.pictures else 0
    seconds = short_times([(frame - start) / video.annotations_per_second for frame in video.frames])
    if video.pictures:
        clip, times = in_models_order(clip, builder), dict(enumerate(seconds, clip.task.first_frame))
    else:
        times = dict(zip(video.frames, seconds, strict=True))
    labels = {"source_id": source_id, "metadata": clip_metadata(video, clip, _DATASET)}
    fields, row = builder.tracking_row(video, clip.task, clip.objects, labels, times)
    if why := row.why_unsolvable(row.perfect_answer()):
        raise InvalidRowError(why)
    if is_timed:
        # The answer format may be chosen later, when the row is scored.
        fields |= frame_times(times)
    if not video.pictures:
        return fields
    return {**gym_prompt(builder.tracking_prompt(row, fields, video.pictures)), **fields}
