"""trackscore diagnose"""

import argparse
import json

from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_tools.cli import options, status
from trackscore_tools.cli.options import check_files, read_config
from trackscore_tools.cli.progress import with_progress
from trackscore_tools.cli.status import CommandError
from trackscore_tools.diagnose import Examination
from trackscore_tools.rows import without_limits
from trackscore_tools.runs.recorded import read_rollouts
from trackscore_tools.runs.rollouts import score_records


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_rollouts_argument(parser)
    parser.add_argument("--json", action="store_true", help="print the diagnosis as JSON")
    options.add_scoring_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    check_files(arguments.file)
    encoder, any_invalid = options.encoder(arguments), False
    scorer = InProcessScorer(without_limits(read_config(arguments)), encoder)
    examination = Examination(scorer)
    with scorer, options.connect(arguments) as client:
        for item in with_progress(score_records(client, read_rollouts(arguments.file), encoder)):
            if item.error:
                any_invalid = True
            else:
                examination.add(item)
        if not examination.rows:
            raise CommandError("the file has no rollout that can be scored", status.PROBLEM_FOUND)
        diagnosis = examination.conclude()
    print(json.dumps(diagnosis.to_dict(), indent=2) if arguments.json else diagnosis)
    return status.PROBLEM_FOUND if any_invalid else status.OK
