"""Shares a few processes among many callers, so that slow calls do not hold up quick ones.

There are two lanes, each first come, first served. A call starts in the quick lane and moves to the slow
one when it turns out slow. A caller has one call under way at a time, so callers take turns.

The pool's own threads do all the work. A scoring thread can block on a client that does not read, so it
must not hold a place; and it is short-lived, so it must not start a process.
"""

import pickle
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from trackscore_server.verifiers.pool.process import STALL_SECONDS, Lost, PoolError, Process

_QUICK_SECONDS = 0.5
_POLL_SECONDS = 0.1
_ATTEMPTS = 3
# A process that gets less than this share of a CPU is not working.
_LEAST_CPU_SHARE = 0.05


@dataclass
class _Job:
    request: bytes
    cpu_seconds: float
    slow: bool
    """Which lane it is in."""
    process: Process | None = None
    attempts: int = 0
    was_slow: bool = False
    withdrawn: bool = False
    value: Any = None
    error: Exception | None = None
    done: threading.Event = field(default_factory=threading.Event)


class Pool:
    """Calls the functions of `module` in up to `2 * width` processes, which start on first use."""

    def __init__(self, module: str, *, width: int, memory_bytes: int) -> None:
        self._module, self._width, self._memory_bytes = module, width, memory_bytes
        # Both are keyed by whether the lane is the slow one.
        self._lanes = {slow: ThreadPoolExecutor(width, thread_name_prefix="pool") for slow in (False, True)}
        self._job_counts = {False: 0, True: 0}
        self._lock = threading.Lock()
        self._idle: list[Process] = []
        self._closed = False

    def caller(self, keep_alive: Callable[[], None]) -> Callable[..., Any]:
        """Gives `call(function_name, *arguments, cpu_seconds=...)`, for the calls of one group.

        The function sets its own `cpu_limit`; `cpu_seconds` is the most that those add up to.
        `call` raises `OutOfTime` or `CallFailed` for what the arguments caused, and else `PoolError`.
        """
        slow = False

        def call(function: str, *arguments: object, cpu_seconds: float) -> Any:
            nonlocal slow
            keep_alive()
            job = _Job(pickle.dumps((function, arguments)), cpu_seconds, slow)
            with self._lock:
                self._enqueue(job)
            try:
                while not job.done.wait(_POLL_SECONDS):
                    keep_alive()
            finally:
                job.withdrawn = True
            # Slow calls come in runs, which would otherwise clog the quick lane for a moment each.
            slow = job.was_slow
            if job.error:
                raise job.error
            return job.value

        return call

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for lane in self._lanes.values():
            lane.shutdown()
        while self._idle:
            self._idle.pop().kill()

    def _enqueue(self, job: _Job) -> None:
        if self._closed:
            raise PoolError("the pool is closed")
        self._lanes[job.slow].submit(self._run, job)
        self._job_counts[job.slow] += 1

    def _run(self, job: _Job) -> None:
        try:
            while not self._attempt(job):
                with self._lock:
                    if self._move_to_slow_lane(job):
                        return
        except Exception as error:
            job.error = error
        self._release(job)
        with self._lock:
            self._job_counts[job.slow] -= 1
        job.done.set()

    def _attempt(self, job: _Job) -> bool:
        """Whether the job has its value. It returns without one while the job is slow in the quick lane."""
        while True:
            try:
                process = job.process or self._begin(job)
                while not self._wait(process, job):
                    job.was_slow = process.busy_seconds > _QUICK_SECONDS
                    if job.was_slow and not job.slow:
                        return False
                job.value = process.receive()
                return True
            except Lost:
                self._release(job)
                job.attempts += 1
                if job.attempts == _ATTEMPTS:
                    raise

    def _begin(self, job: _Job) -> Process:
        self._check_wanted(job)
        job.process = process = self._take_idle(job) or self._spawn()
        if not process.started:
            while not self._wait(process, job):
                pass
            process.receive()
        process.send(job.request)
        with self._lock:
            # Should this call hang, the next one need not wait for a process to start.
            if not self._idle and self._has_room():
                self._idle.append(self._spawn())
        return process

    def _has_room(self) -> bool:
        """Whether there can be a spare process, beside one for each job under way."""
        return min(self._job_counts.values()) < self._width

    def _take_idle(self, job: _Job) -> Process | None:
        with self._lock:
            # The spare is for quick calls: a slow one can afford to wait for a start.
            spares = 1 if job.slow and self._has_room() else 0
            while len(self._idle) > spares:
                # The last one used has the warmest caches, and most likely this caller's gold in them.
                process = self._idle.pop()
                if not process.has_ended():
                    return process
                process.kill()
        return None

    def _wait(self, process: Process, job: _Job) -> bool:
        if process.has_replied(wait_seconds=_POLL_SECONDS):
            return True
        self._check_wanted(job)
        if process.busy_seconds > STALL_SECONDS + job.cpu_seconds / _LEAST_CPU_SHARE:
            process.reusable = False
            raise PoolError(f"a pool process gave no answer in {process.busy_seconds:.0f} s")
        return False

    def _check_wanted(self, job: _Job) -> None:
        if job.withdrawn or self._closed:
            raise PoolError("the call was stopped")

    def _move_to_slow_lane(self, job: _Job) -> bool:
        """With room there, the job keeps its process. Without, it starts afresh, if others are waiting."""
        assert job.process
        if self._job_counts[True] >= self._width:
            if self._job_counts[False] <= self._width:
                return False
            job.process.kill()
            job.process = None
        self._job_counts[False] -= 1
        job.slow = True
        self._enqueue(job)
        return True

    def _release(self, job: _Job) -> None:
        process, job.process = job.process, None
        if process and process.reusable:
            with self._lock:
                self._idle.insert(len(self._idle) if process.started else 0, process)
        elif process:
            process.kill()

    def _spawn(self) -> Process:
        try:
            return Process(self._module, self._memory_bytes)
        except OSError as error:
            raise PoolError(f"a pool process could not start: {error}") from None
