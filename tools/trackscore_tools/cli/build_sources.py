"""The examples that `trackscore build` gets from each kind of source, and the flags that suit each."""

import argparse
import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import fields, replace
from pathlib import Path

from loky import cpu_count
from tqdm import tqdm

from trackscore_server.verifiers.tracks.formats import format_named
from trackscore_server.verifiers.tracks.options import TASKS, Task
from trackscore_tools.cli import status
from trackscore_tools.cli.progress import warn
from trackscore_tools.cli.status import CommandError
from trackscore_tools.datasets.annotations import CorruptFile, Notes, Reading
from trackscore_tools.datasets.builder import DEFAULT_FORMAT, IN_PIXELS
from trackscore_tools.datasets.footage import find_footage
from trackscore_tools.datasets.grounding import TUBE_TASK
from trackscore_tools.datasets.ledger import Ledger
from trackscore_tools.datasets.prompts import Prompter, UnfitTemplate
from trackscore_tools.datasets.questions import find_question_files, question_examples
from trackscore_tools.datasets.reading import read_text
from trackscore_tools.datasets.resizing import EASYR1_LEAST_PIXELS, Resizer
from trackscore_tools.datasets.running import Progress, on_ray, on_this_machine
from trackscore_tools.datasets.sampler import Sampling
from trackscore_tools.datasets.sources import QUERY_SOURCES, SOURCES
from trackscore_tools.datasets.splits import HELD_OUT, Split, official_side, side_by_path
from trackscore_tools.datasets.tracking import NO_CLIP
from trackscore_tools.datasets.work import Clips, Queries, Recipe, Work
from trackscore_tools.datasets.writers import Example
from trackscore_tools.rows.pictures import QWEN_CELL_PIXELS, QWEN_LEAST_PIXELS

QUESTIONS = "qa"
USUAL_TASKS = ("pt", "box", "ref")
# Starting a process takes about a second, which so few videos would not earn back.
_VIDEOS_FOR_EACH_JOB = 8
Sided = tuple[Example, bool | None]
"""With whether its dataset holds it out, if that says."""


def find_examples(
    arguments: argparse.Namespace, split: Split, ledger: Ledger, progress: Progress
) -> Generator[Sided, None, None]:
    # Rows hold full paths, since a trainer's workers start in folders of their own.
    frames_dir, videos_dir = (
        Path(os.path.abspath(given)) if given else None
        for given in (arguments.frames_dir, arguments.videos_dir)
    )
    beside_output = Path(os.path.abspath(arguments.output or "-")).parent / "frames"
    path, extracted_dir = Path(os.path.abspath(arguments.path)), frames_dir or beside_output
    if videos_dir and not videos_dir.is_dir():
        raise CommandError(f"--videos-dir {arguments.videos_dir} is not a folder")
    reading = Reading(path, frames_dir, videos_dir, extracted_dir, arguments.masklets)

    in_pixels = arguments.answer_format in IN_PIXELS
    if in_pixels and arguments.max_side and arguments.max_side < 4 * QWEN_CELL_PIXELS:
        raise CommandError(f"--max-side must be {4 * QWEN_CELL_PIXELS} or more for {arguments.answer_format}")
    least_pixels = EASYR1_LEAST_PIXELS if arguments.format == "easyr1" else QWEN_LEAST_PIXELS
    # Never under --frames-dir, which may be the dataset's own folder.
    resizer = Resizer(beside_output / "resized", arguments.max_side, in_pixels, least_pixels)
    if arguments.source == QUESTIONS:
        for sided in _questions(arguments, split, reading, resizer):
            ledger.take(reading.notes)
            yield sided
        ledger.take(reading.notes)
        return

    name = IN_PIXELS.get(arguments.answer_format, arguments.answer_format or DEFAULT_FORMAT)
    sampling = Sampling(**{field.name: getattr(arguments, field.name) for field in fields(Sampling)})
    recipe = Recipe(
        arguments.source,
        name,
        resizer,
        _prompter(arguments),
        sampling,
        split,
        replace(reading, notes=Notes()),
    )
    works = (_clips if arguments.source in SOURCES else _queries)(arguments, reading, recipe)
    ledger.take(reading.notes)
    if not works and not ledger.skipped and not ledger.left_out:
        looks_for = (SOURCES.get(arguments.source) or QUERY_SOURCES[arguments.source]).looks_for
        raise CommandError(f"no videos found in {arguments.path}: {arguments.source} reads {looks_for}")
    yield from _run(works, arguments, ledger, progress)


