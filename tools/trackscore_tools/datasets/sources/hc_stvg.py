"""HC-STVG, versions 1 and 2: one person's boxes, on consecutive frames of a 20-second clip."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import QueriedVideo, Query, Reading
from trackscore_tools.datasets.sources.queries import add_query, finite, fraction_box, read_by_video
from trackscore_tools.datasets.splits import side_by_path

_CLIP_SECONDS = 20
# A clip is named by a number and the film that it is cut from.
_CLIP_NUMBER = re.compile(r"^[0-9]+_")


def find_queries(reading: Reading) -> list[QueriedVideo]:
    videos: list[QueriedVideo] = []
    read_by_video(reading, lambda *listed: videos.append(_read_clip(*listed, reading=reading)), key="bbox")
    return videos


def _read_clip(file: Path, file_name: str, entry: Any, *, reading: Reading) -> QueriedVideo:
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
            x, y, w, h = (finite(value, "bbox") for value in values.as_list(listed[index], "bbox", length=4))
            if box := fraction_box(x / width, y / height, (x + w) / width, (y + h) / height):
                boxes[second] = box

    name = read.video_stem(PurePosixPath(file_name).name)
    video = QueriedVideo(name, file, side_by_path(file, reading.path), _CLIP_SECONDS, (height, width))
    video.footage, video.file_name = _CLIP_NUMBER.sub("", name), file_name
    text = read.as_phrase(fields.get("English", fields.get("caption")), "caption")
    if boxes:
        add_query(video, Query("0", text, boxes=boxes), reading)
    else:
        reading.leave_out("tubes with no box on a whole second")
    return video
