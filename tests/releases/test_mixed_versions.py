"""The first release's client with today's server, and the reverse."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from benchmarks.releases import FIRST_RELEASE, check_out
from tests.conformance.test_conformance import HERE as CONFORMANCE
from tests.conformance.test_conformance import passes
from tests.support.rows import BOX_ROW, make_answer, rewards
from tests.support.servers import Server
from tests.support.shared import read_jsonl
from trackscore import Client, ServerTooOldError

CASES = [
    *read_jsonl(CONFORMANCE / "awkward.jsonl"),
    *read_jsonl(CONFORMANCE / "tracks.jsonl")[::5],
    *read_jsonl(CONFORMANCE / "text.jsonl")[::10],
]
OLD_PROGRAM = """
import json, sys, trackscore
assert trackscore.__version__ == "0.1.0"
with trackscore.Client(sys.argv[1], on_error="mask") as client:
    pairs = [(case, [case["completion"]]) for case in json.load(sys.stdin)]
    print(json.dumps([score.to_dict() for (score,) in client.score_groups(pairs, details=True)]))
"""
HALF = make_answer("box", (1, 1, [0, 0, 500, 1000]))


@pytest.fixture(scope="module")
def old_path(tmp_path_factory):
    environment = check_out(FIRST_RELEASE, tmp_path_factory.mktemp("release"))
    return environment or pytest.skip(f"this checkout's history does not have {FIRST_RELEASE}")


@pytest.fixture(scope="module")
def old_server(old_path):
    with Server(env=old_path) as server:
        yield server


def failures(scores):
    return [
        case["name"] for case, score in zip(CASES, scores, strict=True) if not passes(case["expect"], score)
    ]


def test_its_client_works_with_todays_server(old_path, server):
    command = [sys.executable, "-c", OLD_PROGRAM, server.target]
    printed = subprocess.check_output(command, input=json.dumps(CASES), text=True, env=os.environ | old_path)
    assert failures([SimpleNamespace(**fields, to_dict=fields.copy) for fields in json.loads(printed)]) == []


def test_todays_client_works_with_its_server(old_server):
    with Client(old_server.target, on_error="mask") as client:
        results = client.score_groups(((case, [case["completion"]]) for case in CASES), details=True)
        assert failures([score for (score,) in results]) == []
    with Client(old_server.target, require_answer_tags=False, answer_format="tracks") as client:
        assert rewards(client.score(BOX_ROW, [HALF.removeprefix("<answer>").removesuffix("</answer>")])) == [
            0.5
        ]


@pytest.mark.parametrize(
    "option",
    [
        {"answer_format": "qwen"},
        {"answer_size": [1, 1]},
        {"frame_times": [{"frame": 1, "seconds": 0}]},
        {"format_weight": 0.1},
        {"task": "ref_box"},
        {"reward_rule": "viou"},
        {"parsing": "salvage"},
        {"verifier": "temporal", "spans": []},
    ],
    ids=lambda option: next(iter(option)),
)
def test_an_option_that_its_server_would_ignore_is_never_masked(old_server, option):
    with Client(old_server.target, on_error="mask") as client:
        with pytest.raises(ServerTooOldError, match="upgrade"):
            client.score(BOX_ROW | option, [HALF])
        assert rewards(client.score(BOX_ROW, [HALF])) == [0.5]


def test_a_default_counts_as_the_rows_own_option_does(old_server):
    with Client(old_server.target, format_weight=0.1) as client, pytest.raises(ServerTooOldError):
        client.score({"verifier": "math", "expected_answer": "1"}, ["1"])


def test_a_plugins_row_says_to_upgrade(old_server):
    with Client(old_server.target, on_error="mask") as client:
        assert "upgrade the server" in client.score({"verifier": "brevity"}, ["x"])[0].error
