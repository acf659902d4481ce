"""The benchmark's sections. Each gives the lines of a table."""

import gzip
import itertools
import json
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import psutil

from benchmarks import judging
from benchmarks.servers import ROOT, running
from benchmarks.steps import (
    Step,
    expressible,
    format_step,
    mixed_step,
    parsing_alone,
    parts_steps,
    text_step,
    with_options,
)
from trackscore import Client
from trackscore._rows import Encoder
from trackscore._rows.video import CHOICES
from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_tools.demo.synthetic import CROWDED, TYPICAL, Shape, make_step

Lines = Iterator[list[str]]
_SHARED = Path(os.environ.get("TRACKSCORE_SHARED", ROOT.parent / "shared"))
_REAL_SUMS = _SHARED / "data/model-outputs/math-qwen2.5.jsonl.gz"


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
        rounds = [[_seconds(work) for work in works] for _ in range(1 + self.rounds)]
        return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]


def steps(plan: Plan) -> Lines:
    """Whole steps. Targets: at most 3 times the parsing of their answers, and 250 MB a worker."""
    yield ["step", "rollouts", "ms", "rollouts/s", "x parsing", "x no scoring", "peak MB", "ready in s"]
    named = {
        "typical": plan.step(TYPICAL),
        "crowded": plan.step(CROWDED),
        "mixed": mixed_step(128 // plan.shrink),
    }
    with running(plan.workers, scoring=False) as idle:
        for name, step in named.items():
            with running(plan.workers) as server:
                works = _scoring(server.client, step), _scoring(idle.client, step), parsing_alone(step)
                seconds, idle_seconds, unit = plan.medians(*works)
                count = _rollouts(step)
                yield [
                    *(name, f"{count:,}", f"{seconds * 1e3:.0f}", f"{count / seconds:,.0f}"),
                    # Multiple-choice answers are not JSON, so their parsing says nothing about a mixed step.
                    *("-" if name == "mixed" else f"{seconds / unit:.2f}", f"{seconds / idle_seconds:.2f}"),
                    *(f"{server.peak_megabytes():.0f}", f"{server.start_seconds:.1f}"),
                ]


def options(plan: Plan) -> Lines:
    """Time against the default rule and parser. Target: 1.2 or less."""
    gym, strict = {"reward_rule": "gym"}, {"parsing": "strict"}
    yield ["step", "gym", "strict", "both"]
    with running(plan.workers) as server:
        for name, shape in (("typical", TYPICAL), ("crowded", CROWDED)):
            step = plan.step(shape)
            variants = [with_options(step, **chosen) for chosen in ({}, gym, strict, gym | strict)]
            default, *others = plan.medians(*(_scoring(server.client, variant) for variant in variants))
            yield [name, *(f"{seconds / default:.2f}" for seconds in others)]


def formats(plan: Plan) -> Lines:
    """The typical rows that each format can express. Targets: 1.5 or less, and 2 under salvage."""
    yield ["format", "tracks ms", "ms", "x tracks", "x tracks under salvage"]
    with running(plan.workers) as server:
        for name in CHOICES["answer_format"]:
            shape = expressible(replace(TYPICAL, groups=TYPICAL.groups // plan.shrink), name)
            step = format_step(shape, name)
            variants = format_step(shape, "tracks"), step, with_options(step, parsing="salvage")
            base, seconds, salvaged = plan.medians(
                *(_scoring(server.client, variant) for variant in variants)
            )
            yield [
                name,
                f"{base * 1e3:.0f}",
                f"{seconds * 1e3:.0f}",
                *(f"{s / base:.2f}" for s in (seconds, salvaged)),
            ]


def latency(plan: Plan) -> Lines:
    """One group of 16 at a time, through Client.score."""
    yield ["group", "p50 ms", "p99 ms", "bytes sent a rollout"]
    with running(plan.workers) as server:
        for name, shape in (("typical", TYPICAL), ("crowded", CROWDED)):
            step = plan.step(shape)
            _scoring(server.client, step)()
            pairs = itertools.islice(itertools.cycle(step), 1024 // plan.shrink)
            cuts = statistics.quantiles(
                [_seconds(partial(server.client.score, *pair)) for pair in pairs], n=100
            )
            size = sum(Encoder().group(*pair).ByteSize() for pair in step) / _rollouts(step)
            yield [name, f"{cuts[49] * 1e3:.1f}", f"{cuts[98] * 1e3:.1f}", f"{size:,.0f}"]


def text(plan: Plan) -> Lines:
    """The other verifiers, on completions of about 2 KB. Target for temporal: 30,000."""
    yield ["verifier", "rollouts/s"]
    with running(plan.workers) as server:
        for verifier in ("temporal", "mcqa", "math", "string_match"):
            step = text_step(verifier, 128 // plan.shrink)
            (seconds,) = plan.medians(_scoring(server.client, step))
            yield [verifier, f"{_rollouts(step) / seconds:,.0f}"]


def parts(plan: Plan) -> Lines:
    """Rows of two parts, against each part as a row of its own. Target: 1.2 or less."""
    yield ["a letter and", "ms", "x separately"]
    with running(plan.workers) as server:
        for name, (step, separately) in parts_steps(128 // plan.shrink).items():
            seconds, base = plan.medians(_scoring(server.client, step), _scoring(server.client, separately))
            yield [name, f"{seconds * 1e3:.0f}", f"{seconds / base:.2f}"]


def judge(plan: Plan) -> Lines:
    """2,048 answers for a judge that takes 0.3 s, 64 at a time. Targets: 1.3 or less, and 0.9 or more."""
    return judging.compare(plan.workers, 2048 // plan.shrink, plan.step(TYPICAL))


def sums(plan: Plan) -> Lines:
    """A real model's sums against math-verify, here and in one worker. Target: 10 times as fast."""
    if not _REAL_SUMS.exists():
        yield [f"not run: {_REAL_SUMS.name} is not distributed with the project"]
        return
    # Imported late, since sympy takes seconds to load.
    from math_verify import parse, verify

    with gzip.open(_REAL_SUMS, "rt") as lines:
        rows = [json.loads(line) for line in lines]
    rows = rows[: len(rows) // plan.shrink]

    def by_library() -> list[bool]:
        return [
            verify(parse(f"\\boxed{{{row['expected_answer']}}}"), parse(row["completion"])) for row in rows
        ]

    def in_process(step: Step) -> list[object]:
        return [scorer.scores(scorer.encoder.group(*pair)) for pair in step]

    yield ["verifier", "answers a group", "math-verify ms", "times as fast in process", "and over gRPC"]
    with running(1) as server, InProcessScorer() as scorer:
        for verifier, size in itertools.product(("math", "numeric"), (8, 1)):
            # The file has eight answers to each question in a row.
            groups = (rows[start : start + size] for start in range(0, len(rows), size))
            step = [
                ({**group[0], "verifier": verifier}, [row["completion"] for row in group]) for group in groups
            ]
            library, *ours = plan.medians(
                by_library, partial(in_process, step), _scoring(server.client, step)
            )
            yield [verifier, str(size), f"{library * 1e3:.0f}", *(f"{library / own:.1f}" for own in ours)]


def scaling(plan: Plan) -> Lines:
    """Ten times the work in one direction, on one worker. Target: each growth 10 or less."""
    base = Shape(groups=96, objects=(2, 2), frames=(8, 8), picture=(270, 480), sentences=(25, 25))
    larger = {
        "groups": replace(base, groups=960),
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
                    _scoring(small.client, small_step), _scoring(large.client, plan.step(shape))
                )
                growth = (large.peak_megabytes() - idle) / (small.peak_megabytes() - small_idle)
                yield [name, f"{after / before:.1f}", f"{growth:.1f}", f"{large.peak_megabytes():.0f}"]


def endurance(plan: Plan) -> Lines:
    """A million rollouts in one stream. Target: flat memory."""
    yield ["rollouts", "worker MB", "client MB"]
    fifth = 12_500 // plan.shrink**2 or 1
    with running(plan.workers) as server:
        results = server.client.score_groups(itertools.cycle(plan.step(TYPICAL)))
        count = 0
        for _ in range(5):
            count += sum(map(len, itertools.islice(results, fifth)))
            yield [
                f"{count:,}",
                f"{server.megabytes():.0f}",
                f"{psutil.Process().memory_info().rss / 1e6:.0f}",
            ]
        results.close()


SECTIONS = {
    section.__name__: section
    for section in (steps, options, formats, latency, text, parts, judge, sums, scaling, endurance)
}


def _scoring(client: Client, step: Step) -> Callable[[], object]:
    return lambda: list(client.score_groups(step))


def _rollouts(step: Step) -> int:
    return sum(len(completions) for _, completions in step)


def _seconds(work: Callable[[], object]) -> float:
    started_at = time.perf_counter()
    work()
    return time.perf_counter() - started_at
