"""Runs the example once, and draws its learning curve beside those of earlier runs."""

import argparse
import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from examples.grpo.plot import draw
from examples.grpo.train import train


@contextmanager
def serving(program: str) -> Iterator[str]:
    """Runs `trackscore serve` on a free port of loopback, and gives its address."""
    command = [program, "serve", "--host=127.0.0.1", "--port=0", "--workers=1", "--set=drain_seconds=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            for line in server.stderr:
                sys.stderr.write(line)
                if address := re.search(r"listening on (\S+)", line):
                    break
            else:
                raise SystemExit("the trackscore server did not start")
            relay = threading.Thread(target=sys.stderr.writelines, args=(server.stderr,), daemon=True)
            relay.start()
            yield address[1]
        finally:
            server.terminate()
        relay.join()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.grpo", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="(%(default)s)")
    parser.add_argument("--steps", type=int, default=300, help="of GRPO (%(default)s)")
    parser.add_argument("--shuffled", action="store_true", help="the control: deal the rewards out at random")
    parser.add_argument("--output", type=Path, default=Path("build/example"), help="a folder (%(default)s)")
    parser.add_argument(
        "--serve-with",
        metavar="PROGRAM",
        help="start a server with this `trackscore` program (default: use the one at TRACKSCORE_TARGET)",
    )
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be 1 or more")
    arguments.output.mkdir(parents=True, exist_ok=True)

    started = time.monotonic()
    with serving(arguments.serve_with) if arguments.serve_with else nullcontext() as target:
        curve = train(target=target, seed=arguments.seed, steps=arguments.steps, shuffled=arguments.shuffled)
    run = {"seed": arguments.seed, "shuffled": arguments.shuffled, "curve": curve}
    name = f"seed-{arguments.seed}{'-shuffled' * arguments.shuffled}.json"
    (arguments.output / name).write_text(json.dumps(run))
    picture = arguments.output / "curves.png"
    draw([json.loads(path.read_text()) for path in sorted(arguments.output.glob("seed-*.json"))], picture)

    print(f"Held-out reward: {curve[0]['reward']:.3f} before GRPO, {curve[-1]['reward']:.3f} after.")
    print(f"That took {time.monotonic() - started:.0f} s. The learning curve is in {picture}.")


if __name__ == "__main__":
    main()
