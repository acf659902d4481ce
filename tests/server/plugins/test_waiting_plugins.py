"""Plug-ins that wait, that are `async`, or that call a built-in verifier."""

from pathlib import Path

import pytest

from tests.support.rows import BOX_ROW, rewards
from tests.support.servers import Server
from trackscore import Client
from trackscore._rows.reasoning import with_facts

FILE = Path(__file__).with_name("rewards.py")


@pytest.fixture(scope="module")
def client():
    flags = [
        f"--set=plugins.{name}.function={FILE}:{name}" for name in ("meet", "meet_async", "alone", "halved")
    ]
    flags += [f"--set=plugins.{name}.timeout_seconds=250" for name in ("meet", "meet_async", "halved")]
    flags += ["--set=plugins.alone.concurrency=1", "--set=tracks.answer_format=qwen"]
    server = Server(*flags, env={"TRACKSCORE_JUDGE_KEY": "secret"})
    with server, Client(server.target, on_error="mask") as client:
        yield client


@pytest.mark.parametrize("name", ["meet", "meet_async"])
def test_calls_that_wait_overlap_within_a_group_and_across_groups(client, tmp_path, name):
    """None of them returns until all six have started."""
    row = {"verifier": name, "folder": str(tmp_path), "calls": 6}
    groups = client.score_groups([(row, [f"{g}a", f"{g}b", f"{g}a"]) for g in range(3)])
    assert [(score.reward, score.figures["met"]) for scores in groups for score in scores] == [(1, 6)] * 9


def test_an_async_plugin_keeps_its_event_loop_and_fails_as_a_plain_one_does(client, tmp_path):
    row = {"verifier": "meet_async", "folder": str(tmp_path), "calls": 1}
    assert [client.score(row, [f"{n}"])[0].figures["loops"] for n in range(8)] == [1] * 8
    assert "raised KeyError: 'no such thing' (rewards.py:" in client.score(row, ["raise"])[0].error


def test_its_concurrency_bounds_the_calls_under_way(client, tmp_path):
    assert rewards(client.score({"verifier": "alone", "folder": str(tmp_path)}, list("abcd"))) == [1] * 4


def test_it_can_call_a_built_in_verifier_which_scores_as_its_server_does(client):
    answer = '[{"time": 1.0, "bbox_2d": [0, 0, 500, 1000], "label": "1"}]'
    texts = [answer, with_facts(answer, cut_off=True)]
    direct, halved = (
        client.score(BOX_ROW, texts),
        client.score({"verifier": "halved", "inner": BOX_ROW}, texts),
    )
    assert (rewards(direct), rewards(halved), halved[0].figures) == ([0.5, 0], [0.25, 0], {"has_key": 0})


def test_it_can_be_a_part_and_reads_its_tag(client, tmp_path):
    part = {"verifier": "meet", "folder": str(tmp_path), "calls": 2, "tag": "name"}
    row = {"parts": {"mine": part, "when": {"spans": [[0, 4]]}}}
    scores = client.score(row, ["<name>a</name> 0 to 2", "<name>b</name> 0 to 4", "0 to 4"])
    assert rewards(scores) == [0.75, 1, 0.5] and scores[0].figures["mine/met"] == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
