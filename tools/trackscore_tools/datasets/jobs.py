"""Builds each video as a job of its own: here, on several cores or on a Ray cluster, and only once."""

import hashlib
import multiprocessing
import os
import pickle
import shutil
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from trackscore import __version__
from trackscore_server.sandbox.limits import die_with_parent_thread
from trackscore_tools.datasets.annotations import QueriedVideo, Still
from trackscore_tools.datasets.builder import Builder
from trackscore_tools.datasets.context import CorruptFile, FoundVideo, Notes, file_version
from trackscore_tools.datasets.grounding import query_examples
from trackscore_tools.datasets.stills import still_examples
from trackscore_tools.datasets.tracking import tracking_examples
from trackscore_tools.datasets.whole import whole_examples
from trackscore_tools.datasets.writers import Example
from trackscore_tools.files.chats import pictures_of
from trackscore_tools.files.text import replacing

# Enough that a slow video seldom leaves a process idle, and few enough that memory stays flat.
_JOBS_AHEAD_FOR_EACH_CPU = 4


class JobResult(NamedTuple):
    examples: list[Example]
    notes: Notes
    is_held_out: bool | None = None
    """By the dataset's own split."""


@dataclass(frozen=True)
class Job:
    """Its result depends only on its fields and the files that they name, so any process can run it."""

    builder: Builder
    video: FoundVideo | QueriedVideo | list[Still]
    """Or else many pictures, since one is too little work for a job."""
    is_held_out: bool | None

    def run(self) -> JobResult:
        # A copy, so that the notes are this video's alone.
        builder = deepcopy(self.builder)
        try:
            if isinstance(self.video, FoundVideo) and builder.benchmark_rules:
                examples = list(whole_examples(self.video, builder))
            elif isinstance(self.video, FoundVideo):
                examples = list(tracking_examples(self.video, self.is_held_out, builder))
            elif isinstance(self.video, QueriedVideo):
                examples = list(query_examples(self.video, builder))
            else:
                examples = list(still_examples(self.video, builder))
        except CorruptFile as fault:
            builder.context.skip(fault)
            examples = []
        shown = (picture.path for example in examples for picture in pictures_of(example.chat))
        # The files and not their folder, which for COCO would have every job list all the pictures.
        builder.context.depend_on(*{Path(path) for path in shown if path})
        return JobResult(examples, builder.context.notes, self.is_held_out)


class JobRunner(NamedTuple):
    start: Callable[[Job], Callable[[], JobResult]]
    """Gives a function that waits for the result."""
    ahead: int
    """How many jobs to have under way."""


@contextmanager
def on_this_machine(processes: int) -> Iterator[JobRunner]:
    if processes <= 1:
        yield JobRunner(lambda job: job.run, 1)
        return
    # Not forked: a fork copies only one of the threads that FFmpeg and Arrow may have started.
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start_process)
    try:
        yield JobRunner(lambda job: pool.submit(job.run).result, _JOBS_AHEAD_FOR_EACH_CPU * processes)
    finally:
        pool.shutdown(cancel_futures=True)


def _start_process() -> None:
    # Ctrl-C is for the parent, which then stops its processes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    die_with_parent_thread()


@contextmanager
def on_ray(address: str) -> Iterator[JobRunner]:
    import ray

    cluster: Any = ray
    cluster.init(address=address, log_to_driver=False)
    try:
        run, cpus = (
            cluster.remote(lambda job: job.run()),
            max(int(cluster.cluster_resources().get("CPU", 1)), 1),
        )
        yield JobRunner(lambda job: partial(cluster.get, run.remote(job)), _JOBS_AHEAD_FOR_EACH_CPU * cpus)
    finally:
        cluster.shutdown()


class Checkpoints:
    """Keeps each job's result beside the output, so that an interrupted build need not run it again."""

    def __init__(self, output: str | None) -> None:
        self._folder: Path | None = None
        if output and output != "-" and (os.path.isfile(output) or not os.path.exists(output)):
            self._folder = Path(output).with_name(f".{Path(output).name}.progress")
        self.resumed = 0

    def results(self, jobs: Iterable[Job], runner: JobRunner) -> Iterator[JobResult]:
        """In the order of the jobs."""
        waiting: deque[Callable[[], JobResult]] = deque()
        for job in jobs:
            waiting.append(self._start(job, runner))
            if len(waiting) >= runner.ahead:
                yield waiting.popleft()()
        while waiting:
            yield waiting.popleft()()

    def discard(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self, job: Job, runner: JobRunner) -> Callable[[], JobResult]:
        if not self._folder:
            return runner.start(job)
        file = self._folder / hashlib.sha256(pickle.dumps((__version__, job))).hexdigest()
        # Reading a pickle can run code, so only this user's own are read.
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            if self._folder.stat().st_uid == os.getuid() and not self._folder.stat().st_mode & 0o077:
                result: JobResult = pickle.loads(file.read_bytes())
                if all(file_version(path) == then for path, then in result.notes.file_versions.items()):
                    self.resumed += 1
                    return lambda: result
        return partial(_saved, runner.start(job), file)


def _saved(wait: Callable[[], JobResult], file: Path) -> JobResult:
    result = wait()
    file.parent.mkdir(0o700, exist_ok=True)
    with replacing(file) as draft:
        draft.write_bytes(pickle.dumps(result))
    return result
