"""A format and a verifier each take one module and one line. This adds both to a copy of the source."""

import json
import os
import shutil
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tests.support.servers import run_cli
from tests.support.shared import ROOT, read_jsonl
from tests.tools.datasets.sources import davis, prompt, write_lines
from trackscore.v1 import tracks_pb2

HERE = Path(__file__).parent


def add_enum_value(stub, enum, name):
    """What a line in the schema and `make stubs` come to, without needing the generator here."""
    schema = FileDescriptorProto.FromString(tracks_pb2.DESCRIPTOR.serialized_pb)
    next(item for item in schema.enum_type if item.name == enum).value.add(name=name, number=99)
    head, call, rest = stub.read_text().partition("AddSerializedFile(")
    stub.write_text(f"{head}{call}{schema.SerializeToString()!r})\n{rest.partition(chr(10))[2]}")


@pytest.fixture(scope="module")
def trackscore(tmp_path_factory):
    """Runs the command of the extended copy."""
    copy = tmp_path_factory.mktemp("source")
    for package in ("client/trackscore", "server/trackscore_server", "tools/trackscore_tools"):
        shutil.copytree(ROOT / package, copy / Path(package).name)
    server = copy / "trackscore_server"

    shutil.copy(HERE / "toy_format.py", server / "verifiers/tracks/formats/toy.py")
    add_enum_value(copy / "trackscore/v1/tracks_pb2.py", "AnswerFormat", "ANSWER_FORMAT_TOY")

    shutil.copy(HERE / "toy_verifier.py", server / "verifiers/mirror.py")
    with open(server / "scoring/registry.py", "a") as registry:
        registry.write(
            'from trackscore_server.verifiers.mirror import Mirror; VERIFIERS["mirror"] = Mirror\n'
        )
    return lambda *arguments: run_cli(*arguments, env={**os.environ, "PYTHONPATH": str(copy)})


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


def test_a_toy_verifier_is_scored_audited_and_reported(trackscore, tmp_path):
    row = {"verifier": "mirror", "word": "duck", "completions": ["kcud", "duck"]}
    file = write_lines(tmp_path / "rows.jsonl", [row, {**row, "word": None}])
    result = trackscore("score", file)
    assert [json.loads(line)["reward"] for line in result.stdout.splitlines()] == [1, 0, None, None]
    assert "line 2: word is missing" in result.stderr
    assert "2 rows: 1 valid" in trackscore("audit", file).stdout
    trackscore("report", file, "-o", tmp_path / "page.html")
    assert '"kind":"mirror"' in (tmp_path / "page.html").read_text()
