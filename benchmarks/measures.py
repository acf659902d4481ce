"""The benchmark's sections. Each gives the lines of a table."""

import gzip
import itertools
import json
import os
import statistics
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from benchmarks import judging
from benchmarks.plan import Lines, Plan, scoring, seconds_of
from benchmarks.scaling import cores, scaling, verifiers
from benchmarks.servers import IDLE_WORKER, ROOT, running
from benchmarks.steps import (
    Step,
    count_rollouts,
    expressible,
    format_step,
    mixed_step,
    parsing_alone,
    parts_steps,
    untidy,
    with_options,
)
from trackscore._rows import Encoder
from trackscore._rows.video import CHOICES
from trackscore_server.scoring.scorer import InProcessScorer
from trackscore_tools.demo.synthetic import CROWDED, TYPICAL

_SHARED = Path(os.environ.get("TRACKSCORE_SHARED", ROOT.parent / "shared"))
_REAL_SUMS = _SHARED / "data/model-outputs/math-qwen2.5.jsonl.gz"


def steps(plan: Plan) -> Lines:
    """Whole steps. Targets: at most 2 times the parsing of their answers, and 250 MB a worker."""
    yield ["step", "rollouts", "ms", "rollouts/s", "x parsing", "x no scoring", "peak MB", "ready in s"]
    named = {
        "typical": plan.step(TYPICAL),
        "untidy": untidy(plan.step(TYPICAL)),
        "crowded": plan.step(CROWDED),
        "mixed": mixed_step(128 // plan.shrink),
    }
    with running(plan.workers, module=IDLE_WORKER) as idle:
        for name, step in named.items():
            with running(plan.workers) as server:
                works = scoring(server.client, step), scoring(idle.client, step), parsing_alone(step)
                seconds, idle_seconds, unit = plan.medians(*works)
                count = count_rollouts(step)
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
            default, *others = plan.medians(*(scoring(server.client, variant) for variant in variants))
            yield [name, *(f"{seconds / default:.2f}" for seconds in others)]


def formats(plan: Plan) -> Lines:
    """The typical rows that each format can express. Targets: 1.5 or less, and 2 under salvage."""
    yield ["format", "tracks ms", "ms", "x tracks", "x tracks under salvage"]
    with running(plan.workers) as server:
        for name in CHOICES["answer_format"]:
            shape = expressible(replace(TYPICAL, groups=TYPICAL.groups // plan.shrink), name)
            step = format_step(shape, name)
            variants = format_step(shape, "tracks"), step, with_options(step, parsing="salvage")
            base, seconds, salvaged = plan.medians(*(scoring(server.client, variant) for variant in variants))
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
            scoring(server.client, step)()
            pairs = itertools.islice(itertools.cycle(step), 1024 // plan.shrink)
            cuts = statistics.quantiles(
                [seconds_of(partial(server.client.score, *pair)) for pair in pairs], n=100
            )
            size = sum(Encoder().group(*pair).ByteSize() for pair in step) / count_rollouts(step)
            yield [name, f"{cuts[49] * 1e3:.1f}", f"{cuts[98] * 1e3:.1f}", f"{size:,.0f}"]


def parts(plan: Plan) -> Lines:
    """Rows of two parts, against each part as a row of its own. Target: 1.2 or less."""
    yield ["a letter and", "ms", "x separately"]
    with running(plan.workers) as server:
        for name, (step, separately) in parts_steps(128 // plan.shrink).items():
            seconds, base = plan.medians(scoring(server.client, step), scoring(server.client, separately))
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
            library, *ours = plan.medians(by_library, partial(in_process, step), scoring(server.client, step))
            yield [verifier, str(size), f"{library * 1e3:.0f}", *(f"{library / own:.1f}" for own in ours)]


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
    for section in (
        steps,
        options,
        formats,
        latency,
        parts,
        judge,
        sums,
        scaling,
        verifiers,
        cores,
        endurance,
    )
}
