"""The examples that `trackscore build` gets from each kind of source, and the flags that suit each."""

import argparse
import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from copy import deepcopy
from dataclasses import fields, replace
from pathlib import Path

from loky import cpu_count
from tqdm import tqdm

from trackscore_server.verifiers.tracks.formats.qwen import QWEN_CELL_PIXELS, QWEN_LEAST_PIXELS
from trackscore_server.verifiers.tracks.options import TASKS
from trackscore_tools.cli import status
from trackscore_tools.cli.progress import warn
from trackscore_tools.cli.status import CommandError
from trackscore_tools.datasets.builder import DEFAULT_FORMAT, IN_PIXELS, Builder, UnfitTemplate
from trackscore_tools.datasets.captions import caption_example
from trackscore_tools.datasets.context import CorruptFile, ReadContext
from trackscore_tools.datasets.grounding import TUBE_TASK
from trackscore_tools.datasets.jobs import Checkpoints, Job, JobResult, on_ray, on_this_machine
from trackscore_tools.datasets.pictures import EASYR1_LEAST_PIXELS, Resizer
from trackscore_tools.datasets.questions import question_example, record_examples
from trackscore_tools.datasets.reading import find_files, read_text
from trackscore_tools.datasets.sampler import Sampling
from trackscore_tools.datasets.sources import QUERY_SOURCES, SOURCES, STILL_SOURCES
from trackscore_tools.datasets.splits import Split, official_side, side_by_path, without_leaks
from trackscore_tools.datasets.videos import locate_movies

QUESTION_SOURCES = {"qa": question_example, "caprl": caption_example}
USUAL_TASKS = ("pt", "box", "ref")
# Starting a process takes about a second, which fewer videos would not earn back.
_VIDEOS_FOR_EACH_PROCESS = 8
_STILLS_IN_A_JOB = 200


def build_examples(
    arguments: argparse.Namespace, split: Split, checkpoints: Checkpoints
) -> Generator[JobResult, None, None]:
    # Rows hold full paths, since a trainer's workers start in folders of their own.
    frames_dir, videos_dir = (
        Path(os.path.abspath(given)) if given else None
        for given in (arguments.frames_dir, arguments.videos_dir)
    )
    beside_output = Path(os.path.abspath(arguments.output or "-")).parent / "frames"
    path, extracted_dir = Path(os.path.abspath(arguments.path)), frames_dir or beside_output
    if videos_dir and not videos_dir.is_dir():
        raise CommandError(f"--videos-dir {arguments.videos_dir} is not a folder")
    context = ReadContext(path, frames_dir, videos_dir, extracted_dir, arguments.masklets, arguments.whole)

    in_pixels = arguments.answer_format in IN_PIXELS
    if in_pixels and arguments.max_side and arguments.max_side < 4 * QWEN_CELL_PIXELS:
        raise CommandError(f"--max-side must be {4 * QWEN_CELL_PIXELS} or more for {arguments.answer_format}")
    least_pixels = EASYR1_LEAST_PIXELS if arguments.format == "easyr1" else QWEN_LEAST_PIXELS
    # Never under --frames-dir, which may be the dataset's own folder.
    resizer = Resizer(beside_output / "resized", arguments.max_side, in_pixels, least_pixels)
    if arguments.source in QUESTION_SOURCES:
        yield from _questions(arguments, split, context, resizer)
        return

    try:
        template = None if arguments.prompt is None else read_text(Path(arguments.prompt)).strip()
    except CorruptFile as fault:
        raise CommandError(f"--prompt {fault}") from None
    builder = Builder(
        dataset=arguments.source,
        task_names=[name for name in TASKS if name in (arguments.task or USUAL_TASKS)],
        format_name=IN_PIXELS.get(arguments.answer_format, arguments.answer_format or DEFAULT_FORMAT),
        template=template,
        video_files=arguments.video_files,
        sampling=Sampling(**{field.name: getattr(arguments, field.name) for field in fields(Sampling)}),
        resizer=resizer,
        split=split,
        context=deepcopy(context),
    )
    name, unit = arguments.source, "videos"
    if arguments.whole:
        builder = _for_whole(arguments, builder)
    if name in SOURCES:
        jobs, looks_for = _tracking_jobs(arguments, context, builder), SOURCES[name].looks_for
    elif name in QUERY_SOURCES:
        jobs, looks_for = _query_jobs(arguments, context, builder), QUERY_SOURCES[name].looks_for
    else:
        jobs, looks_for = _still_jobs(arguments, context, builder), STILL_SOURCES[name].looks_for
        unit = "sets of pictures"
    if not (jobs or context.notes.corrupt or context.notes.left_out):
        raise CommandError(f"no {unit} found in {arguments.path}: {name} reads {looks_for}")
    yield JobResult([], context.notes)
    yield from _run(jobs, unit, arguments, checkpoints)