def _run(
    works: Sequence[tuple[Work, bool | None]],
    arguments: argparse.Namespace,
    ledger: Ledger,
    progress: Progress,
) -> Iterator[Sided]:
    jobs = arguments.jobs or min(cpu_count(), len(works) // _VIDEOS_FOR_EACH_JOB)
    with on_ray(arguments.ray) if arguments.ray else on_this_machine(max(min(jobs, len(works)), 1)) as runner:
        results = progress.results((work for work, _ in works), runner)
        try:
            for (_, is_held_out), done in zip(
                tqdm(works, unit=" videos", disable=None, leave=False), results, strict=True
            ):
                ledger.take(done.notes)
                yield from ((example, is_held_out) for example in done.examples)
        except UnfitTemplate as error:
            raise CommandError(f"--prompt {arguments.prompt}: {error}") from None
        except BrokenProcessPool:
            raise CommandError("a process of the build was killed; run it again, with fewer --jobs") from None
    if progress.resumed:
        warn(f"resumed: {progress.resumed:,} videos were done already")


def why_none(arguments: argparse.Namespace, task: str | None, ledger: Ledger) -> str:
    if not ledger.rows and any(cause.endswith(HELD_OUT) for cause in ledger.left_out):
        return "no rows were built: the dataset's own validation and test splits never go among training rows"
    if arguments.source == QUESTIONS:
        return "no rows were built: no question can be scored by a rule"
    if arguments.source in QUERY_SOURCES:
        return "no rows were built: every query was left out"
    if task and not TASKS[task].has_reference:
        return f"no {task} rows were built: they need text, from {SOURCES[arguments.source].phrases_from}"
    if ledger.left_out.keys() - {NO_CLIP} and not ledger.rows:
        return "no rows were built: see what was left out"
    needs = "a mask" if task and TASKS[task].geometry.needs_masks else "a mask or a box"
    return (
        f"no {task or 'tracking'} rows were built: they need an object with {needs} in two frames of a clip"
    )


def _prompter(arguments: argparse.Namespace) -> Prompter:
    try:
        return Prompter(None if arguments.prompt is None else read_text(Path(arguments.prompt)).strip())
    except ValueError as error:
        raise CommandError(f"--prompt {arguments.prompt}: {error}") from None


def _refuse(arguments: argparse.Namespace, *names: str, why: str) -> None:
    for name in names:
        if getattr(arguments, name):
            raise CommandError(f"{arguments.source} takes no --{name.replace('_', '-')}: {why}")


def _clips(
    arguments: argparse.Namespace, reading: Reading, recipe: Recipe
) -> Sequence[tuple[Work, bool | None]]:
    _refuse(arguments, "video_files", "videos_dir", why="its rows show chosen frames")
    source = SOURCES[arguments.source]

    def hindrance(task: Task) -> str | None:
        if why := source.lacks(task):
            return f"{arguments.source} cannot give {task.name} rows: {why}"
        return _cannot_express(recipe, task)

    wanted = [task for name, task in TASKS.items() if name in (arguments.task or USUAL_TASKS)]
    tasks = [task for task in wanted if not hindrance(task)]
    if not tasks or (arguments.task and tasks != wanted):
        raise CommandError("; ".join(filter(None, map(hindrance, wanted))))
    if recipe.sampling.frames < 2 and any(task.has_reference for task in tasks):
        raise CommandError("--frames must be at least 2 for pt and box rows: the first is the reference")
    try:
        found = source.find_videos(reading)
    except CorruptFile as fault:
        # Such as a list of the held-out videos, without which no row is safe to train on.
        raise CommandError(fault, status.PROBLEM_FOUND) from None
    names, is_listed = [task.name for task in tasks], any(video.is_held_out for video in found)
    # The user may not know what a list holds out, so those videos are never taken for the ones wanted.
    split = replace(recipe.split, is_for_training=True) if is_listed else recipe.split
    sided = split.chosen([(video, official_side(video, reading.path)) for video in found], "videos", reading)
    return [(Clips(recipe, video, names, side), side) for video, side in sided]


def _queries(
    arguments: argparse.Namespace, reading: Reading, recipe: Recipe
) -> Sequence[tuple[Work, bool | None]]:
    source = QUERY_SOURCES[arguments.source]
    if not source.has_tubes:
        _refuse(arguments, "task", "answer_format", why="it has time spans, which are read in any form")
    elif set(arguments.task or ()) - {TUBE_TASK.name}:
        raise CommandError(f"{arguments.source} gives only {TUBE_TASK.name} rows")
    elif why := _cannot_express(recipe, TUBE_TASK):
        raise CommandError(why)
    if arguments.video_files and (recipe.resizer.for_qwen or arguments.max_side):
        raise CommandError(
            "with --video-files the trainer sizes the frames, so their pixels cannot be set here"
        )
    videos = source.find_queries(reading)
    pairs = list(zip(videos, find_footage(videos, reading), strict=True))
    held_out, sided = {footage.file for video, footage in pairs if video.is_held_out}, []
    for video, footage in pairs:
        if video.is_held_out or footage.file not in held_out:
            sided.append((Queries(recipe, video, footage, arguments.video_files), video.is_held_out))
        else:
            reading.leave_out("training queries about a video that is also held out", len(video.queries))
    return recipe.split.chosen(sided, "videos", reading)


def _cannot_express(recipe: Recipe, task: Task) -> str | None:
    if task.geometry in format_named(recipe.format_name).geometries:
        return None
    return f"--answer-format {recipe.format_name} has no {task.geometry.noun}, which {task.name} rows ask for"


def _questions(
    arguments: argparse.Namespace, split: Split, reading: Reading, resizer: Resizer
) -> Iterator[Sided]:
    why = "a question set has no tracks, and each question brings its own prompt and answer"
    _refuse(arguments, "task", "answer_format", "prompt", why=why)
    written = {os.path.realpath(path) for path in (arguments.output, arguments.validation) if path}
    files = [file for file in find_question_files(reading.path) if os.path.realpath(file) not in written]
    if not files:
        raise CommandError(f"no .parquet or .jsonl file found in {arguments.path}")
    sided = split.chosen([(file, side_by_path(file, reading.path)) for file in files], "files", reading)
    examples = (
        (example, side) for file, side in sided for example in question_examples(file, reading, resizer)
    )
    yield from tqdm(examples, unit=" rows", disable=None, leave=False)
