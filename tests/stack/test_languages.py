"""The commands of docs/reference/clients.md, word for word, in a copy of the files that they need."""

import json
import os
import shutil
import subprocess

import pytest

from tests.stack.programs import documented, run, shell
from tests.support.servers import Server
from tests.support.shared import ROOT

PAGE = "reference/clients.md"


def copy_schema(folder):
    shutil.copytree(ROOT / "protos", folder / "protos")
    for name in ("buf.yaml", "buf.gen.yaml"):
        shutil.copy(ROOT / name, folder)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    copy_schema(folder)
    for name in ("examples/typescript", "examples/go", "examples/cpp"):
        shutil.copytree(
            ROOT / name,
            folder / name,
            symlinks=True,
            ignore=lambda parent, names: () if "node_modules" in parent else ("build", "gen"),
        )
    offline = {f"npm_config_{key}": value for key, value in (("offline", "true"), ("audit", "false"))}
    shell(documented(PAGE, "Generate the clients"), cwd=folder, env={**os.environ, **offline})
    return folder


@pytest.fixture
def default_server():
    with Server("--port=50051") as server:
        yield server


def test_the_grpcurl_call_gives_the_documented_answer(default_server):
    answer = json.loads(shell(documented(PAGE, "grpcurl")))
    assert answer == json.loads(documented(PAGE, "grpcurl", "json"))


@pytest.mark.parametrize("language", ["TypeScript", "Go", "C++"])
def test_an_example_prints_the_known_rewards_and_none_without_a_server(checkout, default_server, language):
    commands = documented(PAGE, language)
    assert shell(commands, cwd=checkout) == documented(PAGE, "Run the examples", "text")

    elsewhere = [*commands.splitlines()[-1].split(), "127.0.0.1:50052"]
    failed = subprocess.run(elsewhere, cwd=checkout, capture_output=True, text=True)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "the call failed" in failed.stderr


def test_java_gets_its_own_package_and_a_file_for_each_message(tmp_path):
    run("protoc", "-I.", f"--java_out={tmp_path}", "trackscore/v1/scoring.proto", cwd=ROOT / "protos")
    assert {"ScoringProto.java", "Group.java"} <= set(os.listdir(tmp_path / "io/trackscore/v1"))


def test_the_baseline_accepts_a_new_field_and_refuses_a_renumbered_one(tmp_path):
    copy_schema(tmp_path)
    schema = tmp_path / "protos/trackscore/v1/scoring.proto"
    text, field = schema.read_text(), "optional double reward = 1;"

    def check(replacement):
        schema.write_text(text.replace(field, replacement))
        command = ["buf", "breaking", "--against", "protos/baseline.binpb"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert check(f"{field} bool added = 99;").returncode == 0
    refusal = check("optional double reward = 99;")
    assert refusal.returncode != 0
    assert '"reward"' in refusal.stdout
