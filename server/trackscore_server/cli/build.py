"""trackscore build"""

import argparse
import os
import sys
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import fields
from pathlib import Path

from tqdm import tqdm

from trackscore_server.build.annotations import CorruptFile, Reading
from trackscore_server.build.ledger import Ledger, is_validation
from trackscore_server.build.questions import find_question_files, question_examples
from trackscore_server.build.sampler import Sampling
from trackscore_server.build.sources import SOURCES
from trackscore_server.build.tracking import tracking_examples
from trackscore_server.build.writers import JSON_LINES, LAYOUTS, Example, open_writer
from trackscore_server.cli import status
from trackscore_server.cli.checks import check_files, positive
from trackscore_server.cli.progress import warn
from trackscore_server.cli.status import CommandError
from trackscore_server.files.parquet import named_parquet
from trackscore_server.scoring.in_process import InProcessScorer
from trackscore_server.verifiers.tracks.tasks import TASKS

_DEFAULT_SHARE = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        choices=[*SOURCES, "qa"],
        help="the format; davis also reads YouTube-VOS, youtube-vis SA-Co, and qa verl-style question sets",
    )
    parser.add_argument("path", metavar="PATH", help="an annotation file, or a dataset's folder")
    parser.add_argument("-o", "--output", metavar="FILE", help="the rows (default: standard output)")
    parser.add_argument(
        "--format",
        choices=list(LAYOUTS),
        help="; ".join(f"{name}: {words}" for name, words in LAYOUTS.items())
        + " (default: verl for a .parquet file, else gym)",
    )
    parser.add_argument(
        "--validation", metavar="FILE", help="hold some videos out, and write their rows here"
    )
    parser.add_argument(
        "--validation-share", type=_share, metavar="SHARE", help=f"of the videos ({_DEFAULT_SHARE})"
    )
    parser.add_argument(
        "--frames-dir",
        metavar="FOLDER",
        help="where the pictures are, or are extracted to (default: the dataset's own, else frames/ "
        "beside the output)",
    )
    group, usual = parser.add_argument_group("sampling from videos"), Sampling()
    group.add_argument(
        "--task",
        choices=list(TASKS),
        action="append",
        help="may be repeated (default: every task that the source can give)",
    )
    group.add_argument("--seed", type=int, default=usual.seed, metavar="N", help="(%(default)s)")
    for name, meaning in (
        ("frames", "the most pictures in a row, the reference frame included (%(default)s)"),
        ("stride", "annotated frames from one picture to the next (half a second; less in a short video)"),
        ("objects", "the most objects in a pt or box row (%(default)s)"),
        ("rows_per_video", "the most rows from one video, all tasks together (%(default)s)"),
    ):
        flag = "--" + name.replace("_", "-")
        group.add_argument(flag, type=positive, default=getattr(usual, name), metavar="N", help=meaning)
    group.add_argument(
        "--masklets",
        choices=["all", "manual", "auto"],
        default="all",
        help="which of SA-V's training files to read (%(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    outputs = _outputs(arguments)
    ledger = Ledger(warn)
    reading = _reading(arguments, ledger)
    examples = (
        _questions(arguments, reading) if arguments.source == "qa" else _videos(arguments, ledger, reading)
    )
    share = (arguments.validation_share or _DEFAULT_SHARE) if arguments.validation else 0
    with ExitStack() as stack:
        writers = {side: stack.enter_context(open_writer(*output)) for side, output in outputs.items()}
        for example in stack.enter_context(closing(examples)):
            side = "validation" if is_validation(example.split_key, share) else "train"
            writers[side](example)
            ledger.add(example, side)
        if account := ledger.describe(list(outputs)):
            print(account, file=sys.stderr)
        # Raised in here, so that no empty file takes the place of an earlier one.
        if not ledger.rows and ledger.skipped:
            raise CommandError("no rows were built", status.PROBLEM_FOUND)
        for task in arguments.task or [None]:
            if not ledger.count(kind=task):
                _refuse_or_warn(_why_none(arguments, task), ledger)
    for side in outputs:
        if not ledger.count(side=side):
            warn(f"warning: the {side} side is empty; with so few videos, try another --validation-share")
    return status.PROBLEM_FOUND if ledger.skipped else status.OK


def _refuse_or_warn(message: str, ledger: Ledger) -> None:
    if not ledger.rows:
        raise CommandError(message)
    warn(f"warning: {message}")


def _why_none(arguments: argparse.Namespace, task: str | None) -> str:
    if arguments.source == "qa":
        return "no rows were built: no question can be scored by a rule"
    if task and not TASKS[task].has_reference:
        return f"no {task} rows were built: they need text, from {SOURCES[arguments.source].phrases_from}"
    needs = "a mask" if task and TASKS[task].geometry.needs_masks else "a mask or a box"
    return (
        f"no {task or 'tracking'} rows were built: they need an object with {needs} in two frames of a clip"
    )


def _outputs(arguments: argparse.Namespace) -> dict[str, tuple[str | None, str]]:
    """The file and the layout for each side of the split."""
    paths = {"train": arguments.output}
    if arguments.validation:
        paths["validation"] = arguments.validation
    elif arguments.validation_share:
        raise CommandError("--validation-share needs --validation FILE")
    check_files(arguments.path, *(path or "-" for path in paths.values()))
    outputs = {}
    for side, path in paths.items():
        layout = arguments.format or ("verl" if named_parquet(path) else "gym")
        if (layout in JSON_LINES) == named_parquet(path):
            wanted = (
                "JSON Lines, not a .parquet file"
                if layout in JSON_LINES
                else "to a file: add -o FILE.parquet"
            )
            raise CommandError(f"--format {layout} writes {wanted}")
        outputs[side] = (path, layout)
    return outputs


def _reading(arguments: argparse.Namespace, ledger: Ledger) -> Reading:
    # Rows hold full paths, since a trainer's workers start in folders of their own.
    frames_dir = Path(os.path.abspath(arguments.frames_dir)) if arguments.frames_dir else None
    beside_output = Path(os.path.abspath(arguments.output or "-")).parent
    extracted_dir = frames_dir or beside_output / "frames"
    path = Path(os.path.abspath(arguments.path))
    return Reading(path, frames_dir, extracted_dir, arguments.masklets, ledger.skip, ledger.leave_out)


def _videos(
    arguments: argparse.Namespace, ledger: Ledger, reading: Reading
) -> Generator[Example, None, None]:
    source = SOURCES[arguments.source]
    for name in arguments.task or []:
        if why := source.lacks(TASKS[name]):
            raise CommandError(f"{arguments.source} cannot give {name} rows: {why}")
    tasks = [t for name, t in TASKS.items() if name in (arguments.task or TASKS) and not source.lacks(t)]
    if arguments.frames < 2 and any(task.has_reference for task in tasks):
        raise CommandError("--frames must be at least 2 for pt and box rows: the first is the reference")
    sampling = Sampling(**{field.name: getattr(arguments, field.name) for field in fields(Sampling)})

    loaders = source.find_videos(reading)
    if not loaders and not ledger.skipped:
        raise CommandError(
            f"no videos found in {arguments.path}: {arguments.source} reads {source.looks_for}"
        )
    with InProcessScorer() as scorer:
        for load in tqdm(loaders, unit=" videos", disable=None, leave=False):
            try:
                yield from tracking_examples(
                    load(),
                    dataset=arguments.source,
                    tasks=tasks,
                    sampling=sampling,
                    scorer=scorer,
                    leave_out=reading.leave_out,
                )
            except CorruptFile as fault:
                reading.skip(fault)


def _questions(arguments: argparse.Namespace, reading: Reading) -> Generator[Example, None, None]:
    if arguments.task:
        raise CommandError(
            "qa takes no --task: a question set has no tracks, and each answer decides its row"
        )
    written = {os.path.realpath(path) for path in (arguments.output, arguments.validation) if path}
    files = [file for file in find_question_files(reading.path) if os.path.realpath(file) not in written]
    if not files:
        raise CommandError(f"no .parquet or .jsonl file found in {arguments.path}")
    examples = (example for file in files for example in question_examples(file, reading))
    yield from tqdm(examples, unit=" rows", disable=None, leave=False)


def _share(text: str) -> float:
    try:
        if 0 < (share := float(text)) < 1:
            return share
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1")
