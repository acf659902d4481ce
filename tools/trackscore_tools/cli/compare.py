"""trackscore compare"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime

from trackscore_tools.cli import options, status
from trackscore_tools.cli.options import check_files
from trackscore_tools.cli.progress import with_progress
from trackscore_tools.cli.status import CommandError
from trackscore_tools.runs.comparison import (
    Comparison,
    Difference,
    FigureDifference,
    NotComparable,
    RowChange,
    Side,
    compare,
    verdict,
)
from trackscore_tools.runs.intervals import format_interval
from trackscore_tools.runs.recorded import read_rollouts
from trackscore_tools.runs.rollouts import ScoredRecord, score_records, settled
from trackscore_tools.runs.tables import left_out_in_words
from trackscore_tools.terminal import format_table, markdown_table, printable

_FIELDS_OF_A_SCORE = {"line", "index", "reward", "format_ok"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the baseline's rollouts, as eval writes them, or a recording")
    parser.add_argument("b", metavar="B", help="other rollouts of the same rows; - is standard input")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options.add_scoring_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.a == arguments.b == "-":
        raise CommandError("only one of the files can be standard input")
    check_files(arguments.a)
    check_files(arguments.b)
    encoder = options.encoder(arguments)
    a, b = (Side(file, encoder) for file in (arguments.a, arguments.b))
    try:
        with options.connect(arguments) as client:
            for side in (a, b):
                scored = score_records(client, read_rollouts(side.name), encoder)
                for item in with_progress(_refusing_scores(scored, side.name), file=side.name):
                    side.add(settled(item, encoder, client.server_defaults))
        result = compare(a=a, b=b)
    except NotComparable as error:
        raise CommandError(error) from None
    if arguments.json:
        fields = asdict(result)
        print(json.dumps({**fields.pop("overall"), **fields}))
    else:
        print("\n\n".join(_paragraphs(result, a.name, b.name)))
    return status.PROBLEM_FOUND if a.invalid_lines or b.invalid_lines else status.OK


def _refusing_scores(items: Iterator[ScoredRecord], file: str) -> Iterator[ScoredRecord]:
    for item in items:
        if item.error and item.record.fields.keys() >= _FIELDS_OF_A_SCORE:
            raise CommandError(
                f"{file} is the output of `trackscore score`, which does not record the rules behind its "
                "rewards. Give compare the file that was scored"
            )
        yield item


def _paragraphs(result: Comparison, file_a: str, file_b: str) -> Iterator[str]:
    yield f"A: {printable(file_a)}{_when(result, 'a')}\nB: {printable(file_b)}{_when(result, 'b')}"
    table = [["task", "rows", "videos", "A", "B", "B - A", "95% interval"]]
    for task, figures in (*result.tasks.items(), ("all", result.overall)):
        counts = f"{figures.rows:,}", f"{figures.videos:,}"
        table.append([printable(task), *counts, *_means(figures), format_interval(figures.interval, "+.4f")])
    yield format_table(table)
    for task, named in result.figures.items():
        cells = ([name, *_means(one), format_interval(one.interval, "+.4f")] for name, one in named.items())
        yield markdown_table([[task, "A", "B", "B - A", "95% interval"], *cells])
    for heading, changes in (("gained most", result.gained), ("lost most", result.lost)):
        if changes:
            lines = (
                [
                    printable(str(c.task if c.name is None else c.name)),
                    str(c.line_a),
                    str(c.line_b),
                    *_means(c),
                ]
                for c in changes
            )
            yield format_table([[heading, "line in A", "line in B", "A", "B", "B - A"], *lines])
    notes = ["unpaired rows, left out: {a:,} only in A, {b:,} only in B".format(**result.unpaired)]
    if any(result.earlier_rollouts.values()):
        notes.append("earlier rollouts, left out: {a:,} in A, {b:,} in B".format(**result.earlier_rollouts))
    if any(result.invalid_lines.values()):
        notes.append("invalid lines, left out: {a:,} in A, {b:,} in B".format(**result.invalid_lines))
    if any(result.missing.values()):
        words = "rows whose answer is missing or unreadable, counted as 0: {a:,} in A, {b:,} in B"
        notes.append(words.format(**result.missing))
    notes += (line for task, reasons in result.left_out.items() for line in left_out_in_words(task, reasons))
    yield "\n".join([*notes, verdict(result.overall)])


def _when(result: Comparison, side: str) -> str:
    if steps := result.steps[side]:
        return f", at step {steps[0]}" if steps[0] == steps[1] else ", at steps {} to {}".format(*steps)
    if times := result.times[side]:
        first, last = (f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M:%S}" for time in times)
        return f", which has no steps, from {first} to {last}"
    return ""


def _means(figures: Difference | FigureDifference | RowChange) -> list[str]:
    return [f"{figures.a:.4f}", f"{figures.b:.4f}", f"{figures.difference:+.4f}"]
