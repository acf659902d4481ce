"""Tells a process that hangs from one that only waits for a CPU, by what Linux says of it in /proc."""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_TICKS_A_SECOND, _PAGE_BYTES = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGESIZE")

# A longer gap between two looks means that the watcher was frozen too, or starved.
_LONGEST_GAP_SECONDS = 1.0
# R is running or ready to run, and D is waiting for the disk.
_RUNNING_STATE = "R"
_BUSY_STATES = {_RUNNING_STATE, "D"}
_STOPPED_STATES = {"T", "t"}


class ProcessStat(NamedTuple):
    """What the kernel says of a process or a thread."""

    state: str
    parent: int
    cpu_seconds: float
    reaped_cpu_seconds: float
    """The CPU time of its descendants that have ended."""
    started_at: float
    """On the clock of `uptime_seconds`."""
    resident_bytes: int


def uptime_seconds() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def read_stat(folder: Path) -> ProcessStat:
    """Raises `OSError` for one that has gone."""
    # The name before these fields may hold spaces and brackets.
    fields = (folder / "stat").read_text(errors="replace").rpartition(")")[2].split()
    user, system, reaped_user, reaped_system, started_at = (
        int(fields[index]) / _TICKS_A_SECOND for index in (11, 12, 13, 14, 19)
    )
    resident = int(fields[21]) * _PAGE_BYTES
    return ProcessStat(
        fields[0], int(fields[1]), user + system, reaped_user + reaped_system, started_at, resident
    )


class ProcessTree:
    """The descendants of one process. Without /proc none are found.

    Not every kernel lists a process's children, so this asks each process for its parent.
    """

    def __init__(self, pid: int) -> None:
        self._pid = pid
        # A process that is no descendant never becomes one, and a large machine has thousands.
        self._unrelated: set[int] = set()

    def descendants(self) -> dict[int, ProcessStat]:
        """By process id, with parents before their children."""
        try:
            pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        except OSError:
            return {}
        self._unrelated &= pids
        children: defaultdict[int, dict[int, ProcessStat]] = defaultdict(dict)
        for pid in pids - self._unrelated:
            with suppress(OSError):
                stat = read_stat(Path("/proc", str(pid)))
                children[stat.parent][pid] = stat

        def below(ancestors: list[int]) -> dict[int, ProcessStat]:
            found: dict[int, ProcessStat] = {}
            for pid in ancestors:
                some = children.pop(pid, {})
                found |= some
                ancestors += some
            return found

        ours = below([self._pid])
        # A process whose parent ended during this look is in neither group, and is asked again next time.
        self._unrelated.update(below([0, *self._unrelated]))
        return ours


class Activity:
    """How a process has spent its time since this was built. Call `look` a few times a second.

    `descendants` gives the other processes whose work counts as its own.
    Without /proc, all the time is `own_seconds` and `waiting_seconds`.
    """

    def __init__(self, pid: int, descendants: Callable[[], dict[int, ProcessStat]] | None = None) -> None:
        self._pid, self._descendants = pid, descendants
        self._looked_at = time.monotonic()
        self._cpu_seconds: float | None = None
        self._switches = ""
        self.own_seconds = 0.0
        """The time in which it worked or slept, but not that in which it waited for a CPU or the disk."""
        self.computing_seconds = 0.0
        """The time in which it had at least one CPU."""
        self.waiting_seconds = 0.0
        """The time in which it neither had a CPU nor wanted one."""
        self.stopped_seconds = 0.0
        """The time in which a signal or a debugger held it."""
        self.dormant_seconds = 0.0
        """The length of its present sleep, if nothing has woken it."""
        self.is_asleep = False
        """At the last look, it wanted no CPU. Without /proc, that is never known."""
        self.resident_bytes = 0

    def look(self) -> None:
        now = time.monotonic()
        gap, self._looked_at = min(now - self._looked_at, _LONGEST_GAP_SECONDS), now
        folder = Path("/proc", str(self._pid))
        try:
            stats = {self._pid: read_stat(folder)}
            lines = (folder / "status").read_text(errors="replace").splitlines()
        except OSError:
            self.own_seconds += gap
            self.waiting_seconds += gap
            return
        cpu_seconds = stats[self._pid].cpu_seconds
        if self._descendants:
            stats |= self._descendants()
            cpu_seconds = sum(stat.cpu_seconds + stat.reaped_cpu_seconds for stat in stats.values())
        states = {state for pid in stats for state in _thread_states(pid)}
        # A descendant that ends during a look can take its time out of the sum.
        worked = 0.0 if self._cpu_seconds is None else min(max(cpu_seconds - self._cpu_seconds, 0), gap)
        switches = "".join(line for line in lines if "ctxt_switches" in line)
        woke = worked or switches != self._switches
        self._cpu_seconds, self._switches = cpu_seconds, switches

        self.dormant_seconds = 0 if woke or states & _BUSY_STATES else self.dormant_seconds + gap
        self.computing_seconds += worked
        self.is_asleep = states.isdisjoint(_BUSY_STATES | _STOPPED_STATES)
        self.resident_bytes = sum(stat.resident_bytes for stat in stats.values())
        if states & _STOPPED_STATES and _RUNNING_STATE not in states:
            self.stopped_seconds += gap
        else:
            self.own_seconds += worked if states & _BUSY_STATES else gap
            # A look can miss programs that each run for only a moment, but their CPU time shows them.
            self.waiting_seconds += 0 if _RUNNING_STATE in states else gap - worked


def _thread_states(pid: int) -> set[str]:
    states = set()
    # The process, or any of its threads, may have ended meanwhile.
    with suppress(OSError):
        for thread in Path("/proc", str(pid), "task").iterdir():
            with suppress(OSError):
                states.add(read_stat(thread).state)
    return states
