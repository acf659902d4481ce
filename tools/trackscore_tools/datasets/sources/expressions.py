"""`meta_expressions.json`: texts, and the objects that they describe.

Ref-YouTube-VOS and Ref-DAVIS add it to their PNG masks. MeViS has its masks in a `mask_dict.json` beside it.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import ObjectTrack, Phrase, Video
from trackscore_tools.datasets.context import FoundVideo, ReadContext, errors_in

EXPRESSIONS = "meta_expressions.json"

_FRAMES_PER_SECOND = 6
_MASKS = "mask_dict.json"


def read_entries(file: Path) -> values.Fields:
    """By video. Raises `ValueError`."""
    return values.as_mapping(values.as_mapping(read.read_json(file), "the file").get("videos"), "videos")


class Expression(NamedTuple):
    text: str
    objects: list[str]
    """A list, since a resumed build compares pickles, and a set's order differs from process to process."""
    id: str | None


def read_expressions(entry: Any, id_key: str, context: ReadContext) -> list[Expression]:
    """One text may be listed once for each object that it fits. To train on, it then asks for them all."""
    listed = values.as_mapping(entry, "the entry").get("expressions")
    items = (
        enumerate(listed) if isinstance(listed, list) else values.as_mapping(listed, "expressions").items()
    )
    objects: defaultdict[tuple[str, str | None], set[str]] = defaultdict(set)
    for name, item in items:
        fields = values.as_mapping(item, "an expression")
        text, ids = read.as_phrase(fields.get("exp"), "exp"), fields.get(id_key)
        if ids is None or not text:
            context.leave_out(f"expressions without text or {id_key}")
        else:
            names = (read.as_name(id_, id_key) for id_ in (ids if type(ids) is list else [ids]))
            objects[text, str(name) if context.whole else None].update(names)
    expressions = [Expression(text, sorted(ids), id_) for (text, id_), ids in objects.items()]
    return expressions if context.whole else sorted(expressions)


def as_phrases(
    listed: Sequence[Expression], tracks: dict[str, ObjectTrack], id_key: str, context: ReadContext
) -> list[Phrase]:
    phrases = []
    for text, names, id_ in listed:
        if set(names) <= tracks.keys():
            phrases.append(Phrase(text, [track for name, track in tracks.items() if name in names], id_))
        else:
            context.leave_out(f"expressions whose {id_key} is in no mask")
    return phrases


def find_mevis_videos(context: ReadContext) -> list[FoundVideo]:
    path, videos = context.path, []
    for file in read.find_files(path if path.is_dir() else path.with_name(EXPRESSIONS), EXPRESSIONS):
        if not (masks_file := file.with_name(_MASKS)).exists():
            context.leave_out(f"splits with no {_MASKS}, such as valid")
            continue
        with context.skipping(file):
            with errors_in(masks_file):
                masks = values.as_mapping(read.read_json(masks_file), "the file")
            for name, entry in read_entries(file).items():
                with context.skipping(f"{file}, video {name}"):
                    texts = read_expressions(entry, "anno_id", context)
                    own = {
                        id_: masks[id_]
                        for id_ in sorted({id_ for text in texts for id_ in text.objects})
                        if id_ in masks
                    }
                    videos.append(
                        FoundVideo(file, partial(_load, file, name, entry.get("frames"), texts, own))
                    )
    return videos


def _load(
    file: Path,
    name: str,
    frames: Any,
    texts: list[Expression],
    masks: dict[str, Any],
    context: ReadContext,
) -> Video | None:
    with errors_in(f"{file}, video {name}"):
        stems = [values.as_text(stem, "frames") for stem in values.as_list(frames, "frames")]
        for id_, listed in masks.items():
            if len(values.as_list(listed, f"anno_id {id_}")) != len(stems):
                raise ValueError(f"anno_id {id_} has {len(listed)} masks for {len(stems)} frames")
        pictures_dir = (context.frames_dir or file.parent / "JPEGImages") / name
        context.depend_on(pictures_dir)
        first = next((mask for listed in masks.values() for mask in listed if mask), None)
        size = read.mask_size(first) if first else read.first_size(pictures_dir)
        if size is None:
            context.leave_out("videos with neither a mask nor a picture")
            return None
        tracks = {
            id_: ObjectTrack(id_, read.mask_detections(dict(enumerate(listed)), size, owner=f"anno_id {id_}"))
            for id_, listed in masks.items()
        }
    phrases = as_phrases(texts, tracks, "anno_id", context)
    pictures = [pictures_dir / f"{stem}.jpg" for stem in stems]
    numbers = read.frame_numbers([picture.name for picture in pictures])
    return Video(name, size, numbers, pictures, _FRAMES_PER_SECOND, list(tracks.values()), phrases)
