"""Datasets that say when something happens in a video: Charades-STA, ActivityNet and QVHighlights."""

import re
from pathlib import Path
from typing import Any

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import QueriedVideo, Query, ReadContext, is_far_past
from trackscore_tools.datasets.sources.queries import (
    QueriedVideos,
    add_query,
    as_duration,
    as_spans,
    entries_by_video,
)
from trackscore_tools.datasets.splits import side_in_name

# QVHighlights cuts its videos from longer ones, and calls them ORIGINAL_START_END.
_CLIP_TIMES = re.compile(r"(_[0-9]+\.[0-9]+){2}$")


def read_charades(context: ReadContext) -> list[QueriedVideo]:
    """A line `VIDEO START END##sentence` for each query, and lengths in Charades' own CSV files."""
    videos = QueriedVideos(context)
    for file in read.find_files(context.path, ".txt", ".txt.gz"):
        with context.skipping(file):
            text = read.read_text(file)
            if "##" in text:
                _read_lines(file, text, videos, context)
            elif context.path.is_dir():
                context.leave_out("text files with no query, such as a README")
            else:
                raise ValueError("no line is VIDEO START END##sentence; for the JSON form, build activitynet")
    for file in read.find_files(context.folder, "_v1_test.csv", "_v1_train.csv") if videos.all() else ():
        for video in videos.read_durations(file, "id", "length"):
            if video.is_held_out is None:
                video.is_held_out = side_in_name(file.name)
    return videos.all()


def _read_lines(file: Path, text: str, videos: QueriedVideos, context: ReadContext) -> None:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            with context.skipping(f"{file}, line {number}"):
                head, mark, sentence = line.partition("##")
                if not mark or len(words := head.split()) != 3:
                    raise ValueError(f"{line[:60]!r} is not VIDEO START END##sentence")
                video = videos.get(words[0], file)
                spans = as_spans([words[1:]], "a time")
                query = Query(str(len(video.queries)), read.as_phrase(sentence, "the sentence"), spans)
                add_query(video, query, context)


def read_activitynet(context: ReadContext) -> list[QueriedVideo]:
    """`{video: {"duration", "timestamps", "sentences"}}`, a form in which Charades-STA and TACoS come too.

    TACoS has `fps` and `num_frames` in place of the duration, and its timestamps count frames.
    """
    videos = QueriedVideos(context)
    for file, name, entry in entries_by_video(context, key="timestamps"):
        with context.skipping(f"{file}, video {name}"):
            _read_video(videos.get(name, file), entry, context)
    return videos.all()


def _read_video(video: QueriedVideo, entry: Any, context: ReadContext) -> None:
    fields = values.as_mapping(entry, "the entry")
    spans = as_spans(values.as_list(fields.get("timestamps"), "timestamps"), "timestamps")
    texts = [
        read.as_phrase(text, "sentences") for text in values.as_list(fields.get("sentences"), "sentences")
    ]
    if len(spans) != len(texts):
        raise ValueError(f"it has {len(spans)} timestamps and {len(texts)} sentences")
    length, rate = _timing(fields, [time for span in spans for time in span])
    video.duration = length or video.duration
    for (start, end), text in zip(spans, texts, strict=True):
        add_query(video, Query(str(len(video.queries)), text, [(start / rate, end / rate)]), context)


def _timing(fields: values.Fields, times: list[float]) -> tuple[float | None, float]:
    """The video's length in seconds, if the entry gives it, and how many of the times' units are a second."""

    def given(key: str) -> float | None:
        return None if fields.get(key) is None else as_duration(fields[key], key)

    last = max(times, default=0)
    if duration := given("duration"):
        return duration, (is_far_past(last, duration) and given("fps")) or 1
    fps, frames, are_whole = given("fps"), given("num_frames"), all(time % 1 == 0 for time in times)
    if fps and frames:
        return frames / fps, fps if are_whole or is_far_past(last, frames / fps) else 1
    if (fps or frames) and are_whole:
        raise ValueError("its timestamps may be frames or seconds: give a duration, or fps and num_frames")
    return None, 1


def read_qvhighlights(context: ReadContext) -> list[QueriedVideo]:
    """A JSON line for each query, with `qid`, `query`, `vid`, `duration` and `relevant_windows`."""
    videos = QueriedVideos(context)
    for file in read.find_files(context.path, ".jsonl", ".jsonl.gz"):
        for record in read.read_rows(file, context):
            with context.skipping(f"{file}, line {record.line}"):
                _read_query(record.fields, file, videos, context)
    return videos.all()


def _read_query(fields: values.Fields, file: Path, videos: QueriedVideos, context: ReadContext) -> None:
    if fields.get("relevant_windows") is None:
        context.leave_out("lines without relevant_windows, as in the test split or a model's predictions")
        return
    name, id_ = (read.as_name(fields.get(key), key) for key in ("vid", "qid"))
    spans = as_spans(values.as_list(fields["relevant_windows"], "relevant_windows"), "relevant_windows")
    video = videos.get(name, file)
    video.original = _CLIP_TIMES.sub("", read.video_stem(name))
    if fields.get("duration") is not None:
        video.duration = as_duration(fields["duration"], "duration")
    add_query(video, Query(id_, read.as_phrase(fields.get("query"), "query"), spans), context)
