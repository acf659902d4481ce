"""Records a long synthetic run, and times `trackscore view` on it: `make bench-view`."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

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


def measure(folder: str, rollouts: int) -> Iterator[list[str]]:
    command = [sys.executable, "-m", "trackscore_tools", "view", folder, "--port=0"]
    started_at = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            url = process.stdout.readline().strip()

            def ask(address: str) -> Any:
                with _OPEN(f"{url}api/{address}") as response:
                    return json.load(response)

            def timed(address: str, rounds: int = 3) -> list[str]:
                seconds = []
                for _ in range(rounds):
                    asked_at, answer = time.perf_counter(), ask(address)
                    seconds.append(time.perf_counter() - asked_at)
                found = f"{answer['count']:,}" if address.startswith("rollouts") else ""
                return [address, f"{statistics.median(seconds):.2f}", found]

            while ask("state")["rollouts"] < rollouts:
                time.sleep(0.5)
            yield ["request", "seconds", "found"]
            yield ["(indexing)", f"{time.perf_counter() - started_at:.0f}", f"{rollouts:,}"]
            yield from (timed(f"rollouts?{urlencode(query)}") for query in _FILTERS)
            entry = ask("rollouts")["rollouts"][-1]["address"]
            yield timed(f"rollouts?sort=reward&after={entry}")
            yield from map(timed, ["series", f"rollout/{entry}", f"group/{entry.partition('/')[0]}"])
            yield timed("findings", rounds=1)
            yield ["(peak memory, MB)", "", f"{peak_megabytes(process.pid):.0f}"]
        finally:
            process.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.viewer", description=__doc__)
    parser.add_argument("--rollouts", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        rollouts = record(folder, parser.parse_args().rollouts)
        size = sum(file.stat().st_size for file in Path(folder).rglob("*"))
        print(f"{rollouts:,} rollouts recorded in {size / 1e6:,.0f} MB", flush=True)
        print(format_table(list(measure(folder, rollouts))))


if __name__ == "__main__":
    main()
