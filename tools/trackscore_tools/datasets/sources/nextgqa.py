"""NExT-GQA: multiple-choice questions in SPLIT.csv, and in gsub_SPLIT.json the spans that answer them."""

from pathlib import Path
from string import ascii_uppercase
from typing import Any

from trackscore._rows import values
from trackscore_tools.datasets import reading as read
from trackscore_tools.datasets.annotations import QueriedVideo, Query
from trackscore_tools.datasets.context import ReadContext, errors_in
from trackscore_tools.datasets.sources.queries import QueriedVideos, add_query, as_duration, as_spans

_COLUMNS = ("video_id", "qid", "question", "answer", "a0", "a1", "a2", "a3", "a4")


def read_nextgqa(context: ReadContext) -> list[QueriedVideo]:
    videos, path = QueriedVideos(context), context.path
    if path.name.startswith("gsub_") and path.is_file():
        path = path.with_name(f"{path.name.removeprefix('gsub_').partition('.')[0]}.csv")
    for file in read.find_files(path, ".csv", ".csv.gz"):
        spans_file = file.with_name(f"gsub_{file.name.partition('.')[0]}.json")
        if path.is_dir() and not spans_file.exists():
            context.leave_out(
                "CSV files with no gsub_NAME.json beside them, as the training split has no spans"
            )
            continue
        with context.skipping(file):
            with errors_in(spans_file):
                grounding = values.as_mapping(read.read_json(spans_file), "the file")
            for number, cells in read.read_table(file, _COLUMNS):
                with context.skipping(f"{file}, line {number}"):
                    _read_question(cells, grounding, file, videos, context)
    return videos.all()


def _read_question(
    cells: list[str], grounding: Any, file: Path, videos: QueriedVideos, context: ReadContext
) -> None:
    name, id_, question, gold, *texts = (read.as_phrase(cell, "a cell") for cell in cells)
    # A table that has been through pandas may have 1.0 for 1.
    name, id_ = name.removesuffix(".0"), id_.removesuffix(".0")
    entry = values.as_mapping(grounding.get(name), f"the entry for video {name} in its gsub file")
    listed = values.as_mapping(entry.get("location"), "location").get(id_)
    if not (spans := as_spans(values.as_list(listed, f"the location of question {id_}"), "a span")):
        raise ValueError(f"question {id_} has no span")
    # The gold is an option's text. Of two equal options only the first stays, so that one letter is right.
    distinct: dict[str, str] = {}
    for text in filter(None, texts):
        distinct.setdefault(text.casefold(), text)
    if gold.casefold() not in distinct:
        raise ValueError(f"the answer {gold!r:.60} is not the text of an option")
    options = dict(zip(ascii_uppercase, distinct.values(), strict=False))
    letter = ascii_uppercase[list(distinct).index(gold.casefold())]
    video = videos.get(name, file)
    video.duration = as_duration(entry.get("duration"), "duration")
    add_query(video, Query(id_, question, spans, options=options, right_option=letter), context)
