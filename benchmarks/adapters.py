"""Times one step along each trainer's path, beside `Client`: `make bench-trainers`."""

import argparse
import asyncio
import json
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import psutil

from benchmarks import gym_load
from benchmarks.measures import Plan
from benchmarks.servers import Running, running
from benchmarks.steps import Step, yardstick
from trackscore.integrations import easyr1, openrlhf, slime, swift, trl, verl
from trackscore_server.demo.synthetic import CROWDED, TYPICAL
from trackscore_server.terminal import format_table

Path = Callable[[], list[float] | list[float | None]]
"""Scores the step, and gives its rewards."""
_PICTURE_GROUPS = 16


def library_paths(server: Running, step: Step) -> dict[str, Path]:
    client, target = server.client, server.client.target
    # As when they come out of Arrow or Ray, each rollout has a copy of its row's text.
    labels = [json.dumps(row) for row, completions in step for _ in completions]
    texts = [text for _, completions in step for text in completions]
    pairs = list(zip(labels, texts, strict=True))
    inputs = [{"ground_truth": label, "response": text} for label, text in pairs]
    samples = [SimpleNamespace(label=label, response=text, metadata={}) for label, text in pairs]
    args = SimpleNamespace(trackscore={"target": target})
    of_trl, of_swift, of_openrlhf = (
        trl.Reward(target),
        swift.Trackscore(target=target),
        openrlhf.Reward(target),
    )

    def by_client(details: bool) -> list[float | None]:
        return [score.reward for scores in client.score_groups(step, details=details) for score in scores]

    async def by_verl() -> list[float]:
        calls = [verl.compute_score("any", text, label, {}, target=target) for label, text in pairs]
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
        "EasyR1": lambda: [result["overall"] for result in easyr1.compute_score(inputs, target=target)],
        "ms-swift": lambda: of_swift(texts, ground_truth=labels),
        "verl": lambda: asyncio.run(by_verl()),
        "slime": lambda: asyncio.run(by_slime()),
        "OpenRLHF": by_openrlhf,
    }


def measure(step: Step, paths: dict[str, Path], rounds: int) -> Iterator[list[str]]:
    """The paths take turns, so that noise hits all alike. CPU time is that of all processes together."""
    yield ["path", "ms", "x Client", "yardsticks", "CPU ms"]
    expected = paths["Client"]()
    for name, path in paths.items():
        if path() != expected and "nothing" not in name:
            raise SystemExit(f"{name} gave other rewards than Client")
    works: dict[str, Callable[[], object]] = {**paths, "yardstick": yardstick(step)}
    times = [{name: _seconds(work) for name, work in works.items()} for _ in range(rounds)]
    wall, cpu = (
        {name: statistics.median(turn[name][kind] for turn in times) for name in works} for kind in (0, 1)
    )
    for name, seconds in wall.items():
        ratios = f"{seconds / wall['Client']:.2f}", f"{seconds / wall['yardstick']:.1f}"
        yield [name, f"{seconds * 1e3:,.0f}", *ratios, f"{cpu[name] * 1e3:,.0f}"]


def _seconds(work: Callable[[], object]) -> tuple[float, float]:
    servers = psutil.Process().children(recursive=True)

    def cpu_seconds() -> float:
        return time.process_time() + sum(float(sum(server.cpu_times()[:2])) for server in servers)

    cpu_before, started_at = cpu_seconds(), time.perf_counter()
    work()
    return time.perf_counter() - started_at, cpu_seconds() - cpu_before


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
        print(format_table(list(measure(step, paths, plan.rounds))), flush=True)

    with running(plan.workers) as server, ExitStack() as stack:
        ports = {}
        if arguments.gym_python:
            for name, target in (("Gym adapter", server.client.target), ("Gym scoring nothing", None)):
                ports[name] = stack.enter_context(gym_load.serving(arguments.gym_python, target))
        for title, step in steps.items():
            gym = {name: gym_load.posting(port, step) for name, port in ports.items()}
            show(title, step, library_paths(server, step) | gym)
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
