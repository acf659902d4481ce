"""Records a long synthetic run, and times `trackscore view` on it: `make bench-view`."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import psutil

from benchmarks.servers import peak_megabytes
from trackscore import Client
from trackscore_tools.demo.synthetic import TYPICAL, make_step
from trackscore_tools.terminal import format_table

_FILTERS = [
    {},
    {"sort": "reward"},
    {"sort": "-reward", "task": "tracks/ref"},
    {"sort": "-step"},
    {"sort": "-id"},
    {"sort": "-task"},
    {"sort": "id", "outcome": "mended"},
    {"step": "1"},
    {"low": "0.4", "high": "0.6"},
    {"outcome": "no_answer"},
    {"outcome": "tied"},
    {"id": "video-1-17"},
    {"id": "video", "sort": "reward"},
    {"id": "follow each object"},
    {"text": "unheard"},
    {"text": "417"},
    {"text": "fence"},
    {"text": "fen"},
    {"text": "417", "sort": "reward"},
    {"text": "fence", "sort": "reward"},
    {"text": "visible false", "sort": "reward"},
    {"text": "behind the fence"},
    {"text": "behind the fence", "sort": "reward"},
    # The slowest kind: these words are in every completion 25 times on average, but never in this order.
    {"text": "fence behind"},
]
_OPEN = build_opener(ProxyHandler({})).open


def record(folder: str, rollouts: int) -> int:
    """Steps in which every row is new. Gives the number of rollouts, which is that of whole groups."""
    pairs, count, step = list(islice(make_step(), math.ceil(rollouts / TYPICAL.completions))), 0, 0
    with Client.local(workers=2, record=folder) as client:
        while count < rollouts:
            named = (
                ({**row, "source_id": f"video-{step}-{place}", "prompt": "Follow each object. " * 60}, texts)
                for place, (row, texts) in enumerate(pairs)
            )
            count += sum(map(len, client.score_groups(named, step=step)))
            step += 1
    return count


@contextmanager
def _viewing(folder: str, cache: str) -> Iterator[tuple[Callable[[str], Any], int]]:
    """A way to ask the viewer as its page does, and its process's id."""
    command = [sys.executable, "-m", "trackscore_tools", "view", folder, "--port=0"]
    environment = os.environ | {"XDG_CACHE_HOME": cache, "XDG_STATE_HOME": cache}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            assert process.stdout
            url = process.stdout.readline().strip()

            def ask(address: str) -> Any:
                with _OPEN(f"{url}api/{address}") as response:
                    return json.load(response)

            yield ask, process.pid
        finally:
            process.terminate()


def measure(folder: str, rollouts: int) -> Iterator[list[str]]:
    def since_the_start(what: str, found: int) -> list[str]:
        return [what, f"{time.perf_counter() - started_at:.1f}", f"{found:,}"]

    def wait_for(count: int) -> int:
        while (found := ask("state")["rollouts"]) < count:
            time.sleep(0.25)
        return int(found)

    def timed(address: str, rounds: int = 3) -> list[str]:
        seconds = []
        for _ in range(rounds):
            asked_at, answer = time.perf_counter(), ask(address)
            seconds.append(time.perf_counter() - asked_at)
        found = f"{answer['count']:,}" if address.startswith("rollouts") else ""
        return [address, f"{statistics.median(seconds):.2f}", found]

    yield ["request", "seconds", "found"]
    with tempfile.TemporaryDirectory() as cache:
        started_at = time.perf_counter()
        with _viewing(folder, cache) as (ask, pid):
            yield since_the_start("(the newest steps)", wait_for(1))
            yield since_the_start("(indexing)", wait_for(rollouts))
            yield ["(its processor time)", f"{sum(psutil.Process(pid).cpu_times()[:2]):.1f}", ""]
            yield from (timed(f"rollouts?{urlencode(query)}") for query in _FILTERS)
            entry = ask("rollouts")["rollouts"][-1]["address"]
            yield timed(f"rollouts?sort=reward&after={entry}")
            yield from map(timed, ["series", f"rollout/{entry}", f"group/{entry.partition('/')[0]}"])
            yield from (
                timed(f"{name}?task=tracks/box", rounds=1) for name in ("changes", "drift", "findings")
            )
            yield ["(peak memory, MB)", "", f"{peak_megabytes(pid):.0f}"]
        yield ["(the index, MB)", "", f"{_megabytes(cache):,.0f}"]
        started_at = time.perf_counter()
        with _viewing(folder, cache) as (ask, _):
            shown = sum(task["scored"] for task in ask("series")["tasks"])
            yield since_the_start("(reopening, to the overview)", shown)


def _megabytes(folder: str) -> float:
    return sum(file.stat().st_size for file in Path(folder).rglob("*")) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.viewer", description=__doc__)
    parser.add_argument("--rollouts", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        rollouts = record(folder, parser.parse_args().rollouts)
        print(f"{rollouts:,} rollouts recorded in {_megabytes(folder):,.0f} MB", flush=True)
        print(format_table(list(measure(folder, rollouts))))


if __name__ == "__main__":
    main()
