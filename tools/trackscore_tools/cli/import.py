"""trackscore import"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from trackscore import InvalidRowError
from trackscore._rows import values
from trackscore._rows.stored import stored_json
from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_server.verifiers.settings import ScoringSettings
from trackscore_server.verifiers.tracks.row import TrackingRow
from trackscore_server.verifiers.tracks.segmentation import MaskRow
from trackscore_tools.audit.outputs import rollout_line
from trackscore_tools.cli import status
from trackscore_tools.cli.options import check_files
from trackscore_tools.cli.progress import warn
from trackscore_tools.cli.status import CommandError
from trackscore_tools.datasets.context import CorruptFile
from trackscore_tools.datasets.results.answers import read_results, reading_options, tracker_answers
from trackscore_tools.datasets.results.base import NoResults, Results
from trackscore_tools.files.records import Record, read_records
from trackscore_tools.files.text import write_text
from trackscore_tools.rows import IMPORTED_FROM, RUN, without_limits

_MOST_CAUSES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rows", metavar="ROWS", help="from trackscore build; - is standard input")
    parser.add_argument(
        "results",
        metavar="RESULTS",
        help="MOTChallenge's or a single-object tracker's SEQUENCE.txt, a folder of those or of PNG masks, "
        "or a YouTube-VIS or SA-Co JSON file",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="the rollouts (default: standard output)")


def run(arguments: argparse.Namespace) -> int:
    for source in (arguments.rows, arguments.results):
        check_files(source, arguments.output)
    with write_text(arguments.output) as output, InProcessScorer(without_limits(ScoringSettings())) as scorer:
        importer = _Importer(Path(arguments.results), scorer, output.write)
        for record in read_records(arguments.rows):
            importer.add(record)
        for (outcome, cause), count in list(importer.causes.items())[:_MOST_CAUSES]:
            warn(f"{outcome.format(f'{count:,} rows')}: {cause}")
        if (more := len(importer.causes) - _MOST_CAUSES) > 0:
            warn(f"and {more:,} more causes")
        if not importer.answered:
            raise CommandError("no row could be answered", status.PROBLEM_FOUND)
    missing = f", and results are missing for {importer.missing:,}" * bool(importer.missing)
    print(f"answered {importer.answered:,} rows{missing}", file=sys.stderr)
    return status.PROBLEM_FOUND if importer.causes else status.OK


class _Importer:
    """A row that dropped out would raise every mean, so one without results gets an empty answer."""

    def __init__(self, path: Path, scorer: InProcessScorer, write: Callable[[str], object]) -> None:
        self._name, self._scorer, self._write = path.absolute().name, scorer, write
        self._read = cache(partial(read_results, path.absolute()))
        self._waiting: list[str] = []
        """Lines that wait for the first answer, since wholly wrong results should give no output."""
        self.answered = self.missing = 0
        self.causes: Counter[tuple[str, str]] = Counter()
        """By what became of the rows, and why."""

    def add(self, record: Record) -> None:
        try:
            record, _ = record.read(self._scorer.encoder)
            self._waiting.append(self._line(record))
        except (InvalidRowError, CorruptFile) as error:
            if values.get(record.fields, "benchmark_rules") is None and not record.error:
                self.causes["left out {}", str(error)] += 1
            else:
                # A failed response is an error and never a reward, and its benchmark gets no figure.
                self.causes["marked {} as failed", str(error)] += 1
                row = {
                    name: value for name, value in record.fields.items() if not name.startswith("completion")
                }
                self._waiting.append(
                    stored_json({**row, "response": {"status": "failed", "error": str(error)}}) + "\n"
                )
        while self.answered and self._waiting:
            self._write(self._waiting.pop(0))

    def _line(self, record: Record) -> str:
        row = self._scorer.row({**record.fields, **reading_options(record.fields, to_write=True)})
        if not isinstance(row, TrackingRow):
            raise InvalidRowError("it is not a tracking row")
        results = self._results(row)
        try:
            answers = tracker_answers(row, record.fields, results)
            self.answered += 1
        except NoResults as why:
            # As many as the other sequences have runs, or this one would count for less.
            answers = [""] * results.most_runs
            self.missing += 1
            self.causes["gave {} no answer, which counts as 0", str(why)] += 1
        names = [f"{self._name}{RUN}{n + 1}" for n in range(len(answers))] if answers[1:] else [self._name]
        fields = {**record.fields, **reading_options(record.fields), IMPORTED_FROM: self._name}
        return rollout_line(replace(record, fields=fields), dict(zip(names, answers, strict=True)))

    def _results(self, row: TrackingRow) -> Results:
        try:
            return self._read(masks_first=isinstance(row, MaskRow))
        except CorruptFile as fault:
            raise CommandError(fault) from None
