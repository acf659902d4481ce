"""The `trackscore` commands that the example runs."""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from examples.grpo import scenes
from examples.grpo.rows import Rows


def common_flags(module: str, description: str | None, *, output: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("--videos", type=int, default=1500, help="to render (%(default)s)")
    parser.add_argument("--steps", type=int, default=300, help="of GRPO (%(default)s)")
    parser.add_argument("--output", type=Path, default=Path(output), help="a folder (%(default)s)")
    parser.add_argument("--trackscore", default="trackscore", metavar="PROGRAM", help="(%(default)s)")
    return parser


@dataclass(frozen=True)
class Trackscore:
    program: str

    def run(self, *arguments: object) -> None:
        words = [str(argument) for argument in arguments]
        print(f"\n$ trackscore {shlex.join(words)}", flush=True)
        subprocess.run([self.program, *words], check=True)

    def build(self, folder: Path, videos: int) -> tuple[Rows, Rows]:
        """Renders the videos, and gives the training rows and those of the held-out fifth."""
        dataset, training, held_out = folder / "videos", folder / "train.parquet", folder / "held-out.parquet"
        # An earlier run may have left more videos.
        shutil.rmtree(dataset, ignore_errors=True)
        scenes.render(dataset, videos)
        sampling = ["--task=pt", f"--frames={scenes.FRAMES}", "--stride=1", "--rows-per-video=1"]
        outputs = ["--format=sft", "-o", training, "--validation", held_out, "--validation-share=0.2"]
        self.run("build", "davis", dataset, *sampling, *outputs)
        return Rows.read(training), Rows.read(held_out)

    @contextmanager
    def serve(self) -> Iterator[str]:
        """Runs a server on a free port of loopback, and gives its address."""
        flags = ["--host=127.0.0.1", "--port=0", "--workers=1", "--set=drain_seconds=0"]
        with subprocess.Popen([self.program, "serve", *flags], stderr=subprocess.PIPE, text=True) as server:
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
