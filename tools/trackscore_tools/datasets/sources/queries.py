"""What the readers of queries share."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import QueriedVideo, Query, ReadContext
from trackscore_tools.datasets.splits import side_by_path


class QueriedVideos:
    """Gathers the queries about each video, and keeps those of the dataset's two sides apart."""

    def __init__(self, context: ReadContext) -> None:
        self._context = context
        self._side = cache(partial(side_by_path, root=context.path))
        self._videos: dict[tuple[str, bool | None], QueriedVideo] = {}

    def get(self, name: str, file: Path) -> QueriedVideo:
        """The video that this file calls so."""
        side = self._side(file)
        return self._videos.setdefault((name, side), QueriedVideo(name, file, side))

    def read_durations(self, file: Path, name_column: str, duration_column: str) -> list[QueriedVideo]:
        """From a CSV file. Returns the videos that it lists."""
        listed = []
        with self._context.skipping(file):
            for number, (name, duration) in read.read_table(file, (name_column, duration_column)):
                for video in filter(None, (self._videos.get((name, side)) for side in (False, True, None))):
                    listed.append(video)
                    with self._context.skipping(f"{file}, line {number}"):
                        video.duration = as_duration(duration, duration_column)
        return listed

    def all(self) -> list[QueriedVideo]:
        return list(self._videos.values())


def entries_by_video(context: ReadContext, *, key: str) -> Iterator[tuple[Path, str, Any]]:
    """From JSON files that are one object with an entry for each video. Such an entry has this `key`."""
    for file in read.find_files(context.path, ".json", ".json.gz"):
        with context.skipping(file):
            contents = read.read_json(file)
            entries = contents if isinstance(contents, dict) else {}
            if any(isinstance(entry, dict) and key in entry for entry in entries.values()):
                yield from ((file, name, entry) for name, entry in entries.items())
            elif context.path.is_dir():
                context.leave_out(f"JSON files with no {key}, such as a test split or a list of ids")
            else:
                raise ValueError(f"it is not an object of videos with {key}")


def as_duration(value: Any, name: str) -> float:
    if (seconds := read.as_finite(value, name)) <= 0:
        raise values.mistyped(name, "above 0", value)
    return seconds


def as_spans(items: Iterable[Any], name: str) -> list[tuple[float, float]]:
    pairs = (values.as_list(item, name, length=2) for item in items)
    return [(read.as_finite(start, name), read.as_finite(end, name)) for start, end in pairs]


def add_query(video: QueriedVideo, query: Query, context: ReadContext) -> None:
    if not query.text:
        context.leave_out("queries without text")
    elif not all(max(start, 0) < end for start, end in query.spans):
        context.leave_out("queries with a span that lies before 0 or does not end after it starts")
    else:
        # Annotation tools let a span start a moment before its video.
        video.queries.append(replace(query, spans=[(max(start, 0.0), end) for start, end in query.spans]))
