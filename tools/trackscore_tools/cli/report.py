"""trackscore report"""

import argparse
import sys

from trackscore_tools.cli import options, status
from trackscore_tools.cli.options import check_files, positive
from trackscore_tools.cli.pages import add_frames_argument, finder, title
from trackscore_tools.cli.progress import warn, with_progress
from trackscore_tools.cli.status import CommandError
from trackscore_tools.files.text import write_text
from trackscore_tools.report.page import Gallery, notes, render
from trackscore_tools.report.step import Selection, Step
from trackscore_tools.runs.recorded import read_rollouts
from trackscore_tools.runs.rollouts import score_records, settled
from trackscore_tools.runs.rules import RulesInForce


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_rollouts_argument(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE.html", help="the page")
    add_frames_argument(parser)
    parser.add_argument(
        "--rollouts",
        type=positive,
        default=20,
        metavar="N",
        help="how many to show of each: the worst, the best and the sample (%(default)s)",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for the sample (%(default)s)")
    options.add_scoring_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    check_files(arguments.file, arguments.output)
    encoder = options.encoder(arguments)
    rules = RulesInForce(encoder)
    step = Step(Selection(size=arguments.rollouts, seed=arguments.seed), finder(arguments))

    with write_text(arguments.output) as output, options.connect(arguments) as client:
        for item in with_progress(score_records(client, read_rollouts(arguments.file), encoder)):
            rules.add(item, client.server_defaults)
            step.add(settled(item, encoder, client.server_defaults))
        if not step.groups:
            raise CommandError("the file has no rollout that can be scored", status.PROBLEM_FOUND)
        gallery = Gallery(step)
        output.write(render(step, gallery, title=title(arguments)))
    print(step.summary, *rules.lines(), sep="\n", file=sys.stderr)
    for note in notes(step, gallery):
        warn(note)
    return status.PROBLEM_FOUND if step.summary.all.invalid_rows else status.OK
