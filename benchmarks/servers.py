"""Servers to measure. Run as a module, this is their supervisor."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from trackscore import Client
from trackscore_server.config import Config
from trackscore_server.service.supervisor import WORKER_MODULE, supervise
from trackscore_server.verifiers.settings import JudgeSettings, PluginSettings

ROOT = Path(__file__).resolve().parents[1]
IDLE_WORKER, READING_WORKER = "benchmarks.idle_worker", "benchmarks.reading_worker"


@dataclass
class Running:
    client: Client
    supervisor: psutil.Process
    workers: list[psutil.Process]
    start_seconds: float
    _peaks: dict[int, float] = field(default_factory=dict)

    def megabytes(self) -> float:
        """Resident now, in the largest worker."""
        return max(int(worker.memory_info().rss) for worker in self.workers) / 1e6

    def peak_megabytes(self) -> float:
        return max(map(self._peak_of, self.workers))

    def total_peak_megabytes(self) -> float:
        """The sum of the peaks of all its processes, including those that have ended since."""
        for process in self._processes():
            self._peak_of(process)
        return sum(self._peaks.values())

    def cpu_seconds(self) -> float:
        """Of all its processes. Linux only."""
        # The id of a process's CPU clock, as clock_getcpuclockid makes it. /proc counts only hundredths.
        return sum(time.clock_gettime(~process.pid << 3 | 2) for process in self._processes())

    def _peak_of(self, process: psutil.Process) -> float:
        # Linux counts pages only roughly, so its peak can seem to fall a little.
        self._peaks[process.pid] = max(self._peaks.get(process.pid, 0), peak_megabytes(process.pid))
        return self._peaks[process.pid]

    def _processes(self) -> list[psutil.Process]:
        return [self.supervisor, *self.supervisor.children(recursive=True)]


def peak_megabytes(pid: int) -> float:
    """The most that a process has had resident. Linux only."""
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


@contextmanager
def running(workers: int, *, module: str = WORKER_MODULE, judge: str = "") -> Iterator[Running]:
    command = [sys.executable, "-m", "benchmarks.servers", module, str(workers), judge]
    started_at = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            assert process.stdout
            with Client(process.stdout.readline()) as client:
                supervisor = psutil.Process(process.pid)
                yield Running(client, supervisor, supervisor.children(), time.perf_counter() - started_at)
        finally:
            process.terminate()


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = str(ROOT)
    judge = JudgeSettings(endpoint=sys.argv[3], model="any") if sys.argv[3] else JudgeSettings()
    plugins = {"estimate": PluginSettings(function=f"{ROOT}/deploy/plugins/estimates.py:estimate")}
    config = Config(port=0, workers=int(sys.argv[2]), drain_seconds=0, judge=judge, plugins=plugins)
    supervise(config, on_ready=lambda address: print(address, flush=True), worker_module=sys.argv[1])
