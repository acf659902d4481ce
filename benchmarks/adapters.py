"""Times one step along each trainer's path, beside `Client`: `make bench-trainers`."""

import argparse
import asyncio
import gc
import json
import random
import statistics
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace
from typing import Any

import msgspec

from benchmarks import gym_load
from benchmarks.plan import Lines, Plan, seconds_of
from benchmarks.servers import IDLE_WORKER, READING_WORKER, running
from benchmarks.steps import Rollouts, Step, count_rollouts, parsing_alone, untidy
from trackscore import Client, Score
from trackscore.integrations import easyr1, openrlhf, slime, swift, trl, verl
from trackscore_server.service.supervisor import WORKER_MODULE
from trackscore_tools.demo.synthetic import CROWDED, TYPICAL
from trackscore_tools.terminal import format_table

Scoring = Callable[[], Sequence[float | None]]
"""Scores a step, and gives its rewards."""
Path = Callable[[Rollouts], Scoring]
"""Lays the rollouts out as its trainer would, which is not timed."""
_PICTURE_GROUPS = 16
_WRITING_SECONDS = 0.3
_PLAIN, _RECORDING, _READING, _IDLE = "plain", "recording", "reading only", "no scoring"
_GYM, _GYMS_OWN, _LOOP_ALONE = "Gym adapter", "Gym scoring nothing", "asyncio scoring nothing"
_NOT_SCORING = (_GYMS_OWN, _LOOP_ALONE)
_ONE_A_CALL = ("verl", "slime", "OpenRLHF", _GYM)


def library_paths(target: str, **options: Any) -> dict[str, Path]:
    client, args = Client(target, **options), SimpleNamespace(trackscore={"target": target, **options})
    of_trl, of_swift = trl.Reward(target, **options), swift.Trackscore(target=target, **options)
    of_openrlhf = openrlhf.Reward(target, **options)

    def in_groups(score_step: Callable[[Step], Iterable[list[Score]]]) -> Path:
        def lay_out(rollouts: Rollouts) -> Scoring:
            groups: dict[int, tuple[Any, list[str]]] = {}
            for row, text in rollouts:
                groups.setdefault(id(row), (row, []))[1].append(text)
            return lambda: [score.reward for scores in score_step([*groups.values()]) for score in scores]

        return lay_out

    def two_at_a_time(step: Step) -> Iterable[list[Score]]:
        """As many rollouts as 32 threads or connections can have open."""
        with ThreadPoolExecutor(2) as threads:
            return threads.map(lambda pair: client.score(*pair), step)

    def with_labels(score: Callable[[list[str], list[str]], Sequence[float | None]]) -> Path:
        # As when they come out of Arrow or Ray, each rollout has a copy of its row's text.
        return lambda rollouts: partial(
            score, [msgspec.json.encode(row).decode() for row, _ in rollouts], [text for _, text in rollouts]
        )

    def by_easyr1(labels: list[str], texts: list[str]) -> list[float]:
        inputs = [
            {"ground_truth": label, "response": text} for label, text in zip(labels, texts, strict=True)
        ]
        return [result["overall"] for result in easyr1.compute_score(inputs, target=target, **options)]

    async def by_verl(labels: list[str], texts: list[str]) -> list[float]:
        call = partial(verl.compute_score, "any", extra_info={}, target=target, **options)
        return [result["score"] for result in await asyncio.gather(*map(call, texts, labels))]

    async def by_slime(labels: list[str], texts: list[str]) -> list[float]:
        pairs = zip(labels, texts, strict=True)
        samples = [SimpleNamespace(label=label, response=text, metadata={}) for label, text in pairs]
        return list(await asyncio.gather(*(slime.reward(args, sample) for sample in samples)))

    def by_openrlhf(labels: list[str], texts: list[str]) -> list[float]:
        with ThreadPoolExecutor(32) as threads:
            calls = threads.map(
                lambda label, text: of_openrlhf([f"Go: {text}"], ["Go: "], [label]), labels, texts
            )
            return [result["rewards"] for result in calls]

    return {
        "Client": in_groups(client.score_groups),
        "Client with details": in_groups(partial(client.score_groups, details=True)),
        "Client, two groups at a time": in_groups(two_at_a_time),
        "TRL": with_labels(lambda labels, texts: of_trl(completions=texts, ground_truth=labels)),
        "EasyR1": with_labels(by_easyr1),
        "ms-swift": with_labels(lambda labels, texts: of_swift(texts, ground_truth=labels)),
        "verl": with_labels(lambda labels, texts: asyncio.run(by_verl(labels, texts))),
        "slime": with_labels(lambda labels, texts: asyncio.run(by_slime(labels, texts))),
        "OpenRLHF": with_labels(by_openrlhf),
    }


def loop_alone(rollouts: Rollouts) -> Scoring:
    """What verl and slime spend on their calls, whatever the reward: a task for each, which waits once."""

    async def reward() -> float:
        await asyncio.sleep(0)
        return 0

    async def step() -> list[float]:
        return await asyncio.gather(*(reward() for _ in rollouts))

    return lambda: asyncio.run(step())


