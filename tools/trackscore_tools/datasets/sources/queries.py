"""Datasets that list queries about whole videos.

Charades-STA, ActivityNet and QVHighlights say when each query happens. VUE-STG and HC-STVG give a tube: the
boxes, over time, of the one object that the query describes.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any

from trackscore._rows import values
from trackscore_server.verifiers.tracks.shapes import Box
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import QueriedVideo, Query, is_far_past
from trackscore_tools.datasets.context import CorruptFile, ReadContext
from trackscore_tools.datasets.splits import side_by_path, side_in_name

# QVHighlights cuts its videos from longer ones, and calls them ORIGINAL_START_END.
_CLIP_TIMES = re.compile(r"(_[0-9]+\.[0-9]+){2}$")
_CORNERS = ("x0", "y0", "x1", "y1")
_HC_STVG_SECONDS = 20
# An HC-STVG clip is named by a number and the film that it is cut from.
_CLIP_NUMBER = re.compile(r"^[0-9]+_")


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


def read_charades(context: ReadContext) -> list[QueriedVideo]:
    """A line `VIDEO START END##sentence` for each query, and lengths in Charades' own CSV files."""
    videos = QueriedVideos(context)
    for file in read.find_files(context.path, ".txt", ".txt.gz"):
        with context.skipping(file):
            text = read.read_text(file)
            if "##" in text:
                _read_charades_lines(file, text, videos, context)
            elif context.path.is_dir():
                context.leave_out("text files with no query, such as a README")
            else:
                raise ValueError("no line is VIDEO START END##sentence; for the JSON form, build activitynet")
    for file in read.find_files(context.folder, "_v1_test.csv", "_v1_train.csv") if videos.all() else ():
        for video in videos.read_durations(file, "id", "length"):
            if video.is_held_out is None:
                video.is_held_out = side_in_name(file.name)
    return videos.all()


def _read_charades_lines(file: Path, text: str, videos: QueriedVideos, context: ReadContext) -> None:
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
    for file, name, entry in _entries_by_video(context, key="timestamps"):
        with context.skipping(f"{file}, video {name}"):
            _read_activitynet_entry(videos.get(name, file), entry, context)
    return videos.all()


def _read_activitynet_entry(video: QueriedVideo, entry: Any, context: ReadContext) -> None:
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
                _read_qvhighlights_line(record.fields, file, videos, context)
    return videos.all()


def _read_qvhighlights_line(
    fields: values.Fields, file: Path, videos: QueriedVideos, context: ReadContext
) -> None:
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


def read_vue_stg(context: ReadContext) -> list[QueriedVideo]:
    """`tubes.csv` with a box a second, beside `query.csv` and `video.csv`."""
    # The benchmark's download also has a tubes.csv for each model, with no queries beside it.
    path = context.path
    folders = [file.parent for file in read.find_files(path, "query.csv")]
    videos = QueriedVideos(context)
    for folder in folders:
        named = path.is_file() and path.name not in ("query.csv", "video.csv")
        if tubes := _read_vue_tubes(path if named else folder / "tubes.csv", context):
            _read_vue_queries(folder / "query.csv", tubes, videos, context)
            if (folder / "video.csv").exists():
                videos.read_durations(folder / "video.csv", "video_id", "video_duration")
    return videos.all()


def _read_vue_tubes(file: Path, context: ReadContext) -> dict[str, dict[int, Box]]:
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
    return {}


def _read_vue_queries(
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
    for file, name, entry in _entries_by_video(context, key="bbox"):
        with context.skipping(f"{file}, video {name}"):
            videos.append(_read_hc_stvg_clip(file, name, entry, context))
    return videos


def _read_hc_stvg_clip(file: Path, file_name: str, entry: Any, context: ReadContext) -> QueriedVideo:
    fields = values.as_mapping(entry, "the entry")
    sides = values.as_list(fields.get("img_size") or [fields.get("height"), fields.get("width")], "img_size")
    height, width = read.as_size(*values.as_list(sides[:2], "img_size", length=2))
    count, first = (values.as_integer(fields.get(key), key) for key in ("img_num", "st_frame"))
    listed, boxes = values.as_list(fields.get("bbox"), "bbox"), {}
    for second in range(_HC_STVG_SECONDS):
        # The file counts frames from 1.
        index = round(second * count / _HC_STVG_SECONDS) + 1 - first
        if 0 <= index < len(listed):
            x, y, w, h = (
                read.as_finite(value, "bbox") for value in values.as_list(listed[index], "bbox", length=4)
            )
            if box := _fraction_box(x / width, y / height, (x + w) / width, (y + h) / height):
                boxes[second] = box

    name = read.video_stem(PurePosixPath(file_name).name)
    video = QueriedVideo(name, file, side_by_path(file, context.path), _HC_STVG_SECONDS, (height, width))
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


def _entries_by_video(context: ReadContext, *, key: str) -> Iterator[tuple[Path, str, Any]]:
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


def add_query(video: QueriedVideo, query: Query, context: ReadContext) -> None:
    if not query.text:
        context.leave_out("queries without text")
    elif not all(max(start, 0) < end for start, end in query.spans):
        context.leave_out("queries with a span that lies before 0 or does not end after it starts")
    else:
        # Annotation tools let a span start a moment before its video.
        video.queries.append(replace(query, spans=[(max(start, 0.0), end) for start, end in query.spans]))


def as_duration(value: Any, name: str) -> float:
    if (seconds := read.as_finite(value, name)) <= 0:
        raise values.mistyped(name, "above 0", value)
    return seconds


def as_spans(items: Iterable[Any], name: str) -> list[tuple[float, float]]:
    pairs = (values.as_list(item, name, length=2) for item in items)
    return [(read.as_finite(start, name), read.as_finite(end, name)) for start, end in pairs]
