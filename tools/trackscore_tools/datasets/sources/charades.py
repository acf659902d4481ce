"""Charades-STA: a line `VIDEO START END##sentence` for each query, and lengths in Charades' own CSV files."""

from pathlib import Path

from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import QueriedVideo, Query, Reading
from trackscore_tools.datasets.sources.queries import Videos, add_query, as_duration, as_spans, read_table
from trackscore_tools.datasets.splits import side_in_name


def find_queries(reading: Reading) -> list[QueriedVideo]:
    videos = Videos(reading)
    for file in read.find_files(reading.path, ".txt", ".txt.gz"):
        with read.skipping(file, reading):
            text = read.read_text(file)
            if "##" in text:
                _read_lines(file, text, videos, reading)
            elif reading.path.is_dir():
                reading.leave_out("text files with no query, such as a README")
            else:
                raise ValueError("no line is VIDEO START END##sentence; for the JSON form, build activitynet")
    folder = reading.path if reading.path.is_dir() else reading.path.parent
    for file in read.find_files(folder, "_v1_test.csv", "_v1_train.csv") if videos.all() else ():
        with read.skipping(file, reading):
            for number, (name, length) in read_table(file, ("id", "length")):
                for video in videos.named(name):
                    if video.is_held_out is None:
                        video.is_held_out = side_in_name(file.name)
                    with read.skipping(f"{file}, line {number}", reading):
                        video.duration = as_duration(length, "length")
    return videos.all()


def _read_lines(file: Path, text: str, videos: Videos, reading: Reading) -> None:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            with read.skipping(f"{file}, line {number}", reading):
                head, mark, sentence = line.partition("##")
                if not mark or len(words := head.split()) != 3:
                    raise ValueError(f"{line[:60]!r} is not VIDEO START END##sentence")
                video = videos.get(words[0], file)
                spans = as_spans([words[1:]], "a time")
                query = Query(str(len(video.queries)), read.as_phrase(sentence, "the sentence"), spans)
                add_query(video, query, reading)
