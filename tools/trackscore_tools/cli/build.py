"""trackscore build"""

import argparse
import math
import os
import sys
from collections import Counter
from contextlib import ExitStack, closing

from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.formats.qwen import QWEN_LEAST_PIXELS
from trackscore_server.verifiers.tracks.options import TASKS
from trackscore_tools.cli import status
from trackscore_tools.cli.build_sources import QUESTION_SOURCES, USUAL_TASKS, build_examples
from trackscore_tools.cli.options import check_files, positive
from trackscore_tools.cli.progress import warn
from trackscore_tools.cli.status import CommandError
from trackscore_tools.datasets.builder import DEFAULT_FORMAT, FORMAT_NAMES
from trackscore_tools.datasets.context import Notes
from trackscore_tools.datasets.jobs import Checkpoints
from trackscore_tools.datasets.pictures import EASYR1_LEAST_PIXELS
from trackscore_tools.datasets.sampler import USUAL_ROWS_PER_VIDEO, Sampling
from trackscore_tools.datasets.sources import QUERY_SOURCES, SOURCES, STILL_SOURCES
from trackscore_tools.datasets.splits import HELD_OUT, Split, side_in_name
from trackscore_tools.datasets.tracking import NO_CLIP
from trackscore_tools.datasets.writers import LAYOUTS, Example, UnfitLayout, layout_for, open_writer
from trackscore_tools.files.chats import pictures_of, videos_of
from trackscore_tools.terminal import format_table

_DEFAULT_SHARE = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        choices=[*SOURCES, *STILL_SOURCES, *QUERY_SOURCES, *QUESTION_SOURCES],
        help="the format; davis also reads YouTube-VOS, youtube-vis SA-Co, and qa question sets",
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
        "--whole",
        action="store_true",
        help="rows to evaluate on: each sequence with all that its benchmark counts",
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
        choices=FORMAT_NAMES,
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
        help=f"may be repeated (default: those of {', '.join(USUAL_TASKS)} that can be built; "
        "for single pictures, ref_box)",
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
    outputs, checkpoints = _outputs(arguments), Checkpoints(arguments.output)
    share = (arguments.validation_share or _DEFAULT_SHARE) if arguments.validation else 0
    is_for_training = side_in_name(os.path.basename(arguments.output or "")) is False
    split = Split(share, is_for_training, is_for_evaluation=arguments.whole)
    counts, has_own_split = _BuildCounts(for_easyr1=arguments.format == "easyr1"), False
    with ExitStack() as stack:
        writers = {side: stack.enter_context(open_writer(*output)) for side, output in outputs.items()}
        for examples, notes, official in stack.enter_context(
            closing(build_examples(arguments, split, checkpoints))
        ):
            counts.take(notes)
            for example in examples:
                has_own_split |= official is True
                is_held_out = arguments.validation and split.holds_out(example.split_key, official)
                side = "validation" if is_held_out else "train"
                try:
                    writers[side](example)
                except UnfitLayout as error:
                    raise CommandError(error) from None
                counts.add(example, side)
        counts.show(list(outputs))
        missing = [
            _why_none(arguments, task, counts)
            for task in arguments.task or [None]
            if not counts.count(kind=task)
        ]
        if not counts.rows:
            checkpoints.discard()
            # Raised in here, so that no empty file takes the place of an earlier one.
            if counts.skipped:
                raise CommandError("no rows were built", status.PROBLEM_FOUND)
            raise CommandError(missing[0])
    checkpoints.discard()

    for message in missing:
        warn(f"warning: {message}")
    held_out = f"{arguments.path} is the dataset's own validation or test split"
    if has_own_split and not (arguments.validation or arguments.whole):
        warn(f"{held_out}: these rows are for evaluation, and not to train on")
    for side in outputs:
        if not counts.count(side=side):
            why = held_out if has_own_split else "with so few videos, try another --validation-share"
            warn(f"warning: the {side} side is empty; {why}")
    return status.PROBLEM_FOUND if counts.skipped else status.OK


