import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from matplotlib.cbook import get_sample_data

from tests.support.servers import SERVER_PYTHON
from tests.support.shared import ROOT
from tests.trainers.isolated import has_only_loopback

PHOTOGRAPH = get_sample_data("grace_hopper.jpg", asfileobj=False)

if not has_only_loopback():
    raise pytest.UsageError("these tests need a network namespace of their own: run `make test-models`")


def steps_of(page, folder):
    """Saves a guide's scripts in `folder`, and gives its shell commands by step."""
    text = (ROOT / "docs/guides" / page).read_text()
    for name, code in re.findall(r"Save this as `(\S+)`.*?```python\n(.*?)```", text, re.S):
        (folder / name).write_text(code)
    return {
        int(number): "".join(re.findall(r"```sh\n(.*?)```", step, re.S))
        for number, step in re.findall(r"^## (\d+)\. (.*?)(?=^## |\Z)", text, re.S | re.M)
    }


def follow(page, folder, layout):
    """Runs a guide in `folder`, with all that it prints in `log`."""
    steps = steps_of(page, folder)
    # The Makefile has done step 1, and these videos stand in for step 2.
    (folder / "trainer").symlink_to(sys.prefix)
    (folder / "tools").symlink_to(Path(SERVER_PYTHON).parents[1])
    film = [SERVER_PYTHON, "-m", "tests.models.videos", layout, folder, PHOTOGRAPH]
    subprocess.run(film, cwd=ROOT, check=True)
    path = os.pathsep.join([str(Path(SERVER_PYTHON).parent), str(folder / "trainer/bin"), os.environ["PATH"]])
    environment = {
        **os.environ,
        "PATH": path,
        "OMP_NUM_THREADS": "1",
        "HF_DATASETS_CACHE": str(folder / "cache"),
    }
    script = "".join(
        f'echo "== step {number} at $SECONDS s"\n{steps[number]}' for number in steps if number > 2
    )
    with (folder / "log").open("w") as log:
        shell = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=folder,
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            status = shell.wait()
        finally:
            # A step that fails leaves its server behind.
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert status == 0, (folder / "log").read_text()[-6000:]


@pytest.fixture(scope="session")
def walked(tmp_path_factory):
    """The folder in which the walk-through ran."""
    follow("walkthrough.md", folder := tmp_path_factory.mktemp("walkthrough"), "sa-v")
    yield folder
    # Each is a gigabyte, and pytest keeps its last few folders.
    for weights in folder.glob("*/model.safetensors"):
        weights.unlink()
