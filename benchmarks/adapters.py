"""Times one step along each trainer's path, beside `Client`: `make bench-trainers`."""

import argparse
import asyncio
import glob
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

import psutil

from benchmarks import gym_load
from benchmarks.measures import Plan
from benchmarks.servers import Running, running
from benchmarks.steps import Step, parsing_alone
from trackscore import Client
from trackscore.integrations import easyr1, openrlhf, slime, swift, trl, verl
from trackscore_tools.demo.synthetic import CROWDED, TYPICAL
from trackscore_tools.terminal import format_table

Path = Callable[[], list[float] | list[float | None]]
"""Scores the step, and gives its rewards."""
_PICTURE_GROUPS = 16
_WRITING_SECONDS = 0.3
_RECORDING = ", recording"


def library_paths(server: Running, step: Step, **options: Any) -> dict[str, Path]:
    target = server.client.target
    client = Client(target, **options)
    # As when they come out of Arrow or Ray, each rollout has a copy of its row's text.
    labels = [json.dumps(row) for row, completions in step for _ in completions]
    texts = [text for _, completions in step for text in completions]
    pairs = list(zip(labels, texts, strict=True))
    inputs = [{"ground_truth": label, "response": text} for label, text in pairs]
    samples = [SimpleNamespace(label=label, response=text, metadata={}) for label, text in pairs]
    args = SimpleNamespace(trackscore={"target": target, **options})
    of_trl, of_swift, of_openrlhf = (
        trl.Reward(target, **options),
        swift.Trackscore(target=target, **options),
        openrlhf.Reward(target, **options),
    )

    def by_client(details: bool) -> list[float | None]:
        return [score.reward for scores in client.score_groups(step, details=details) for score in scores]

    async def by_verl() -> list[float]:
        calls = [
            verl.compute_score("any", text, label, {}, target=target, **options) for label, text in pairs
        ]
        return [result["score"] for result in await asyncio.gather(*calls)]

    async def by_slime() -> list[float]:
        rewards = await asyncio.gather(*(slime.reward(args, sample) for sample in samples))
        return [reward for reward in rewards if isinstance(reward, float)]

    def by_openrlhf() -> list[float]:
        with ThreadPoolExecutor(32) as threads:
            calls = threads.map(
                lambda label, text: of_openrlhf([f"Go: {text}"], ["Go: "], [label]), labels, texts
            )
            return [result["rewards"] for result in calls]

    return {
        "Client": lambda: by_client(False),
        "Client with details": lambda: by_client(True),
        "TRL": lambda: of_trl(completions=texts, ground_truth=labels),
        "EasyR1": lambda: [
            result["overall"] for result in easyr1.compute_score(inputs, target=target, **options)
        ],
        "ms-swift": lambda: of_swift(texts, ground_truth=labels),
        "verl": lambda: asyncio.run(by_verl()),
        "slime": lambda: asyncio.run(by_slime()),
        "OpenRLHF": by_openrlhf,
    }


def measure(step: Step, paths: dict[str, Path], rounds: int, folder: str) -> Iterator[list[str]]:
    """The paths take turns, so that noise hits all alike. CPU time is that of all processes together."""
    yield ["path", "ms", "x Client", "x unrecorded", "x parsing", "CPU ms"]
    expected = paths["Client"]()
    for name, path in paths.items():
        if path() != expected and "nothing" not in name:
            raise SystemExit(f"{name} gave other rewards than Client")
    works: dict[str, Callable[[], object]] = {**paths, "parsing the answers": parsing_alone(step)}
    times = [{name: _seconds(work, folder) for name, work in works.items()} for _ in range(rounds)]
    wall, cpu = (
        {name: statistics.median(turn[name][kind] for turn in times) for name in works} for kind in (0, 1)
    )
    for name, seconds in wall.items():
        # Within each round, since the machine's speed drifts between rounds.
        cost = statistics.median(turn[name][0] / turn[name.removesuffix(_RECORDING)][0] for turn in times)
        ratios = (
            f"{seconds / wall['Client']:.2f}",
            f"{cost:.2f}" if name.endswith(_RECORDING) else "",
            f"{seconds / wall['parsing the answers']:.1f}",
        )
        yield [name, f"{seconds * 1e3:,.0f}", *ratios, f"{cpu[name] * 1e3:,.0f}"]


def _seconds(work: Callable[[], object], folder: str) -> tuple[float, float]:
    # Every row is then new to the recording, as in a first epoch, which costs most.
    for file in glob.glob(f"{folder}/rows/*/*") + glob.glob(f"{folder}/groups/*"):
        os.remove(file)
    servers = psutil.Process().children(recursive=True)

    def cpu_seconds() -> float:
        return time.process_time() + sum(float(sum(server.cpu_times()[:2])) for server in servers)

    cpu_before, started_at = cpu_seconds(), time.perf_counter()
    work()
    seconds = time.perf_counter() - started_at
    # A recording is written just after the step. That counts as CPU time, and must not slow the next path.
    time.sleep(_WRITING_SECONDS)
    return seconds, cpu_seconds() - cpu_before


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

    def show(title: str, step: Step, paths: dict[str, Path]) -> None:
        print(f"\n{title}: {sum(len(texts) for _, texts in step):,} rollouts, {plan.workers} workers")
        print(format_table(list(measure(step, paths, plan.rounds, folder))), flush=True)

    with running(plan.workers) as server, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        ports, target = {}, {"target": server.client.target}
        if arguments.gym_python:
            for name, options in (
                ("Gym adapter", target),
                ("Gym adapter" + _RECORDING, {**target, "record": folder}),
                ("Gym scoring nothing", None),
            ):
                ports[name] = stack.enter_context(gym_load.serving(arguments.gym_python, options))
        for title, step in steps.items():
            gym = {name: gym_load.posting(port, step) for name, port in ports.items()}
            recording, paths = library_paths(server, step, record=folder), dict[str, Path]()
            for name, path in library_paths(server, step).items():
                paths |= {name: path, name + _RECORDING: recording[name]}
            show(title, step, paths | gym)
        if ports:
            # A whole step of such bodies would take gigabytes.
            title, step = next((title, step[:_PICTURE_GROUPS]) for title, step in steps.items())
            gym = {name: gym_load.posting(port, step, pictures=8) for name, port in ports.items()}
            show(f"{title}, with 8 pictures", step, {"Client": library_paths(server, step)["Client"], **gym})


def _read_step(file: str) -> Step:
    with open(file, encoding="utf-8") as lines:
        return [(row, row.pop("completions")) for row in map(json.loads, lines)]


if __name__ == "__main__":
    main()