class _BuildCounts:
    """Counts what was built, left out and skipped, and warns once of each problem that the rows have."""

    def __init__(self, *, for_easyr1: bool) -> None:
        self.rows: Counter[tuple[str, str]] = Counter()
        """By kind and side."""
        self.left_out: Counter[str] = Counter()
        self.skipped = self.judged = 0
        self._warns_of_size, self._warns_of_prompts = for_easyr1, True
        self._hints = {
            "pictures": "--frames-dir, or --videos-dir for frames of video files",
            "videos": "--videos-dir",
        }
        """For the kinds of file that have not yet been reported as missing."""

    def add(self, example: Example, side: str) -> None:
        self.rows[example.kind, side] += 1
        self.judged += example.needs_judge
        if "benchmark_rules" in example.row:
            self._warn_about_whole(example)
        size = example.row.get("answer_size")
        if self._warns_of_size and size and math.prod(size) < EASYR1_LEAST_PIXELS:
            self._warns_of_size = False
            warn(
                f"warning: --max-side gives pictures of {size[0]} x {size[1]}. EasyR1 enlarges those by "
                "default, and the model then answers in other pixels: "
                f"train with data.min_pixels={QWEN_LEAST_PIXELS}"
            )
        for what, shown in (("pictures", pictures_of(example.chat)), ("videos", videos_of(example.chat))):
            absent = (item.path for item in shown if item.path and not os.path.isfile(item.path))
            if what in self._hints and (path := next(absent, None)):
                warn(
                    f"warning: {what} are missing, such as {path}. "
                    f"Rows name the places where they belong; see {self._hints.pop(what)}"
                )

    def _warn_about_whole(self, example: Example) -> None:
        name, objects, limits = example.row["source_id"], example.row["objects"], Limits()
        if not example.chat and self._warns_of_prompts:
            self._warns_of_prompts = False
            warn(
                f"warning: the size of the pictures is unknown, as for {name}. Such rows can take a "
                "tracker's results, but have no prompt for a model; see --frames-dir"
            )
        frames = [target["frame"] for item in objects for target in item["targets"]]
        for what, count in (
            ("objects", len(objects)),
            ("targets", len(frames)),
            ("frames", len(set(frames))),
        ):
            if count > getattr(limits, f"max_{what}"):
                warn(
                    f"warning: {name} has {count:,} {what}: "
                    f"to score it, raise limits.max_{what} with --config"
                )

    def take(self, notes: Notes) -> None:
        """Empties the notes, so that they can be taken again as a reader adds to them."""
        for fault in notes.corrupt:
            warn(f"skipped {fault}")
        self.skipped += len(notes.corrupt)
        self.left_out += notes.left_out
        notes.corrupt.clear()
        notes.left_out.clear()

    def count(self, *, kind: str | None = None, side: str | None = None) -> int:
        return sum(n for key, n in self.rows.items() if kind in (None, key[0]) and side in (None, key[1]))

    def show(self, sides: list[str]) -> None:
        if self.rows:
            table = [["task", *(sides if len(sides) > 1 else ["rows"])]]
            for kind in (*sorted({kind for kind, _ in self.rows}), None):
                table.append([kind or "all", *(f"{self.count(kind=kind, side=side):,}" for side in sides)])
            print(format_table(table), file=sys.stderr)
        if self.judged:
            warn(f"rows for which the server's configuration needs a [judge] table: {self.judged:,}")
        for what, count in self.left_out.most_common():
            warn(f"left out {what}: {count:,}")
        if self.skipped:
            warn(f"skipped as corrupt: {self.skipped:,}")


def _why_none(arguments: argparse.Namespace, task: str | None, counts: _BuildCounts) -> str:
    if not counts.rows and any(cause.endswith(HELD_OUT) for cause in counts.left_out):
        return "no rows were built: the dataset's own validation and test splits never go among training rows"
    if arguments.source in QUESTION_SOURCES:
        return "no rows were built: every question was left out"
    if arguments.source not in SOURCES:
        return f"no {f'{task} ' * bool(counts.rows)}rows were built: every query was left out"
    if task and (TASKS[task].free_ids or (arguments.whole and task == "seg")):
        return f"no {task} rows were built: they need text, from {SOURCES[arguments.source].phrases_from}"
    if (arguments.whole or counts.left_out.keys() - {NO_CLIP}) and not counts.rows:
        return "no rows were built: see what was left out"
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
    try:
        return {side: (path, layout_for(path, arguments.format)) for side, path in paths.items()}
    except UnfitLayout as error:
        raise CommandError(f"--{error}" + ": add -o FILE.parquet" * (not arguments.output)) from None


def _share(text: str) -> float:
    try:
        if 0 < (share := float(text)) < 1:
            return share
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1")