def measure(step: Step, paths: dict[tuple[str, str], Path], rounds: int, *, shuffled: bool = False) -> Lines:
    """`paths` are by name and variant. They take turns, so that noise hits all alike."""
    order = list(range(count_rollouts(step)))
    if shuffled:
        random.Random(0).shuffle(order)

    def timed(name: str, variant: str) -> tuple[float, Sequence[float | None]]:
        # Each time the rows are new to the adapters' memories and to the recording, as in a real run.
        rows = [({**row, "source_id": str(uuid.uuid4())}, texts) for row, texts in step]
        rollouts = [(row, text) for row, texts in rows for text in texts]
        own_order = order if name in _ONE_A_CALL else range(len(rollouts))
        score, rewards = paths[name, variant]([rollouts[index] for index in own_order]), list[float | None]()
        # Or one path would pay for collecting what another left behind.
        gc.collect()
        seconds = seconds_of(lambda: rewards.extend(score()))
        if variant == _RECORDING:
            # A recording is written just after the step, and must not slow the next path.
            time.sleep(_WRITING_SECONDS)
        return seconds, [reward for _, reward in sorted(zip(own_order, rewards, strict=True))]

    _, expected = timed("Client", _PLAIN)
    for name, variant in paths:
        is_scored = variant in (_PLAIN, _RECORDING) and name not in _NOT_SCORING
        if timed(name, variant)[1] != expected and is_scored:
            raise SystemExit(f"{name} gave other rewards than Client")
    parse, parsing = parsing_alone(step), ("parsing the answers", _PLAIN)
    turns = [{key: timed(*key)[0] for key in paths} | {parsing: seconds_of(parse)} for _ in range(rounds)]

    def ratio(key: tuple[str, str], base: tuple[str, str], digits: int) -> str:
        """Within each round, since the machine's speed drifts between rounds."""
        return (
            f"{statistics.median(turn[key] / turn[base] for turn in turns):.{digits}f}"
            if key in turns[0]
            else "-"
        )

    yield ["path", "ms", "x Client", "x parsing", f"and {_READING}", f"and {_IDLE}", "recording, x without"]
    for name, variant in (key for key in turns[0] if key[1] == _PLAIN):
        own = name, variant
        yield [
            *(name, f"{statistics.median(turn[own] for turn in turns) * 1e3:,.0f}"),
            *(ratio(own, ("Client", _PLAIN), 2), ratio(own, parsing, 1)),
            *(ratio((name, floor), parsing, 1) for floor in (_READING, _IDLE)),
            ratio((name, _RECORDING), own, 2),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.adapters", description=__doc__)
    parser.add_argument("steps", nargs="*", help="JSON Lines of rows with completions (default: synthetic)")
    parser.add_argument("--gym-python", help="a Python that has NeMo Gym; without it Gym is left out")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="shows that it runs, and measures nothing")
    arguments = parser.parse_args()
    plan = Plan(rounds=1, shrink=32) if arguments.quick else Plan(rounds=arguments.rounds)
    steps = {file: _read_step(file) for file in arguments.steps} or {
        "typical": plan.step(TYPICAL),
        "crowded": plan.step(CROWDED),
    }

    def show(title: str, step: Step, paths: dict[tuple[str, str], Path], *, shuffled: bool = False) -> None:
        print(f"\n{title}: {count_rollouts(step):,} rollouts, {plan.workers} workers")
        print(format_table(list(measure(step, paths, plan.rounds, shuffled=shuffled))), flush=True)

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        real, reading, idle = (
            stack.enter_context(running(plan.workers, module=module)).client.target
            for module in (WORKER_MODULE, READING_WORKER, IDLE_WORKER)
        )
        variants = {
            _PLAIN: {"target": real},
            _RECORDING: {"target": real, "record": folder},
            _READING: {"target": reading},
            _IDLE: {"target": idle},
        }
        by_variant = {variant: library_paths(**options) for variant, options in variants.items()}
        paths = {(name, v): by_variant[v][name] for name in by_variant[_PLAIN] for v in variants}
        paths[_LOOP_ALONE, _PLAIN] = loop_alone
        gyms: dict[tuple[str, str], dict[str, str]] = {
            (_GYM, variant): options for variant, options in variants.items()
        } | {(_GYMS_OWN, _PLAIN): {}}
        ports = {
            key: stack.enter_context(gym_load.serving(arguments.gym_python, options))
            for key, options in (gyms.items() if arguments.gym_python else ())
        }
        paths |= {key: partial(gym_load.posting, port) for key, port in ports.items()}
        for title, step in steps.items():
            show(title, step, paths)

        title, step = next(iter(steps.items()))
        plain = {key: path for key, path in paths.items() if key[1] == _PLAIN and key[0] not in _NOT_SCORING}
        show(f"{title}, untidy", untidy(step), plain)
        one_a_call = {key: path for key, path in plain.items() if key[0] in ("Client", *_ONE_A_CALL)}
        show(f"{title}, shuffled", step, one_a_call, shuffled=True)
        if ports:
            # A whole step of such bodies would take gigabytes.
            gym = {
                k: partial(gym_load.posting, port, pictures=8) for k, port in ports.items() if k[1] == _PLAIN
            }
            show(
                f"{title}, with 8 pictures",
                step[:_PICTURE_GROUPS],
                {("Client", _PLAIN): plain["Client", _PLAIN], **gym},
            )


def _read_step(file: str) -> Step:
    with open(file, encoding="utf-8") as lines:
        return [(row, row.pop("completions")) for row in map(json.loads, lines)]


if __name__ == "__main__":
    main()
