"""How many CPUs this process may really use."""

import math
import os
from pathlib import Path


def available_cpus(
    cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    """The CPUs in the affinity mask, capped by the quota of this cgroup and of each one above it."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        # Version 1 mounts a folder such as `cpu,cpuacct`, in either order, and may not link `cpu` to it.
        mounts = (
            [m for m in cgroups.glob("*cpu*") if "cpu" in m.name.split(",")] if controllers else [cgroups]
        )
        for folder in (mount / part for mount in mounts for part in (group, *group.parents)):
            if controllers:
                words = [_read(folder / f"cpu.cfs_{name}_us").strip() for name in ("quota", "period")]
            else:
                words = _read(folder / "cpu.max").split()
            # No quota is written as "max" or "-1".
            if len(words) == 2 and all(word.isdigit() for word in words):
                count = min(count, math.ceil(int(words[0]) / int(words[1])))
    return max(count, 1)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
