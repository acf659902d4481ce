"""Tells a process that hangs from one that only waits for a CPU, by what Linux says of it in /proc."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from trackscore_server.sandbox.family import Stat, read_stat

# A longer gap between two looks means that the watcher was frozen too, or starved.
_LONGEST_GAP_SECONDS = 1.0
# Running or ready to.
_RUNNING_STATE = "R"
# That, and waiting for the disk.
_BUSY_STATES = {_RUNNING_STATE, "D"}
_STOPPED_STATES = {"T", "t"}


class Activity:
    """How a process has spent its time since this was built. Call `look` a few times a second.

    `helpers` gives the other processes whose work counts as its own.
    Without /proc, all the time is `own_seconds` and `waiting_seconds`.
    """

    def __init__(self, pid: int, helpers: Callable[[], dict[int, Stat]] | None = None) -> None:
        self._pid, self._helpers = pid, helpers
        self._looked_at = time.monotonic()
        self._cpu_seconds: float | None = None
        self._switches = ""
        self.own_seconds = 0.0
        """It worked or slept. A loaded machine adds nothing to this."""
        self.computing_seconds = 0.0
        """It had a CPU. Several at once count as one."""
        self.waiting_seconds = 0.0
        """It neither had a CPU nor wanted one."""
        self.stopped_seconds = 0.0
        """A signal or a debugger held it."""
        self.dormant_seconds = 0.0
        """The length of its present sleep, if nothing has woken it."""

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
        if self._helpers:
            stats |= self._helpers()
            cpu_seconds = sum(stat.cpu_seconds + stat.reaped_cpu_seconds for stat in stats.values())
        states = {state for pid in stats for state in _thread_states(pid)}
        # A helper that ends during a look can take its time out of the sum.
        worked = 0.0 if self._cpu_seconds is None else min(max(cpu_seconds - self._cpu_seconds, 0), gap)
        switches = "".join(line for line in lines if "ctxt_switches" in line)
        woke = worked or switches != self._switches
        self._cpu_seconds, self._switches = cpu_seconds, switches

        self.dormant_seconds = 0 if woke or states & _BUSY_STATES else self.dormant_seconds + gap
        self.computing_seconds += worked
        if states & _STOPPED_STATES and _RUNNING_STATE not in states:
            self.stopped_seconds += gap
        else:
            self.own_seconds += worked if states & _BUSY_STATES else gap
            self.waiting_seconds += 0 if _RUNNING_STATE in states else gap


def _thread_states(pid: int) -> set[str]:
    states = set()
    # The process, or any of its threads, may have ended meanwhile.
    with suppress(OSError):
        for thread in Path("/proc", str(pid), "task").iterdir():
            with suppress(OSError):
                states.add(read_stat(thread).state)
    return states
