"""ActivityNet Captions: `{video: {"duration", "timestamps", "sentences"}}`.

Charades-STA also comes so. So does TACoS, with `fps` and `num_frames`, and its timestamps count frames.
"""

from pathlib import Path
from typing import Any

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import QueriedVideo, Query, Reading, is_far_past
from trackscore_tools.datasets.sources.queries import Videos, add_query, as_duration, as_spans, read_by_video


def find_queries(reading: Reading) -> list[QueriedVideo]:
    videos = Videos(reading)

    def read_entry(file: Path, name: str, entry: Any) -> None:
        _read_video(videos.get(name, file), entry, reading)

    read_by_video(reading, read_entry, key="timestamps")
    return videos.all()


def _read_video(video: QueriedVideo, entry: Any, reading: Reading) -> None:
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
        add_query(video, Query(str(len(video.queries)), text, [(start / rate, end / rate)]), reading)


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
