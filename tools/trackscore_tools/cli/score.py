"""trackscore score"""

import argparse
import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from trackscore import Score
from trackscore_tools.cli import options, status, summaries
from trackscore_tools.cli.options import check_files
from trackscore_tools.cli.progress import warn, with_progress
from trackscore_tools.files.text import write_text
from trackscore_tools.rows import look_up, plain_json
from trackscore_tools.runs.recorded import read_rollouts
from trackscore_tools.runs.rollouts import ScoredRecord, score_records
from trackscore_tools.runs.summary import RulesInForce
from trackscore_tools.runs.tables import as_text

_NEAR_ZERO = 0.05


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_rollouts_argument(parser)
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="one JSON line a completion (default: standard output)"
    )
    parser.add_argument(
        "--details", action="store_true", help="add tracking rows' extracted_answer and object_scores"
    )
    parser.add_argument(
        "--carry",
        type=_carried_name,
        action="append",
        default=[],
        metavar="FIELD",
        help="copy an input field, such as step or metadata.video_id, to the output; may be repeated",
    )
    summaries.add_arguments(parser)
    options.add_scoring_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    check_files(arguments.file, arguments.output, *summaries.files(arguments))
    encoder = options.encoder(arguments)
    rules, never_found = RulesInForce(encoder), dict.fromkeys(arguments.carry)
    with (
        summaries.summarizing(arguments, encoder) as summary,
        write_text(arguments.output) as output,
        options.connect(arguments) as client,
    ):
        records = read_rollouts(arguments.file)
        scored = score_records(client, records, encoder, details=arguments.details, judge_again=True)
        # Scores that scroll by on the terminal are progress enough, and would tear the bar.
        for item in with_progress(scored, show=not output.isatty()):
            summary.add(item, client.server_defaults)
            rules.add(item, client.server_defaults)
            carried = {name: plain_json(look_up(item.record.fields, name)) for name in arguments.carry}
            never_found = {name: None for name in never_found if carried[name] is None}
            output.writelines(_lines(item, carried, details=arguments.details))
            if output is sys.stdout:
                output.flush()
    text = as_text(summary) if summary.all.rows else "the file has no rows"
    print(text, *rules.lines(), sep="\n", file=sys.stderr)
    if any(totals.reward < _NEAR_ZERO * totals.rollouts for totals in summary.by_kind.values()):
        warn("a mean reward is near 0: `trackscore diagnose` on this file may say why")
    for name in never_found:
        warn(f"warning: no row has a value for --carry {name}")
    return status.PROBLEM_FOUND if summary.all.invalid_rows else status.OK


def _carried_name(name: str) -> str:
    if name in ("line", "index", *Score(None).to_dict()):
        raise argparse.ArgumentTypeError(f"the output has a field {name} of its own; rename the input's")
    return name


def _lines(item: ScoredRecord, carried: Mapping[str, Any], *, details: bool) -> Iterator[str]:
    for index, score in enumerate(item.scores):
        fields = score.to_dict()
        if not details:
            del fields["object_scores"], fields["weighted_parts"]
        place = {"line": item.record.line, "index": index}
        yield json.dumps({**place, **item.record.labels, **carried, **fields}) + "\n"
