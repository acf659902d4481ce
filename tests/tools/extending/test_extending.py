"""A verifier takes one module, and a format one module and a line of the schema.

This adds both to a copy of the source.
"""

import json
import os
import shutil
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tests.support.servers import run_cli, wait_until
from tests.support.shared import ROOT, read_jsonl
from tests.tools.datasets.sources import davis, prompt, write_lines
from tests.tools.view.viewers import viewing
from trackscore.v1 import tracks_pb2

HERE = Path(__file__).parent


def add_enum_value(stub, enum, name):
    """What a line in the schema and `make stubs` come to, without needing the generator here."""
    schema = FileDescriptorProto.FromString(tracks_pb2.DESCRIPTOR.serialized_pb)
    next(item for item in schema.enum_type if item.name == enum).value.add(name=name, number=99)
    head, call, rest = stub.read_text().partition("AddSerializedFile(")
    stub.write_text(f"{head}{call}{schema.SerializeToString()!r})\n{rest.partition(chr(10))[2]}")


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    copy = tmp_path_factory.mktemp("source")
    for package in ("client/trackscore", "server/trackscore_server", "tools/trackscore_tools"):
        shutil.copytree(ROOT / package, copy / Path(package).name)
    server = copy / "trackscore_server"

    shutil.copy(HERE / "toy_format.py", server / "verifiers/tracks/formats/toy.py")
    add_enum_value(copy / "trackscore/v1/tracks_pb2.py", "AnswerFormat", "ANSWER_FORMAT_TOY")

    shutil.copy(HERE / "toy_verifier.py", server / "verifiers/mirror.py")
    return str(copy)


@pytest.fixture
def trackscore(copy):
    """Runs the command of the extended copy."""
    return lambda *arguments: run_cli(*arguments, env={**os.environ, "PYTHONPATH": copy})


@pytest.fixture
def mirrors(tmp_path):
    """A policy that mirrors each word, and three times in four shouts it."""
    words = ["level", *(f"duck{number}" for number in range(15))]
    rows = [
        {"verifier": "mirror", "word": word, "completions": [word[::-1], *[word[::-1].upper()] * 3]}
        for word in words
    ]
    rows[-1]["completions"] = ["no"] * 4
    return write_lines(tmp_path / "mirrors.jsonl", rows)


def test_a_toy_format_is_built_audited_scored_and_reported(trackscore, tmp_path):
    rows, answers, page = (tmp_path / name for name in ("rows.jsonl", "answers.jsonl", "page.html"))
    assert trackscore("build", "davis", davis(tmp_path), "--answer-format=toy", "-o", rows).returncode == 0
    assert all(prompt(row).endswith("ID FRAME X Y") for row in read_jsonl(rows))
    assert trackscore("audit", rows, "--answers", answers).returncode == 0
    assert all(row["completions"][0].startswith("1 ") for row in read_jsonl(answers))
    scores = [json.loads(line) for line in trackscore("score", answers).stdout.splitlines()]
    assert [score["reward"] for score in scores if score["index"] == 0] == [1] * 8
    assert trackscore("report", answers, "-o", page).returncode == 0
    assert '"marks":[["1",' in page.read_text()


def test_a_toy_verifier_is_scored_and_summed_up(trackscore, mirrors):
    with mirrors.open("a") as file:
        file.write('{"verifier": "mirror", "completion": "kcud"}\n')
    result = trackscore("score", mirrors)
    rewards = [json.loads(line)["reward"] for line in result.stdout.splitlines()]
    assert rewards == [1, 0, 0, 0] * 15 + [0] * 4 + [None]
    assert "line 17: word is missing" in result.stderr
    assert "mirror: right length 0.9375" in result.stderr


def test_a_toy_verifier_is_audited(trackscore, mirrors):
    audit = json.loads(trackscore("audit", mirrors, "--json").stdout)
    means = {policy: mean["idf1"] for policy, mean in audit["mean_rewards"]["mirror"].items()}
    assert means == {"perfect": 1, "always_copy": 1 / 16}
    found = {name: [entry["detail"] for entry in some] for name, some in audit["findings"].items() if some}
    assert found == {"palindrome": ["level"], "easy": ["always_copy earns 1"]}


def test_an_audit_shows_only_the_rules_and_warnings_of_the_files_verifiers(trackscore, mirrors):
    text = trackscore("audit", mirrors).stdout
    assert "the word is its own mirror" in text
    assert not any(word in text for word in ("mask", "span", "idf1", "gym"))


def test_a_toy_verifier_is_diagnosed(trackscore, mirrors):
    text = trackscore("diagnose", mirrors).stdout
    assert "Read in lower case these earn 0.94, not 0.23: ask for lower case (mirror)." in text


def test_a_toy_verifier_has_a_card_in_the_viewer(copy, mirrors, browser):
    with viewing(mirrors, PYTHONPATH=copy) as viewer:
        lines = viewer.wait_for(64).ask("rollouts", sort="order")["rollouts"]
        second_rows_second = [line["address"] for line in lines if line["address"].endswith("/1")][1]
        browser.get(f"{viewer.url}#/rollout/{second_rows_second}")
        (reading,) = wait_until(lambda: browser.find_elements("css selector", "[data-kind=mirror] .reading"))
        assert [part.text for part in reading.find_elements("tag name", "span")] == [
            "gold 0kcud",
            "read as 0KCUD",
        ]
