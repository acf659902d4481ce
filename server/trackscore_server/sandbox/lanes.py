"""Shares a few processes among many callers, so that slow calls do not hold up quick ones.

Each lane is first come, first served. A call starts in the quick lane and moves to the slow one when it turns
out slow. A caller has one call under way in those at a time, so callers take turns. A call that is seen
asleep, as when it waits for another service, needs no CPU. It moves to a wide lane, and its caller goes on to
the next.

The sandbox's own threads do all the work. A scoring thread can block on a client that does not read, so it
must not hold a place; and it is short-lived, so it must not start a process.
"""

import pickle
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from trackscore_server.sandbox.process import (
    STALL_SECONDS,
    KeptWaiting,
    Lost,
    OutOfMemory,
    OutOfTime,
    Process,
    SandboxError,
)

_QUICK_SECONDS = 0.5
_POLL_SECONDS = 0.1
# A call that may fall asleep is looked at soon, since the next one waits for that. Once asleep, seldom.
_FIRST_LOOK_SECONDS, _ASLEEP_POLL_SECONDS = 0.005, 0.25
_QUICK, _SLOW, _ASLEEP = "quick", "slow", "asleep"
_ATTEMPTS = 3


@dataclass
class _SandboxCall:
    request: bytes
    cpu_seconds: float
    clock_seconds: float | None
    lane: str
    process: Process | None = None
    attempts: int = 0
    needs_new_process: bool = False
    was_slow: bool = False
    value: Any = None
    outcome: Future[Any] = field(default_factory=Future)
    """Cancelling it withdraws the call."""
    frees_caller: threading.Event = field(default_factory=threading.Event)
    """Set when the call is over, or asleep."""


