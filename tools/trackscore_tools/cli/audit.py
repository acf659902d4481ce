"""trackscore audit"""

import argparse
import json
import sys
from collections import Counter
from contextlib import ExitStack

from tqdm import tqdm

from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_tools.audit.audit import EASY_REWARD, Audit, audit_rows
from trackscore_tools.audit.outputs import Ties, keeping, rollout_line
from trackscore_tools.cli import options, status
from trackscore_tools.cli.options import check_files
from trackscore_tools.cli.progress import warn
from trackscore_tools.cli.status import CommandError
from trackscore_tools.files.parquet import is_parquet, named_parquet
from trackscore_tools.files.text import write_text
from trackscore_tools.runs.recorded import read_rollouts, read_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="rows, or a recording's folder; - is standard input")
    parser.add_argument("--json", action="store_true", help="print every finding as JSON, not a table")
    parser.add_argument("--keep", metavar="FILE", help="copy the valid, solvable rows here, unchanged")
    parser.add_argument(
        "--drop-easy",
        action="store_true",
        help=f"with --keep: leave out the rows where a blind policy earns {EASY_REWARD} or more",
    )
    parser.add_argument(
        "--drop-tied",
        metavar="ROLLOUTS",
        help="with --keep: leave out the rows on which all the rollouts in ROLLOUTS earn the same",
    )
    parser.add_argument(
        "--answers",
        metavar="FILE",
        help="write the valid rows with the perfect and blind answers as completions, for score and report",
    )
    parser.add_argument(
        "--config", metavar="FILE.toml", help="the server's configuration, for its limits, defaults and judge"
    )
    options.add_row_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    encoder = options.encoder(arguments)
    audit, kept, tied = Audit(), 0, Counter[bool | None]()
    with ExitStack() as stack:
        scorer = stack.enter_context(InProcessScorer(options.checked_config(arguments), encoder))
        ties = _read_ties(arguments.drop_tied, scorer) if arguments.drop_tied else None
        keep = stack.enter_context(keeping(arguments.file, arguments.keep)) if arguments.keep else None
        answers = stack.enter_context(write_text(arguments.answers)) if arguments.answers else None
        audited = audit_rows(read_rows(arguments.file), scorer)
        for record, row in tqdm(audited, unit=" rows", disable=None, leave=False):
            audit.add(row)
            if keep and row.usable and not (arguments.drop_easy and "easy" in row.findings):
                tied[is_tied := ties.is_tied(row.record) if ties else None] += 1
                if not is_tied:
                    keep(record)
                    kept += 1
            if answers and row.answers:
                answers.write(rollout_line(row.record, row.answers))
        if not audit.rows:
            raise CommandError("the file has no rows", status.PROBLEM_FOUND)
        if ties and tied[None] == tied.total() > 0:
            raise CommandError(f"no row has two or more rollouts in {arguments.drop_tied}")

    rows_on_stdout = "-" in (arguments.keep, arguments.answers)
    text = json.dumps(audit.to_dict(), indent=2) if arguments.json else str(audit)
    print(text, file=sys.stderr if rows_on_stdout else sys.stdout, flush=True)
    if keep:
        print(f"kept {kept:,} of {audit.rows.total():,} rows", file=sys.stderr)
    if ties:
        print(
            f"{tied[True]:,} were tied; {tied[None]:,} had under two rollouts, and are kept", file=sys.stderr
        )
    has_faults = audit.usable < audit.rows.total() or audit.findings["unjudged"] or (ties and ties.errors)
    return status.PROBLEM_FOUND if has_faults else status.OK


def _read_ties(path: str, scorer: InProcessScorer) -> Ties:
    ties = Ties(read_rollouts(path), scorer)
    for error in ties.errors:
        warn(f"{path}, {error}")
    return ties


def _check(arguments: argparse.Namespace) -> None:
    check_files(arguments.file, arguments.keep, arguments.answers)
    if arguments.drop_tied:
        check_files(arguments.drop_tied, arguments.keep, arguments.answers)
    if (arguments.drop_easy or arguments.drop_tied) and not arguments.keep:
        raise CommandError(f"{'--drop-easy' if arguments.drop_easy else '--drop-tied'} needs --keep FILE")
    if arguments.keep and (parquet := is_parquet(arguments.file)) != named_parquet(arguments.keep):
        wanted = "must" if parquet else "cannot"
        raise CommandError(f"--keep writes the format that it reads, so its file {wanted} end in .parquet")
    if named_parquet(arguments.answers):
        raise CommandError("--answers writes JSON Lines, so its file cannot end in .parquet")
