"""trackscore report"""

import argparse
import sys
from pathlib import Path

from trackscore_server.cli import options, status
from trackscore_server.cli.checks import check_files, positive, read_config
from trackscore_server.cli.progress import warn, with_progress
from trackscore_server.cli.status import CommandError
from trackscore_server.files.records import read_records
from trackscore_server.files.text import write_text
from trackscore_server.report.gallery import Gallery
from trackscore_server.report.page import notes, render
from trackscore_server.report.step import Step
from trackscore_server.runs.rollouts import score_records


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="rows with completion, completions or response; - is standard input"
    )
    parser.add_argument("-o", "--output", required=True, metavar="FILE.html", help="the page")
    parser.add_argument(
        "--frames-dir",
        metavar="FOLDER",
        help="where to look for the rows' pictures, before FILE's folder and the current one",
    )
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
    folders = [Path(arguments.file).parent, Path()]
    if arguments.frames_dir:
        folders.insert(0, Path(arguments.frames_dir))
        if not folders[0].is_dir():
            raise CommandError(f"--frames-dir {arguments.frames_dir} is not a folder")
    encoder = options.encoder(arguments)
    step = Step(encoder, read_config(arguments), shown=arguments.rollouts, seed=arguments.seed)

    with write_text(arguments.output) as output, options.connect(arguments) as client:
        for item in with_progress(score_records(client, read_records(arguments.file), encoder)):
            step.add(item)
        if not step.groups:
            raise CommandError("the file has no rollout that can be scored", status.PROBLEM_FOUND)
        gallery = Gallery(step, client, folders)
        title = "standard input" if arguments.file == "-" else Path(arguments.file).name
        output.write(render(step, gallery, title=title))
    print(step.summary, file=sys.stderr)
    for note in notes(gallery):
        warn(note)
    return status.PROBLEM_FOUND if step.summary.all.invalid_rows else status.OK
