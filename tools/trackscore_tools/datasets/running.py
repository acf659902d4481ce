"""Does a build's work here, on several cores or on a Ray cluster, and gives the results in order."""

import multiprocessing
import os
import pickle
import shutil
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from trackscore_server.sandbox.limits import die_with_parent_thread
from trackscore_tools.datasets.work import Done, Work
from trackscore_tools.files.text import replacing

# Enough that a slow video seldom leaves a process idle, and few enough that memory stays flat.
_AHEAD_FOR_EACH_CPU = 4


class Runner(NamedTuple):
    start: Callable[[Work], Callable[[], Done]]
    """Gives a function that waits for the result."""
    ahead: int
    """How many to have under way."""


@contextmanager
def on_this_machine(jobs: int) -> Iterator[Runner]:
    if jobs == 1:
        yield Runner(lambda work: work.run, 1)
        return
    # Not forked: a fork copies only one of the threads that FFmpeg and Arrow may have started.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_process)
    try:
        yield Runner(lambda work: pool.submit(work.run).result, _AHEAD_FOR_EACH_CPU * jobs)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def on_ray(address: str) -> Iterator[Runner]:
    import ray

    cluster: Any = ray
    cluster.init(address=address, log_to_driver=False)
    try:
        run, cpus = cluster.remote(_run), max(int(cluster.cluster_resources().get("CPU", 1)), 1)
        yield Runner(lambda work: partial(cluster.get, run.remote(work)), _AHEAD_FOR_EACH_CPU * cpus)
    finally:
        cluster.shutdown()


class Progress:
    """Keeps each video's result in a folder, so that a build which is interrupted need not do it again."""

    def __init__(self, output: str | None) -> None:
        is_file = output not in (None, "-") and (
            os.path.isfile(str(output)) or not os.path.exists(str(output))
        )
        self._folder = Path(str(output)).with_name(f".{Path(str(output)).name}.progress") if is_file else None
        self.resumed = 0

    def results(self, works: Iterable[Work], runner: Runner) -> Iterator[Done]:
        waiting: deque[Callable[[], Done]] = deque()
        for work in works:
            waiting.append(self._start(work, runner))
            if len(waiting) >= runner.ahead:
                yield waiting.popleft()()
        while waiting:
            yield waiting.popleft()()

    def discard(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self, work: Work, runner: Runner) -> Callable[[], Done]:
        if not self._folder:
            return runner.start(work)
        file = self._folder / work.fingerprint()
        # Reading a pickle can run code, so only this user's own are read.
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            if self._folder.stat().st_uid == os.getuid() and not self._folder.stat().st_mode & 0o077:
                done: Done = pickle.loads(file.read_bytes())
                if done.is_current():
                    self.resumed += 1
                    return lambda: done
        return partial(_kept, runner.start(work), file)


def _kept(wait: Callable[[], Done], file: Path) -> Done:
    done = wait()
    file.parent.mkdir(0o700, exist_ok=True)
    with replacing(file) as draft:
        draft.write_bytes(pickle.dumps(done))
    return done


def _run(work: Work) -> Done:
    return work.run()


def _start_process() -> None:
    # Ctrl-C is for the parent, which then stops its processes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    die_with_parent_thread()
