"""trackscore build"""

import argparse
import os
import sys
from contextlib import ExitStack, closing

from trackscore._rows.video import CHOICES
from trackscore_server.verifiers.tracks.options import TASKS
from trackscore_tools.cli import status
from trackscore_tools.cli.build_sources import QUESTIONS, USUAL_TASKS, find_examples, why_none
from trackscore_tools.cli.options import check_files, positive
from trackscore_tools.cli.progress import warn
from trackscore_tools.cli.status import CommandError
from trackscore_tools.datasets.builder import DEFAULT_FORMAT, IN_PIXELS
from trackscore_tools.datasets.ledger import Ledger
from trackscore_tools.datasets.running import Progress
from trackscore_tools.datasets.sampler import USUAL_ROWS_PER_VIDEO, Sampling
from trackscore_tools.datasets.sources import QUERY_SOURCES, SOURCES
from trackscore_tools.datasets.splits import Split, side_in_name
from trackscore_tools.datasets.writers import JSON_LINES, LAYOUTS, UnfitLayout, open_writer
from trackscore_tools.files.parquet import named_parquet

_DEFAULT_SHARE = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        choices=[*SOURCES, *QUERY_SOURCES, QUESTIONS],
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
    parser.add_argument("--validation", metavar="FILE", help="write the rows of the held-out videos here")
    parser.add_argument(
        "--validation-share",
        type=_share,
        metavar="SHARE",
        help=f"of the videos, where the dataset has no split of its own ({_DEFAULT_SHARE})",
    )
    parser.add_argument(
        "--frames-dir",
        metavar="FOLDER",
        help="where the pictures are, or are extracted to (default: the dataset's own, else frames/ "
        "beside the output)",
    )
    parser.add_argument(
        "--videos-dir", metavar="FOLDER", help="where the video files are (default: beside the annotations)"
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--jobs", type=positive, metavar="N", help="processes that read videos (the CPUs available)"
    )
    where.add_argument(
        "--ray", metavar="ADDRESS", help="read them on this Ray cluster, such as auto, instead"
    )
    group = parser.add_argument_group("what the model is shown and asked")
    group.add_argument(
        "--answer-format",
        choices=[*CHOICES["answer_format"], *IN_PIXELS],
        help=f"the style of answer that the model knows ({DEFAULT_FORMAT})",
    )
    group.add_argument(
        "--max-side", type=positive, metavar="PIXELS", help="shrink each picture until no side is longer"
    )
    group.add_argument(
        "--prompt",
        metavar="FILE",
        help="your own text after the pictures, with {query}, {references} or our {instruction} in it",
    )
    group.add_argument(
        "--video-files", action="store_true", help="name each query's video in place of frames taken from it"
    )
    group, usual = parser.add_argument_group("sampling from videos"), Sampling()
    group.add_argument(
        "--task",
        choices=list(TASKS),
        action="append",
        help=f"may be repeated (default: those of {', '.join(USUAL_TASKS)} that can be built)",
    )
    group.add_argument("--seed", type=int, default=usual.seed, metavar="N", help="(%(default)s)")
    for name, meaning in (
        ("frames", "the most pictures in a row, the reference frame included (%(default)s)"),
        ("stride", "annotated frames from one picture to the next (half a second; less in a short video)"),
        ("objects", "the most objects in a pt or box row (%(default)s)"),
        (
            "rows_per_video",
            f"the most rows from one video, all tasks together ({USUAL_ROWS_PER_VIDEO}; of queries, all)",
        ),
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
    outputs, progress = _outputs(arguments), Progress(arguments.output)
    try:
        code = _build(arguments, outputs, progress)
    except UnfitLayout as error:
        raise CommandError(error) from None
    progress.discard()
    return code


def _build(
    arguments: argparse.Namespace, outputs: dict[str, tuple[str | None, str]], progress: Progress
) -> int:
    ledger = Ledger(warn, for_easyr1=arguments.format == "easyr1")
    share = (arguments.validation_share or _DEFAULT_SHARE) if arguments.validation else 0
    split = Split(share, is_for_training=side_in_name(os.path.basename(arguments.output or "")) is False)
    examples, has_own_split = find_examples(arguments, split, ledger, progress), False
    with ExitStack() as stack:
        writers = {side: stack.enter_context(open_writer(*output)) for side, output in outputs.items()}
        for example, official in stack.enter_context(closing(examples)):
            is_held_out = split.holds_out(example.split_key, official)
            has_own_split |= official is True
            side = "validation" if is_held_out and arguments.validation else "train"
            writers[side](example)
            ledger.add(example, side)
        if account := ledger.describe(list(outputs)):
            print(account, file=sys.stderr)
        if not ledger.rows:
            progress.discard()
        # Raised in here, so that no empty file takes the place of an earlier one.
        if not ledger.rows and ledger.skipped:
            raise CommandError("no rows were built", status.PROBLEM_FOUND)
        for task in arguments.task or [None]:
            if not ledger.count(kind=task):
                _refuse_or_warn(why_none(arguments, task, ledger), ledger)
    held_out = f"{arguments.path} is the dataset's own validation or test split"
    if has_own_split and not arguments.validation:
        warn(f"{held_out}: these rows are for evaluation, and not to train on")
    for side in outputs:
        if not ledger.count(side=side):
            why = held_out if has_own_split else "with so few videos, try another --validation-share"
            warn(f"warning: the {side} side is empty; {why}")
    return status.PROBLEM_FOUND if ledger.skipped else status.OK


def _refuse_or_warn(message: str, ledger: Ledger) -> None:
    if not ledger.rows:
        raise CommandError(message)
    warn(f"warning: {message}")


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


def _share(text: str) -> float:
    try:
        if 0 < (share := float(text)) < 1:
            return share
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1")
