"""The Dockerfile's commands, run in an empty folder that stands for the image's root."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stack.containers import HEALTH_COMMAND, IMAGE, IMAGE_ENVIRONMENT, stages
from tests.stack.programs import run, running, shell
from tests.stack.steps import ROLLOUTS, rollouts_at, score_step
from tests.support.rows import rewards
from tests.support.servers import wait_until
from tests.support.shared import ROOT
from trackscore import Client


def under(root, text):
    return re.sub(r"(?<![^\s:])/(?=opt|src)", f"{root}/", text)


def copy_from_context(sources, destination):
    rules = (ROOT / ".dockerignore").read_text().split()
    for source in sources:
        assert f"!{source}" in rules, f".dockerignore keeps {source} from the build"
        if (ROOT / source).is_dir():
            shutil.copytree(ROOT / source, destination, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / source, destination)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, base = tmp_path_factory.mktemp("root"), tmp_path_factory.mktemp("base")
    # The base image has Python and pip, and nothing else.
    run(sys.executable, "-m", "venv", base)
    environment = {
        "PATH": str(base / "bin"),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(ROOT / ".envs/stack-wheels"),
    }
    (base / "bin/sh").symlink_to("/bin/sh")
    build, _ = stages()
    for instruction, arguments in build[1:]:
        if instruction == "WORKDIR":
            folder = Path(under(root, arguments))
            folder.mkdir()
        elif instruction == "COPY":
            *sources, destination = arguments.split()
            copy_from_context(sources, folder / destination)
        else:
            assert instruction == "RUN"
            shell(under(root, arguments), cwd=folder, env=environment)

    # Only what the last stage copies is left.
    _, source, destination = under(root, IMAGE["COPY"]).split()
    shutil.rmtree(folder)
    assert [str(path) for path in root.glob("*/*")] == [source] == [destination]
    return root


@pytest.fixture
def environment(root):
    return {**IMAGE_ENVIRONMENT, "PATH": under(root, IMAGE_ENVIRONMENT["PATH"]).replace("$PATH", "/usr/bin")}


def test_the_start_command_serves_and_the_health_command_tells(root, environment):
    def health():
        return subprocess.run(HEALTH_COMMAND, env=environment, cwd=root, capture_output=True).returncode

    # The compose file makes the container read-only.
    run("mount", "--bind", "--read-only", root, root)
    command = json.loads(IMAGE["ENTRYPOINT"]) + json.loads(IMAGE["CMD"])
    port, metrics_port = IMAGE["EXPOSE"].split()
    assert health() == 1
    with running(*command, env=environment, cwd=root) as server:
        wait_until(lambda: health() == 0, 60)
        # Not 127.0.0.1: other containers come in by another address.
        with Client(f"127.0.1.1:{port}") as client:
            score_step(client)
            assert rollouts_at(f"http://127.0.1.1:{metrics_port}/metrics") == ROLLOUTS
            row = {"verifier": "numeric", "expected_answer": "0.5"}
            assert rewards(client.score(row, [r"\boxed{\frac{1}{2}}", r"\boxed{2}"])) == [1, 0]
        server.terminate()
        assert server.wait(30) == 0
    assert health() == 1
    run("umount", root)


def test_the_image_leaves_out_the_data_tools_and_pip(root):
    installed = {path.name for path in root.glob("opt/*/lib/python*/site-packages/*")}
    assert "trackscore_server" in installed
    assert not {"av", "PIL", "pip", "pyarrow", "ray"} & installed


def test_the_image_runs_as_another_user_who_can_read_it(root):
    assert int(IMAGE["USER"].partition(":")[0]) > 0
    assert [path for path in (root / "opt").rglob("*") if not path.stat().st_mode & 0o004] == []
