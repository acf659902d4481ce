"""The processes that descend from one, by what Linux says in /proc. Elsewhere none are found."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


class Stat(NamedTuple):
    """What the kernel says of a process or a thread."""

    state: str
    parent: int
    cpu_seconds: float
    reaped_cpu_seconds: float
    """Of its children that have ended, and theirs."""
    started_at: float
    """By `uptime_seconds`."""


def uptime_seconds() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def read_stat(folder: Path) -> Stat:
    """Raises `OSError` for one that has gone."""
    # The name before these fields may hold spaces and brackets.
    fields = (folder / "stat").read_text(errors="replace").rpartition(")")[2].split()
    user, system, reaped_user, reaped_system, started_at = (
        int(fields[index]) / _TICKS_A_SECOND for index in (11, 12, 13, 14, 19)
    )
    return Stat(fields[0], int(fields[1]), user + system, reaped_user + reaped_system, started_at)


class Family:
    """Not every kernel lists a process's children, so this asks each process for its parent."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        # A process that is no descendant never becomes one, and a large machine has thousands.
        self._strangers: set[int] = set()

    def descendants(self) -> dict[int, Stat]:
        """By process id, with parents before their children."""
        try:
            pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        except OSError:
            return {}
        self._strangers &= pids
        children: defaultdict[int, dict[int, Stat]] = defaultdict(dict)
        for pid in pids - self._strangers:
            with suppress(OSError):
                stat = read_stat(Path("/proc", str(pid)))
                children[stat.parent][pid] = stat

        def below(ancestors: list[int]) -> dict[int, Stat]:
            found: dict[int, Stat] = {}
            for pid in ancestors:
                some = children.pop(pid, {})
                found |= some
                ancestors += some
            return found

        ours = below([self._pid])
        # A process whose parent ended during this look is in neither line, and is asked again next time.
        self._strangers.update(below([0, *self._strangers]))
        return ours