def _for_whole(arguments: argparse.Namespace, builder: Builder) -> Builder:
    """With the one task and the rules of the source's benchmark."""
    name, usual = arguments.source, Sampling()
    # A query about time still shows a model some frames of its video.
    sampling = ["rows_per_video"] if name in QUERY_SOURCES else [field.name for field in fields(Sampling)]
    for flag in (
        *(key for key in sampling if getattr(arguments, key) != getattr(usual, key)),
        *["validation"] * bool(arguments.validation),
    ):
        raise CommandError(
            f"--whole takes no --{flag.replace('_', '-')}: its rows hold everything, to evaluate on"
        )
    if arguments.format == "sft":
        raise CommandError("--whole rows are to evaluate on, and --format sft is to train on")
    if name in QUERY_SOURCES:
        if QUERY_SOURCES[name].has_tubes:
            raise CommandError(
                f"{name} takes no --whole: with --video-files, its rows have every second of a tube"
            )
        return builder
    offered = (SOURCES.get(name) or STILL_SOURCES[name]).whole
    if not offered:
        raise CommandError(
            f"{name} takes no --whole: its benchmark's figure, mAP, needs a score for each box"
        )
    task, *more = dict.fromkeys(arguments.task or list(offered)[:1])
    if more or task not in offered:
        raise CommandError(f"with --whole, {name} gives rows of one task: {' or '.join(offered)}")
    if why := builder.cannot_express(TASKS[task]):
        raise CommandError(why)
    if builder.answer_format.one_object and offered[task] == "mot":
        raise CommandError(
            f"--answer-format {builder.format_name} follows one object, and these rows have many"
        )
    return replace(builder, task_names=[task], benchmark_rules=offered[task])


