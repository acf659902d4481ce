"""QVHighlights: a JSON line for each query, with `qid`, `query`, `vid`, `duration` and `relevant_windows`."""

import re
from pathlib import Path

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import QueriedVideo, Query, Reading
from trackscore_tools.datasets.sources.queries import Videos, add_query, as_duration, as_spans
from trackscore_tools.files.records import read_records

# A video is a clip of a longer one, whose name it has before its own start and end.
_CLIP_TIMES = re.compile(r"(_[0-9]+\.[0-9]+){2}$")


def find_queries(reading: Reading) -> list[QueriedVideo]:
    videos = Videos(reading)
    for file in read.find_files(reading.path, ".jsonl", ".jsonl.gz"):
        with read.skipping(file, reading):
            for record in read_records(file):
                with read.skipping(f"{file}, line {record.line}", reading):
                    if record.error:
                        raise ValueError(record.error)
                    _read_query(record.fields, file, videos, reading)
    return videos.all()


def _read_query(fields: values.Fields, file: Path, videos: Videos, reading: Reading) -> None:
    if fields.get("relevant_windows") is None:
        reading.leave_out("lines without relevant_windows, as in the test split or a model's predictions")
        return
    name, id_ = (read.as_name(fields.get(key), key) for key in ("vid", "qid"))
    spans = as_spans(values.as_list(fields["relevant_windows"], "relevant_windows"), "relevant_windows")
    video = videos.get(name, file)
    video.footage = _CLIP_TIMES.sub("", read.video_stem(name))
    if fields.get("duration") is not None:
        video.duration = as_duration(fields["duration"], "duration")
    add_query(video, Query(id_, read.as_phrase(fields.get("query"), "query"), spans), reading)
