"""Tells a process that hangs from one that only waits for a CPU, by what Linux says of it in /proc."""

import os
import time
from contextlib import suppress
from pathlib import Path

# A longer gap between two looks means that the watcher was frozen too, or starved.
_LONGEST_GAP_SECONDS = 1.0
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
# Running or ready to, and waiting for the disk.
_BUSY_STATES = {"R", "D"}
_STOPPED_STATES = {"T", "t"}


class Activity:
    """How a process has spent its time since this was built. Call `look` a few times a second.

    Without /proc, all the time is `own_seconds`.
    """

    def __init__(self, pid: int) -> None:
        self._folder = Path("/proc", str(pid))
        self._looked_at = time.monotonic()
        self._cpu_seconds: float | None = None
        self._switches = ""
        self.own_seconds = 0.0
        """It worked or slept. A loaded machine adds nothing to this."""
        self.stopped_seconds = 0.0
        """A signal or a debugger held it."""
        self.dormant_seconds = 0.0
        """The length of its present sleep, if nothing has woken it."""

    def look(self) -> None:
        now = time.monotonic()
        gap, self._looked_at = min(now - self._looked_at, _LONGEST_GAP_SECONDS), now
        try:
            fields = _stat(self._folder)
            lines = (self._folder / "status").read_text(errors="replace").splitlines()
            states = self._thread_states()
        except OSError:
            self.own_seconds += gap
            return
        cpu_seconds = (int(fields[11]) + int(fields[12])) / _TICKS_A_SECOND
        worked = 0.0 if self._cpu_seconds is None else cpu_seconds - self._cpu_seconds
        switches = "".join(line for line in lines if "ctxt_switches" in line)
        woke = worked or switches != self._switches
        self._cpu_seconds, self._switches = cpu_seconds, switches

        self.dormant_seconds = 0 if woke or states & _BUSY_STATES else self.dormant_seconds + gap
        if fields[0] in _STOPPED_STATES:
            self.stopped_seconds += gap
        else:
            self.own_seconds += min(worked, gap) if states & _BUSY_STATES else gap

    def _thread_states(self) -> set[str]:
        states = set()
        for thread in (self._folder / "task").iterdir():
            # The thread may have ended meanwhile.
            with suppress(OSError):
                states.add(_stat(thread)[0])
        return states


def _stat(folder: Path) -> list[str]:
    """The fields from the state on. The name before them may hold spaces and brackets."""
    return (folder / "stat").read_text(errors="replace").rpartition(")")[2].split()