def _run(
    jobs: Sequence[Job], unit: str, arguments: argparse.Namespace, checkpoints: Checkpoints
) -> Iterator[JobResult]:
    processes = arguments.jobs or min(cpu_count(), len(jobs) // _VIDEOS_FOR_EACH_PROCESS)
    with on_ray(arguments.ray) if arguments.ray else on_this_machine(min(processes, len(jobs))) as runner:
        results = checkpoints.results(jobs, runner)
        try:
            yield from tqdm(results, total=len(jobs), unit=f" {unit}", disable=None, leave=False)
        except UnfitTemplate as error:
            raise CommandError(f"--prompt {arguments.prompt}: {error}") from None
        except BrokenProcessPool:
            raise CommandError("a process of the build was killed; run it again, with fewer --jobs") from None
    if checkpoints.resumed:
        warn(f"resumed: {checkpoints.resumed:,} {unit} were done already")


def _tracking_jobs(arguments: argparse.Namespace, context: ReadContext, builder: Builder) -> list[Job]:
    source = SOURCES[arguments.source]
    _refuse(
        arguments,
        "video_files",
        *["videos_dir"] * (not source.names_movies),
        why="its rows show chosen frames",
    )

    def obstacle(name: str) -> str | None:
        if not arguments.whole and (why := source.lacks(TASKS[name])):
            return f"{arguments.source} cannot give {name} rows: {why}"
        return builder.cannot_express(TASKS[name])

    possible = [name for name in builder.task_names if not obstacle(name)]
    if not possible or (arguments.task and possible != builder.task_names):
        raise CommandError("; ".join(filter(None, map(obstacle, builder.task_names))))
    if arguments.frames < 2 and any(TASKS[name].has_reference for name in possible):
        raise CommandError(
            "--frames must be at least 2 for pt, box and mask rows: the first is the reference"
        )
    builder = replace(builder, task_names=possible)
    try:
        videos = source.find_videos(context)
    except CorruptFile as fault:
        # Such as a list of the held-out videos, without which no row is safe to train on.
        raise CommandError(fault, status.PROBLEM_FOUND) from None
    # A user who names a test folder wants its rows. One whose videos are on a test list may not know that.
    is_listed = not arguments.whole and any(video.is_held_out for video in videos)
    split = replace(builder.split, is_for_training=True) if is_listed else builder.split
    sided = [(video, official_side(video, context.path)) for video in videos]
    return [Job(builder, video, side) for video, side in split.chosen(sided, "videos", context)]


def _query_jobs(arguments: argparse.Namespace, context: ReadContext, builder: Builder) -> list[Job]:
    source = QUERY_SOURCES[arguments.source]
    if not source.has_tubes:
        _refuse(arguments, "task", "answer_format", why="it has time spans, which are read in any form")
    elif set(arguments.task or ()) - {TUBE_TASK.name}:
        raise CommandError(f"{arguments.source} gives only {TUBE_TASK.name} rows")
    elif why := builder.cannot_express(TUBE_TASK):
        raise CommandError(why)
    if arguments.video_files and (builder.resizer.for_qwen or arguments.max_side):
        raise CommandError(
            "with --video-files the trainer sizes the frames, so their pixels cannot be set here"
        )
    videos = source.find_queries(context)
    locate_movies(videos, context)
    sided, leaks = without_leaks(videos, lambda video: video.movie)
    for video in leaks:
        context.leave_out("training queries about a video that is also held out", len(video.queries))
    return [Job(builder, video, side) for video, side in builder.split.chosen(sided, "videos", context)]


def _still_jobs(arguments: argparse.Namespace, context: ReadContext, builder: Builder) -> list[Job]:
    _refuse(arguments, "video_files", "videos_dir", "stride", why="it has single pictures")
    # Boxes, unless the model can only point.
    names = arguments.task or ["ref" if builder.cannot_express(TASKS["ref_box"]) else "ref_box"]
    for task in map(TASKS.__getitem__, names):
        if task.has_reference and task.name != "mask":
            raise CommandError(f"{arguments.source} cannot give {task.name} rows: it has single pictures")
        if why := builder.cannot_express(task):
            raise CommandError(why)
    builder = replace(builder, task_names=list(dict.fromkeys(names)))
    stills = STILL_SOURCES[arguments.source].find_stills(context, builder.sampling)
    # By path, since the splits of an export may number their pictures alike.
    sided, leaks = without_leaks(stills, lambda still: still.path)
    for still in leaks:
        context.leave_out("training texts about a picture that is also held out", len(still.sought))
    chosen, jobs = builder.split.chosen(sided, "pictures", context), []
    for side in dict.fromkeys(side for _, side in chosen):
        own = [still for still, its_side in chosen if its_side is side]
        jobs += [
            Job(builder, own[i : i + _STILLS_IN_A_JOB], side) for i in range(0, len(own), _STILLS_IN_A_JOB)
        ]
    return jobs


def _questions(
    arguments: argparse.Namespace, split: Split, context: ReadContext, resizer: Resizer
) -> Iterator[JobResult]:
    why = "a question set has no tracks, and each question brings its own prompt and answer"
    _refuse(arguments, "task", "answer_format", "prompt", "whole", why=why)
    written = {os.path.realpath(path) for path in (arguments.output, arguments.validation) if path}
    # Beside those, a .json file is a dataset's description or the like.
    found = find_files(context.path, ".parquet", ".jsonl", ".jsonl.gz", ".ndjson")
    found = [file for file in found if os.path.realpath(file) not in written]
    if not (files := found or find_files(context.path, ".json", ".json.gz")):
        raise CommandError(f"no .parquet, .jsonl or .json file found in {arguments.path}")
    sided = split.chosen([(file, side_by_path(file, context.path)) for file in files], "files", context)
    results = (
        JobResult([example], context.notes, side)
        for file, side in sided
        for example in record_examples(file, QUESTION_SOURCES[arguments.source], context, resizer)
    )
    yield from tqdm(results, unit=" rows", disable=None, leave=False)
    yield JobResult([], context.notes)


def _refuse(arguments: argparse.Namespace, *names: str, why: str) -> None:
    for name in names:
        if getattr(arguments, name):
            raise CommandError(f"{arguments.source} takes no --{name.replace('_', '-')}: {why}")
