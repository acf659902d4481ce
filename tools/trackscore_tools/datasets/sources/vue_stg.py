"""VUE-STG: `tubes.csv` with a box a second, beside `query.csv` and `video.csv`."""

import math
from collections import defaultdict
from pathlib import Path

from trackscore_server.verifiers.tracks.shapes import Box
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import QueriedVideo, Query, Reading
from trackscore_tools.datasets.sources.queries import (
    Videos,
    add_query,
    as_duration,
    finite,
    fraction_box,
    read_table,
)

_CORNERS = ("x0", "y0", "x1", "y1")


def find_queries(reading: Reading) -> list[QueriedVideo]:
    # The benchmark's download also has a tubes.csv for each model, with no queries beside it.
    path = reading.path
    folders = [file.parent for file in read.find_files(path, "query.csv")]
    videos = Videos(reading)
    for folder in folders:
        named = path.is_file() and path.name not in ("query.csv", "video.csv")
        if tubes := _read_tubes(path if named else folder / "tubes.csv", reading):
            _read_queries(folder / "query.csv", tubes, videos, reading)
            _read_durations(folder / "video.csv", videos, reading)
    return videos.all()


def _read_tubes(file: Path, reading: Reading) -> dict[str, dict[int, Box]]:
    """As the benchmark reads them: each time goes to the nearest second, whose first box is kept."""
    tubes: defaultdict[str, dict[int, Box]] = defaultdict(dict)
    whole, broken = set[str](), set[str]()
    with read.skipping(file, reading):
        for number, (id_, time, *corners) in read_table(file, ("query_id", "time_ms", *_CORNERS)):
            is_sound = False
            with read.skipping(f"{file}, line {number}", reading):
                second = math.floor(finite(time, "time_ms") / 1000 + 0.5)
                box = fraction_box(*map(finite, corners, _CORNERS))
                if box and second >= 0:
                    tubes[id_].setdefault(second, box)
                is_sound = True
            (whole if is_sound else broken).add(id_)
    # A tube with a line missing would call its object hidden there.
    return {id_: tubes[id_] for id_ in whole - broken}


def _read_queries(file: Path, tubes: dict[str, dict[int, Box]], videos: Videos, reading: Reading) -> None:
    with read.skipping(file, reading):
        for _, (id_, text, name) in read_table(file, ("query_id", "query_text", "video_id")):
            if tubes.get(id_) and name:
                query = Query(id_, read.as_phrase(text, "query_text"), boxes=tubes[id_])
                add_query(videos.get(name, file), query, reading)
            else:
                reading.leave_out("queries without a video or a sound tube")


def _read_durations(file: Path, videos: Videos, reading: Reading) -> None:
    with read.skipping(file, reading):
        for number, (name, duration) in (
            read_table(file, ("video_id", "video_duration")) if file.exists() else ()
        ):
            for video in videos.named(name):
                with read.skipping(f"{file}, line {number}", reading):
                    video.duration = as_duration(duration, "video_duration")
