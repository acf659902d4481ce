"""An earlier release's own code, taken from the history of this checkout, and a way to time it."""

import io
import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.servers import ROOT
from benchmarks.steps import Step

LAST_RELEASE = "d24310e"
# It uses only public names, so that every release runs it.
_PROGRAM = """
import json, sys
from trackscore import Client
steps = json.loads(input())
with Client.local(workers=int(sys.argv[1])) as client:
    for line in sys.stdin:
        print(len(list(client.score_groups(steps[int(line)]))), flush=True)
"""


def check_out(commit: str, folder: Path) -> dict[str, str] | None:
    """The environment under which that release is imported; None if the history lacks it."""
    try:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return None
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)
        files.extractall(folder)
    return {"PYTHONPATH": f"{folder}/client{os.pathsep}{folder}/server{os.pathsep}{folder}/tools"}


@contextmanager
def scoring_apart(
    steps: Sequence[Step], workers: int, environment: dict[str, str]
) -> Iterator[Callable[[int], None]]:
    """A client and its server in processes of their own. Gives a function that scores a step by index."""
    command, pipe = [sys.executable, "-c", _PROGRAM, str(workers)], subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, env=os.environ | environment
    ) as process:

        def score(index: int) -> None:
            assert process.stdout
            print(index, file=process.stdin, flush=True)
            if int(process.stdout.readline()) != len(steps[index]):
                raise RuntimeError("a step was not scored in full")

        print(json.dumps(steps), file=process.stdin)
        yield score
