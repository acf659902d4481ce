"""trackscore score"""

import argparse
import json
import sys
from collections.abc import Iterator

from trackscore_server.cli import options, status
from trackscore_server.cli.checks import check_files
from trackscore_server.cli.progress import with_progress
from trackscore_server.files.records import read_records
from trackscore_server.files.text import write_text
from trackscore_server.runs.rollouts import ScoredRecord, score_records
from trackscore_server.runs.summary import Summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="rows with completion, completions or response; - is standard input"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="one JSON line a completion (default: standard output)"
    )
    parser.add_argument(
        "--details", action="store_true", help="add tracking rows' extracted_answer and object_scores"
    )
    options.add_scoring_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    check_files(arguments.file, arguments.output)
    encoder, summary = options.encoder(arguments), Summary()
    with write_text(arguments.output) as output, options.connect(arguments) as client:
        scored = score_records(client, read_records(arguments.file), encoder, details=arguments.details)
        # Scores that scroll by on the terminal are progress enough, and would tear the bar.
        for item in with_progress(scored, show=not output.isatty()):
            summary.add(item.kind, item.scores)
            output.writelines(_lines(item, details=arguments.details))
            if output is sys.stdout:
                output.flush()
    print(summary if summary.all.rows else "the file has no rows", file=sys.stderr)
    return status.PROBLEM_FOUND if summary.all.invalid_rows else status.OK


def _lines(item: ScoredRecord, *, details: bool) -> Iterator[str]:
    for index, score in enumerate(item.scores):
        fields = score.to_dict()
        if not details:
            del fields["object_scores"]
        yield json.dumps({"line": item.record.line, "index": index, **item.record.labels, **fields}) + "\n"
