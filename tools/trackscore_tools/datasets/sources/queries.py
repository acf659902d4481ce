"""What the readers of queries share."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from trackscore._rows import values
from trackscore_server.verifiers.tracks.shapes import Box
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import QueriedVideo, Query, Reading
from trackscore_tools.datasets.splits import side_by_path


class Videos:
    """Gathers the queries about each video, and keeps those of the dataset's two sides apart."""

    def __init__(self, reading: Reading) -> None:
        self._side = cache(partial(side_by_path, root=reading.path))
        self._videos: dict[tuple[str, bool | None], QueriedVideo] = {}

    def get(self, name: str, file: Path) -> QueriedVideo:
        """The video that this file calls so."""
        side = self._side(file)
        return self._videos.setdefault((name, side), QueriedVideo(name, file, side))

    def named(self, name: str) -> list[QueriedVideo]:
        return [video for side in (False, True, None) if (video := self._videos.get((name, side)))]

    def all(self) -> list[QueriedVideo]:
        return list(self._videos.values())


def read_by_video(reading: Reading, read_entry: Callable[[Path, str, Any], None], *, key: str) -> None:
    """For JSON files that are one object with an entry for each video. Such an entry has this `key`."""
    for file in read.find_files(reading.path, ".json", ".json.gz"):
        with read.skipping(file, reading):
            contents = read.read_json(file)
            entries = contents if isinstance(contents, dict) else {}
            if any(isinstance(entry, dict) and key in entry for entry in entries.values()):
                for name, entry in entries.items():
                    with read.skipping(f"{file}, video {name}", reading):
                        read_entry(file, name, entry)
            elif reading.path.is_dir():
                reading.leave_out(f"JSON files with no {key}, such as a test split or a list of ids")
            else:
                raise ValueError(f"it is not an object of videos with {key}")


def finite(value: Any, name: str) -> float:
    """A number, or the text of one."""
    try:
        if math.isfinite(number := float(value) if isinstance(value, str) else values.as_number(value, name)):
            return number
    except ValueError:
        pass
    raise values.mistyped(name, "a number such as 12.5", value)


def as_duration(value: Any, name: str) -> float:
    if (seconds := finite(value, name)) <= 0:
        raise values.mistyped(name, "above 0", value)
    return seconds


def as_spans(items: Iterable[Any], name: str) -> list[tuple[float, float]]:
    pairs = (values.as_list(item, name, length=2) for item in items)
    return [(finite(start, name), finite(end, name)) for start, end in pairs]


def add_query(video: QueriedVideo, query: Query, reading: Reading) -> None:
    if not query.text:
        reading.leave_out("queries without text")
    elif not all(max(start, 0) < end for start, end in query.spans):
        reading.leave_out("queries with a span that lies before 0 or does not end after it starts")
    else:
        # Annotation tools let a span start a moment before its video.
        video.queries.append(replace(query, spans=[(max(start, 0.0), end) for start, end in query.spans]))


def fraction_box(x1: float, y1: float, x2: float, y2: float) -> Box | None:
    """With its corners in order and within the picture; None if it then has no area."""
    (left, right), (top, bottom) = (
        sorted(min(max(v, 0.0), 1.0) for v in pair) for pair in ((x1, x2), (y1, y2))
    )
    return (left, top, right, bottom) if left < right and top < bottom else None


def read_table(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Each line's number, and its cells in these columns of a CSV file. Raises `ValueError`."""
    text = read.read_text(path)
    # A spreadsheet may have saved it with another delimiter, and with a title above the header.
    for delimiter in ",;\t":
        lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            headers = ([cell.strip().lower() for cell in cells] for cells in lines)
            if header := next((names for names in headers if set(columns) <= set(names)), None):
                places = [header.index(column) for column in columns]
                for cells in lines:
                    if any(cell.strip() for cell in cells):
                        yield lines.line_num, [cells[i].strip() if i < len(cells) else "" for i in places]
                return
        except csv.Error as error:
            raise ValueError(f"line {lines.line_num}: {error}") from None
    raise ValueError(f"it has no header with the columns {', '.join(columns)}")
