"""trackscore report, and the flags that `view` shares with it."""

import argparse
import os
import sys
from pathlib import Path

from trackscore_tools.cli import options, status
from trackscore_tools.cli.options import check_files, positive
from trackscore_tools.cli.progress import warn, with_progress
from trackscore_tools.cli.status import CommandError
from trackscore_tools.files.text import write_text
from trackscore_tools.pictures import PictureFinder
from trackscore_tools.report.page import Gallery, notes, render
from trackscore_tools.report.step import Selection, Step
from trackscore_tools.runs.recorded import read_rollouts
from trackscore_tools.runs.rollouts import score_records, settled
from trackscore_tools.runs.summary import RulesInForce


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
    step = Step(Selection(size=arguments.rollouts, seed=arguments.seed), finder(arguments, arguments.file))

    with write_text(arguments.output) as output, options.connect(arguments) as client:
        records = read_rollouts(arguments.file, step.resumes.append)
        for item in with_progress(score_records(client, records, encoder)):
            rules.add(item, client.server_defaults)
            step.add(settled(item, encoder, client.server_defaults))
        if not step.groups:
            raise CommandError("the file has no rollout that can be scored", status.PROBLEM_FOUND)
        gallery = Gallery(step)
        output.write(render(step, gallery, title=title(arguments.file)))
    print(step.summary, *rules.lines(), sep="\n", file=sys.stderr)
    for note in (*step.resumes, *notes(step, gallery)):
        warn(note)
    return status.PROBLEM_FOUND if step.summary.all.invalid_rows else status.OK


def add_frames_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--frames-dir",
        metavar="FOLDER",
        help="where to look for the rows' pictures, before the input's folder and the current one",
    )


def finder(arguments: argparse.Namespace, path: str) -> PictureFinder:
    chosen = Path(arguments.frames_dir) if arguments.frames_dir else None
    if chosen and not chosen.is_dir():
        raise CommandError(f"--frames-dir {arguments.frames_dir} is not a folder")
    return PictureFinder([Path(path).parent, Path()], chosen=chosen)


def title(path: str) -> str:
    return "standard input" if path == "-" else os.path.basename(os.path.abspath(path))
