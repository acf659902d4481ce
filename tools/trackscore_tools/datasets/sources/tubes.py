"""Datasets of tubes, which are one described object's boxes over time: VUE-STG and HC-STVG."""

import math
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import CorruptFile, QueriedVideo, Query, ReadContext
from trackscore_tools.datasets.sources.queries import QueriedVideos, add_query, entries_by_video
from trackscore_tools.datasets.splits import side_by_path
from trackscore_tools.rows.shapes import Box

_CORNERS = ("x0", "y0", "x1", "y1")

_CLIP_SECONDS = 20
# An HC-STVG clip is named by a number and the film that it is cut from.
_CLIP_NUMBER = re.compile(r"^[0-9]+_")


def read_vue_stg(context: ReadContext) -> list[QueriedVideo]:
    """`tubes.csv` with a box a second, beside `query.csv` and `video.csv`."""
    # The benchmark's download also has a tubes.csv for each model, with no queries beside it.
    path = context.path
    folders = [file.parent for file in read.find_files(path, "query.csv")]
    videos = QueriedVideos(context)
    for folder in folders:
        named = path.is_file() and path.name not in ("query.csv", "video.csv")
        if tubes := _read_tubes(path if named else folder / "tubes.csv", context):
            _read_queries(folder / "query.csv", tubes, videos, context)
            if (folder / "video.csv").exists():
                videos.read_durations(folder / "video.csv", "video_id", "video_duration")
    return videos.all()


def _read_tubes(file: Path, context: ReadContext) -> dict[str, dict[int, Box]]:
    """As the benchmark reads them: each time goes to the nearest second, whose first box is kept."""
    tubes: defaultdict[str, dict[int, Box]] = defaultdict(dict)
    broken = set()
    with context.skipping(file):
        for number, (id_, time, *corners) in read.read_table(file, ("query_id", "time_ms", *_CORNERS)):
            try:
                second = math.floor(read.as_finite(time, "time_ms") / 1000 + 0.5)
                if (box := _fraction_box(*map(read.as_finite, corners, _CORNERS))) and second >= 0:
                    tubes[id_].setdefault(second, box)
            except ValueError as error:
                context.skip(CorruptFile(f"{file}, line {number}", error))
                broken.add(id_)
    # A tube with a line missing would call its object hidden there.
    return {id_: tube for id_, tube in tubes.items() if id_ not in broken}


def _read_queries(
    file: Path, tubes: dict[str, dict[int, Box]], videos: QueriedVideos, context: ReadContext
) -> None:
    with context.skipping(file):
        for _, (id_, text, name) in read.read_table(file, ("query_id", "query_text", "video_id")):
            if tubes.get(id_) and name:
                query = Query(id_, read.as_phrase(text, "query_text"), boxes=tubes[id_])
                add_query(videos.get(name, file), query, context)
            else:
                context.leave_out("queries without a video or a sound tube")


def read_hc_stvg(context: ReadContext) -> list[QueriedVideo]:
    """Versions 1 and 2: one person's boxes, on consecutive frames of a 20-second clip."""
    videos = []
    for file, name, entry in entries_by_video(context, key="bbox"):
        with context.skipping(f"{file}, video {name}"):
            videos.append(_read_clip(file, name, entry, context))
    return videos


def _read_clip(file: Path, file_name: str, entry: Any, context: ReadContext) -> QueriedVideo:
    fields = values.as_mapping(entry, "the entry")
    if fields.get("img_size") is not None:
        sides = values.as_list(fields["img_size"], "img_size")
        fields = {**fields, **dict(zip(("height", "width"), sides, strict=False))}
    height, width = read.read_size(fields, "height", "width")
    count, first = (values.as_integer(fields.get(key), key) for key in ("img_num", "st_frame"))
    listed, boxes = values.as_list(fields.get("bbox"), "bbox"), {}
    for second in range(_CLIP_SECONDS):
        # The file counts frames from 1.
        index = round(second * count / _CLIP_SECONDS) + 1 - first
        if 0 <= index < len(listed):
            x, y, w, h = (
                read.as_finite(value, "bbox") for value in values.as_list(listed[index], "bbox", length=4)
            )
            if box := _fraction_box(x / width, y / height, (x + w) / width, (y + h) / height):
                boxes[second] = box

    name = read.video_stem(PurePosixPath(file_name).name)
    video = QueriedVideo(name, file, side_by_path(file, context.path), _CLIP_SECONDS, (height, width))
    video.original, video.file_name = _CLIP_NUMBER.sub("", name), file_name
    text = read.as_phrase(fields.get("English", fields.get("caption")), "caption")
    if boxes:
        add_query(video, Query("0", text, boxes=boxes), context)
    else:
        context.leave_out("tubes with no box on a whole second")
    return video


def _fraction_box(x1: float, y1: float, x2: float, y2: float) -> Box | None:
    """With its corners in order and within the picture; None if it then has no area."""
    (left, right), (top, bottom) = (
        sorted(min(max(v, 0.0), 1.0) for v in pair) for pair in ((x1, x2), (y1, y2))
    )
    return (left, top, right, bottom) if left < right and top < bottom else None
