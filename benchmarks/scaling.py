"""How time and memory grow with the work, and how many cores a large run needs."""

import itertools
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from loky import cpu_count

from benchmarks.judging import stand_in
from benchmarks.plan import Lines, Plan, scoring, seconds_of
from benchmarks.servers import Running, running
from benchmarks.steps import (
    Step,
    count_rollouts,
    mask_step,
    parts_steps,
    seg_step,
    text_step,
    untidy,
    waiting_step,
)
from trackscore_tools.demo.synthetic import CROWDED, TYPICAL, Shape

GPUS = 1024, 16_384
# At the end of a step each GPU has 16 groups of 16, and all of them are to be scored within a second.
ROLLOUTS_A_GPU = 256
_ROUNDS = 11
StepMaker = Callable[[int, int], Step]
"""From how many times its usual size the step is, and a seed."""


class Cost(NamedTuple):
    """Seconds for each rollout."""

    clock: float
    server_cpu: float
    client_cpu: float


def cost_of(server: Running, step: Step) -> Cost:
    server_before, client_before = server.cpu_seconds(), time.process_time()
    clock = seconds_of(scoring(server.client, step))
    client_cpu = time.process_time() - client_before
    return Cost(
        *(s / count_rollouts(step) for s in (clock, server.cpu_seconds() - server_before, client_cpu))
    )


def _median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def expected_clock(cost: Cost, *, workers: int, cpus: int) -> float:
    """The model: the busiest of the workers, the client and the machine sets the pace."""
    return max(cost.server_cpu / workers, cost.client_cpu, (cost.server_cpu + cost.client_cpu) / cpus)


def scaling(plan: Plan) -> Lines:
    """Ten times the work in one direction, on one worker. Target: each growth 10 or less."""
    base = Shape(groups=96, objects=(2, 2), frames=(8, 8), picture=(270, 480), sentences=(25, 25))
    larger = {
        "frames": replace(base, frames=(80, 80)),
        "objects": replace(base, objects=(20, 20)),
        "mask height and width": replace(base, picture=(2700, 4800)),
        "completion length": replace(base, sentences=(350, 350)),
    }
    yield ["10 times the", "time grows", "memory above idle grows", "peak MB"]
    few, small_step = replace(plan, rounds=min(plan.rounds, 5)), plan.step(base)
    with running(1) as small:
        small_idle = small.peak_megabytes()
        for name, shape in larger.items():
            with running(1) as large:
                idle = large.peak_megabytes()
                before, after = few.medians(
                    scoring(small.client, small_step), scoring(large.client, plan.step(shape))
                )
                growth = (large.peak_megabytes() - idle) / (small.peak_megabytes() - small_idle)
                yield [name, f"{after / before:.1f}", f"{growth:.1f}", f"{large.peak_megabytes():.0f}"]


def step_makers(plan: Plan) -> dict[str, StepMaker]:
    def repeated(make: Callable[[], Step]) -> StepMaker:
        # Nothing on this path remembers a tracking row, and masks take long to draw.
        step = cache(make)
        return lambda times, _: step() * times

    def anew(make: Callable[[str, int, int], Step], verifier: str, groups: int) -> StepMaker:
        return lambda times, seed: make(verifier, max(groups // plan.shrink, 1) * times, seed)

    one_object = partial(plan.step, replace(TYPICAL, tasks=("pt",), objects=(1, 1)))
    texts = ("temporal", "mcqa", "math", "numeric", "string_match")
    return {
        "tracks, typical": repeated(lambda: plan.step(TYPICAL)),
        "tracks, untidy": repeated(lambda: untidy(plan.step(TYPICAL))),
        "tracks, crowded": repeated(lambda: plan.step(CROWDED)),
        "tracks, seg": repeated(lambda: seg_step(one_object())),
        "tracks, mask": repeated(lambda: mask_step(one_object()[: 32 // plan.shrink])),
        **{verifier: anew(text_step, verifier, 128) for verifier in texts},
        "parts": repeated(lambda: parts_steps(128 // plan.shrink)["a span in glue"][0]),
        "judge": anew(waiting_step, "judge", 32),
        "caption": anew(waiting_step, "caption", 8),
        "plug-in": anew(waiting_step, "estimate", 32),
    }


def verifiers(plan: Plan) -> Lines:
    """A step, and one of ten times the groups. Target: each growth 10 or less. The judge takes no time."""
    yield [
        *("verifier", "rollouts", "rollouts/s", "time grows", "MB above idle", "and at ten times"),
        *("server us", "client us", *(f"cores for {gpus:,} GPUs" for gpus in GPUS)),
    ]
    seeds, rounds = itertools.count(), range(min(plan.rounds, _ROUNDS))
    for name, make in step_makers(plan).items():
        with stand_in(0) as endpoint, running(plan.workers, judge=endpoint) as server:
            # What a verifier loads on first use is no part of its growth. These reach every worker.
            for row, texts in make(1, next(seeds))[:12]:
                scoring(server.client, [(row, texts[:1])] * 24)()
            idle = server.total_peak_megabytes()
            for _ in rounds:
                cost_of(server, make(1, next(seeds)))
            before = server.total_peak_megabytes()
            turns = [[cost_of(server, make(times, next(seeds))) for times in (1, 10)] for _ in rounds]
            after = server.total_peak_megabytes()
        small, large = (_median([turn[index] for turn in turns]) for index in (0, 1))
        growth = statistics.median(10 * ten.clock / one.clock for one, ten in turns)
        yield [
            *(name, f"{count_rollouts(make(1, 0)):,}", f"{1 / small.clock:,.0f}", f"{growth:.1f}"),
            *(f"{before - idle:.0f}", f"{after - idle:.0f}"),
            *(f"{large.server_cpu * 1e6:,.0f}", f"{large.client_cpu * 1e6:,.0f}"),
            *(f"{math.ceil(gpus * ROLLOUTS_A_GPU * large.server_cpu):,}" for gpus in GPUS),
        ]


def cores(plan: Plan) -> Lines:
    """Rollouts a second at ten times the groups, as CPU time on one step predicts them, and as measured."""
    yield ["step", "workers", "predicted", "measured", "measured / predicted"]
    makers, seeds = step_makers(plan), itertools.count()
    with running(1) as one, running(2) as two:
        for name in ("tracks, typical", "tracks, crowded", "mcqa"):
            runs = (one, 1), (one, 10), (two, 10)
            turns = [
                [cost_of(server, makers[name](times, next(seeds))) for server, times in runs]
                for _ in range(1 + plan.rounds)
            ]
            basis, *by_workers = (_median(list(costs)) for costs in zip(*turns[1:], strict=True))
            for workers, cost in enumerate(by_workers, 1):
                predicted = expected_clock(basis, workers=workers, cpus=cpu_count())
                speeds = f"{1 / predicted:,.0f}", f"{1 / cost.clock:,.0f}", f"{predicted / cost.clock:.2f}"
                yield [name, str(workers), *speeds]
