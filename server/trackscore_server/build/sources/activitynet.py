"""ActivityNet Captions: `{video: {"duration", "timestamps", "sentences"}}`. Charades-STA also comes so."""

from typing import Any

from trackscore._rows import values
from trackscore_server.build import reading as read
from trackscore_server.build.annotations import QueriedVideo, Query, Reading
from trackscore_server.build.sources.queries import add_query, as_duration, as_spans, read_by_video


def find_queries(reading: Reading) -> list[QueriedVideo]:
    videos: dict[str, QueriedVideo] = {}

    def read_entry(name: str, entry: Any) -> None:
        _read_video(videos.setdefault(name, QueriedVideo(name)), entry, reading)

    read_by_video(reading, read_entry, key="timestamps")
    return list(videos.values())


def _read_video(video: QueriedVideo, entry: Any, reading: Reading) -> None:
    fields = values.as_mapping(entry, "the entry")
    spans = as_spans(values.as_list(fields.get("timestamps"), "timestamps"), "timestamps")
    texts = [
        read.as_phrase(text, "sentences") for text in values.as_list(fields.get("sentences"), "sentences")
    ]
    if len(spans) != len(texts):
        raise ValueError(f"it has {len(spans)} timestamps and {len(texts)} sentences")
    if fields.get("duration") is not None:
        video.duration = as_duration(fields["duration"], "duration")
    for span, text in zip(spans, texts, strict=True):
        add_query(video, Query(str(len(video.queries)), text, [span]), reading)
