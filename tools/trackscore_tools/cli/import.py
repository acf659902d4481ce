"""trackscore import"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from trackscore import InvalidRowError
from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.tracks.row import TrackingRow
from trackscore_tools.audit.outputs import rollout_line
from trackscore_tools.cli import status
from trackscore_tools.cli.options import check_files
from trackscore_tools.cli.progress import warn
from trackscore_tools.cli.status import CommandError
from trackscore_tools.datasets.context import CorruptFile
from trackscore_tools.datasets.trackers import read_results, tracker_answer
from trackscore_tools.files.records import read_records
from trackscore_tools.files.text import write_text
from trackscore_tools.rows import IMPORTED_FROM, without_limits


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rows", metavar="ROWS", help="from trackscore build; - is standard input")
    parser.add_argument(
        "results",
        metavar="RESULTS",
        help="MOTChallenge's SEQUENCE.txt or a folder of them, or a YouTube-VIS or SA-Co JSON file",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="the rollouts (default: standard output)")


def run(arguments: argparse.Namespace) -> int:
    for source in (arguments.rows, arguments.results):
        check_files(source, arguments.output)
    name, written, causes = Path(arguments.results).name, 0, Counter[str]()
    try:
        results = read_results(Path(arguments.results).absolute())
        with (
            write_text(arguments.output) as output,
            InProcessScorer(without_limits(ScoringSettings())) as scorer,
        ):
            for record in read_records(arguments.rows):
                try:
                    record, _ = record.read(scorer.encoder)
                    if not isinstance(row := scorer.row(record.fields), TrackingRow):
                        raise InvalidRowError("it is not a tracking row")
                    answer = tracker_answer(row, record.fields, results)
                except (InvalidRowError, CorruptFile) as error:
                    causes[str(error)] += 1
                else:
                    imported = replace(record, fields={**record.fields, IMPORTED_FROM: name})
                    output.write(rollout_line(imported, {name: answer}))
                    written += 1
            for cause, count in causes.items():
                warn(f"left out {count:,} rows: {cause}")
            if not written:
                raise CommandError("no row could be answered", status.PROBLEM_FOUND)
    except CorruptFile as fault:
        raise CommandError(fault) from None
    print(f"answered {written:,} rows", file=sys.stderr)
    return status.PROBLEM_FOUND if causes else status.OK
