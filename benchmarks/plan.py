"""How large a run of the benchmarks is, and how it times its work."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from benchmarks.steps import Step
from trackscore import Client
from trackscore_tools.demo.synthetic import Shape, make_step

Lines = Iterator[list[str]]


@dataclass(frozen=True)
class Plan:
    workers: int = 2
    rounds: int = 15
    shrink: int = 1
    """Divides every size, for a run that only shows that the benchmark works."""

    def step(self, shape: Shape) -> Step:
        return list(make_step(replace(shape, groups=max(shape.groups // self.shrink, 1))))

    def medians(self, *works: Callable[[], object]) -> list[float]:
        """Seconds for each piece of work. They take turns, so that noise hits all alike."""
        rounds = [[seconds_of(work) for work in works] for _ in range(1 + self.rounds)]
        return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]


def seconds_of(work: Callable[[], object]) -> float:
    started_at = time.perf_counter()
    work()
    return time.perf_counter() - started_at


def scoring(client: Client, step: Step) -> Callable[[], object]:
    return lambda: list(client.score_groups(step))