class Sandbox:
    """Calls the functions of `module` in up to `2 * width` processes, which start on first use.

    With `prepare`, each process first gives that text to the module's `prepare`, before any call is timed.
    With `starts_processes`, the processes that a function starts end with its own, and their work counts
    as its work. Up to `most_asleep` further processes may be asleep in a call, as long as they take no more
    than `memory_bytes` together.
    """

    def __init__(
        self,
        module: str,
        *,
        width: int,
        memory_bytes: int,
        prepare: str | None = None,
        starts_processes: bool = False,
        most_asleep: int = 0,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._prepare, self._starts_processes = prepare, starts_processes
        self._module, self._width, self._memory_bytes = module, width, memory_bytes
        self._most_asleep, self._environment = most_asleep, environment
        self._lanes = {
            lane: ThreadPoolExecutor(threads, thread_name_prefix="sandbox")
            for lane, threads in ((_QUICK, width), (_SLOW, width), (_ASLEEP, most_asleep or 1))
        }
        self._call_counts = dict.fromkeys(self._lanes, 0)
        self._lock = threading.Lock()
        self._idle: list[Process] = []
        self._closed = False

    def caller(self, keep_alive: Callable[[], None]) -> Callable[..., Any]:
        """Gives `run(function_name, *arguments, cpu_seconds=...)`, for the calls of one group.

        The function sets its own `cpu_limit`; `cpu_seconds` is the most that those add up to.
        For a function that may wait rather than work, give `clock_seconds` instead. It may compute for
        so long, past which it is `OutOfTime`, and wait for so long, past which it is `KeptWaiting`.
        Waiting for a CPU is neither.
        `run` raises `OutOfTime` or `CallFailed` for what the arguments caused, and else `SandboxError`.
        """
        start = self.starter(keep_alive)
        return lambda *arguments, **limits: start(*arguments, **limits).result()

    def starter(self, keep_alive: Callable[[], None]) -> Callable[..., Future[Any]]:
        """As `caller`, but it gives a future, as soon as the call is over or asleep."""
        lane = _QUICK

        def start(
            function: str, *arguments: object, cpu_seconds: float = 0, clock_seconds: float | None = None
        ) -> Future[Any]:
            nonlocal lane
            keep_alive()
            call = _SandboxCall(pickle.dumps((function, arguments)), cpu_seconds, clock_seconds, lane)
            try:
                with self._lock:
                    self._enqueue(call)
                while not call.frees_caller.wait(_POLL_SECONDS):
                    keep_alive()
            except BaseException:
                call.outcome.cancel()
                raise
            # Slow calls come in runs, which would otherwise clog the quick lane for a moment each.
            lane = _SLOW if call.was_slow and call.lane != _ASLEEP else _QUICK
            return call.outcome

        return start

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for lane in self._lanes.values():
            lane.shutdown()
        while self._idle:
            self._idle.pop().kill()

    def _enqueue(self, call: _SandboxCall) -> None:
        if self._closed:
            raise SandboxError("the sandbox is closed")
        # Counted first: if `submit` cannot start a thread it raises, but the call stays queued.
        self._call_counts[call.lane] += 1
        self._lanes[call.lane].submit(self._run, call)

    def _run(self, call: _SandboxCall) -> None:
        failure = None
        try:
            while not self._attempt(call):
                with self._lock:
                    if self._move_on(call):
                        return
        except Exception as error:
            failure = error
        self._release(call)
        with self._lock:
            self._call_counts[call.lane] -= 1
        # The caller may have withdrawn it.
        with suppress(InvalidStateError):
            call.outcome.set_exception(failure) if failure else call.outcome.set_result(call.value)
        call.frees_caller.set()

    def _attempt(self, call: _SandboxCall) -> bool:
        """Whether the call has its value. It returns without one while the call belongs in another lane."""
        while True:
            try:
                process = call.process or self._begin(call)
                while not self._wait(process, call):
                    call.was_slow = process.busy_seconds > _QUICK_SECONDS
                    if self._may_sleep_aside(call) or (call.was_slow and call.lane == _QUICK):
                        return False
                call.value = process.receive()
                return True
            except (OutOfMemory, OutOfTime) as failure:
                # What earlier calls left behind, in memory or still running, must not count against this one.
                is_in_doubt = isinstance(failure, OutOfMemory) or process.has_older_descendants()
                if call.needs_new_process or process.calls == 1 or not is_in_doubt:
                    raise
                self._release(call)
                call.needs_new_process = True
            except Lost:
                self._release(call)
                call.attempts += 1
                if call.attempts == _ATTEMPTS:
                    raise

    def _begin(self, call: _SandboxCall) -> Process:
        self._check_wanted(call)
        call.process = process = self._take_idle(call) or self._spawn()
        if not process.started:
            while not self._wait(process, call):
                pass
            process.receive()
        process.send(call.request)
        with self._lock:
            # Should this call hang, the next one need not wait for a process to start.
            if not self._idle and self._has_room():
                self._idle.append(self._spawn())
        return process

    def _has_room(self) -> bool:
        """Whether there can be a spare process, beside one for each call under way."""
        return min(self._call_counts[_QUICK], self._call_counts[_SLOW]) < self._width

    def _take_idle(self, call: _SandboxCall) -> Process | None:
        with self._lock:
            # The spare is for quick calls: a slow one can afford to wait for a start.
            spares = 1 if call.lane == _SLOW and self._has_room() else 0
            while len(self._idle) > spares and not call.needs_new_process:
                # The last one used has the warmest caches, and most likely this caller's gold in them.
                process = self._idle.pop()
                if process.is_fit():
                    return process
                process.kill()
        return None

    def _wait(self, process: Process, call: _SandboxCall) -> bool:
        seconds = _ASLEEP_POLL_SECONDS if call.lane == _ASLEEP else _POLL_SECONDS
        if self._most_asleep and process.started and call.lane != _ASLEEP:
            seconds = min(max(process.busy_seconds / 2, _FIRST_LOOK_SECONDS), seconds)
        if process.has_replied(wait_seconds=seconds):
            return True
        self._check_wanted(call)
        activity = process.look(may_sleep=not process.started or call.clock_seconds is not None)
        if process.started and call.clock_seconds is not None:
            # Each has a budget of its own, so that time lost to a slow service never ends in `OutOfTime`.
            if activity.computing_seconds > call.clock_seconds:
                raise OutOfTime("out of time")
            if activity.waiting_seconds > call.clock_seconds:
                raise KeptWaiting(f"it waited for over {call.clock_seconds:g} s")
        elif activity.own_seconds > STALL_SECONDS + call.cpu_seconds:
            process.reusable = False
            raise SandboxError(f"a sandbox process gave no answer in {process.busy_seconds:.0f} s")
        return False

    def _check_wanted(self, call: _SandboxCall) -> None:
        if call.outcome.cancelled() or self._closed:
            raise SandboxError("the call was stopped")

    def _may_sleep_aside(self, call: _SandboxCall) -> bool:
        """Whether it is asleep outside the lane for that, and there is room for it there."""
        activity, count = call.process and call.process.activity, self._call_counts[_ASLEEP]
        if call.lane == _ASLEEP or not (activity and activity.is_asleep):
            return False
        return count < self._most_asleep and (count + 1) * activity.resident_bytes <= self._memory_bytes

    def _move_on(self, call: _SandboxCall) -> bool:
        """Whether the call has gone to another lane.

        With room in the slow lane, it keeps its process. Without, it starts afresh, if others are waiting.
        """
        assert call.process
        if self._may_sleep_aside(call):
            lane = _ASLEEP
        elif not (call.was_slow and call.lane == _QUICK):
            return False
        else:
            lane = _SLOW
            if self._call_counts[_SLOW] >= self._width:
                if self._call_counts[_QUICK] <= self._width:
                    return False
                call.process.kill()
                call.process = None
        self._call_counts[call.lane] -= 1
        call.lane = lane
        self._enqueue(call)
        if lane == _ASLEEP:
            call.frees_caller.set()
        return True

    def _release(self, call: _SandboxCall) -> None:
        process, call.process = call.process, None
        if process and process.reusable:
            with self._lock:
                self._idle.insert(len(self._idle) if process.started else 0, process)
        elif process:
            process.kill()

    def _spawn(self) -> Process:
        try:
            return Process(
                self._module,
                self._memory_bytes,
                self._prepare,
                has_reaper=self._starts_processes,
                environment=self._environment,
            )
        except OSError as error:
            raise SandboxError(f"a sandbox process could not start: {error}") from None
