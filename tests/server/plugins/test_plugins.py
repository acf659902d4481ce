import asyncio
import json
import re
import urllib.request
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.support import raw
from tests.support.rows import BOX_ROW, make_answer, rewards
from tests.support.servers import Server, is_gone, run_cli, wait_until
from tests.support.shared import ROOT
from tests.tools.datasets.sources import run, write_lines
from trackscore import Client, InvalidRowError, Track
from trackscore.integrations import openrlhf, trl, verl
from trackscore.v1 import scoring_pb2 as pb
from trackscore_server.config import ConfigError, load_config, load_plugins_once

CONFIG = Path(__file__).with_name("server.toml")
BRIEF, OBEY = {"verifier": "brevity"}, {"verifier": "obey"}
HASTY, SPIN = {"verifier": "hasty"}, "while :; do :; done"
TEXTS = ["A duck.", "It may well be a duck."]


@pytest.fixture(scope="module")
def server():
    with Server("--config", CONFIG, "--metrics-port=0") as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with Client(server.target, on_error="mask") as client:
        yield client


def test_a_function_scores_its_rows_among_others_and_gives_figures(client):
    box = BOX_ROW, [make_answer("box", (1, 1, [0, 0, 500, 1000]))]
    first, second, third = client.score_groups([(BRIEF, TEXTS), box, ({**BRIEF, "most_words": 9}, TEXTS)])
    assert (rewards(first), rewards(second), rewards(third)) == ([1, 0], [0.5], [1, 1])
    assert [(score.format_ok, score.figures) for score in first] == [
        (True, {"words": 2}),
        (True, {"words": 6}),
    ]
    assert second[0].figures == {}


def test_it_gets_the_rows_own_fields_afresh_and_its_prompt_without_pictures(client):
    own = {
        "verifier": "my.fields",
        "n": 2**60,
        "deep": {"list": [1, None]},
        "array": [1.5],
        "counts": "52207",
    }
    row = {**own, "array": np.array([1.5]), "counts": b"52207", "gap": float("nan"), "null": None}
    prompt = [{"role": "user", "content": [{"type": "image", "image": object()}, {"text": "Why?"}]}]
    bulk = {"prompt": prompt, "images": [object()], "completions": ["x"]}
    own["prompt"] = [{"role": "user", "content": "Why?"}]
    texts = [json.dumps(own), json.dumps(own, indent=1), "{}"]
    assert rewards(client.score(row | bulk, texts)) == [1, 1, 0]
    assert "thing cannot be sent" in client.score({**own, "thing": object()}, texts)[0].error


def test_every_adapter_reaches_it(server):
    row = json.dumps({**BRIEF, "most_words": 2})
    assert trl.Reward(server.target)(completions=TEXTS, ground_truth=[row] * 2) == [1, 0]
    # A label of the plug-in's own making, which names no verifier.
    label, routing = '{"most_words": 9}', {"data_sources": {"mine": "brevity"}, "target": server.target}
    assert asyncio.run(verl.compute_score("mine", TEXTS[1], label, **routing))["score"] == 1
    reward = openrlhf.Reward(server.target, verifier="brevity")
    assert reward([f"Go: {TEXTS[1]}"], ["Go: "], [label])["rewards"] == 1


def test_every_command_reaches_it_and_shows_its_figures(tmp_path):
    # With this plug-in alone, since each command loads all that are configured.
    config = tmp_path / "server.toml"
    config.write_text(f'[plugins.brevity]\nfunction = "{CONFIG.parent}/rewards.py:brevity"\n')
    file, page = (
        write_lines(tmp_path / "rows.jsonl", [{**BRIEF, "completions": TEXTS}]),
        tmp_path / "page.html",
    )
    scored = run("score", file, "--config", config)
    assert [line["figures"] for line in scored.rows] == [{"words": 2}, {"words": 6}]
    assert "brevity: words 4.0000" in scored.err
    assert run("report", file, "--config", config, "-o", page).status == 0
    assert "words 4.0000" in page.read_text() and '"figures":{"words":6.0}' in page.read_text()
    assert (run("audit", file, "--config", config).status, run("audit", file).status) == (0, 1)


def test_printing_and_reading_are_harmless(client):
    assert rewards(client.score(OBEY, ["print", "print again", "plain"])) == [0.5] * 3


@pytest.mark.parametrize(
    "order", ["spin", f"run {SPIN}", f"run-apart ({SPIN}) & exec sleep 600", "run while :; do sh -c :; done"]
)
def test_computing_for_too_long_is_0_with_a_reason(client, order):
    (late,) = client.score(HASTY, [order])
    assert (late.reward, late.format_ok, late.reason) == (0, False, "timeout")


@pytest.mark.parametrize(
    "orders",
    [["sleep"], ["poll"], ["spin-then-sleep"], ["run sleep 600"], [f"run ({SPIN}) & sleep 0.1", "sleep"]],
    ids=["asleep", "polling", "after work", "in a program", "beside an earlier call's orphan"],
)
def test_waiting_for_too_long_is_an_error(client, orders):
    scores = client.score(HASTY, orders)
    assert {(s.reward, s.error) for s in scores} == {(None, "plug-in 'hasty' failed: it waited for over 1 s")}


def test_a_forked_copy_of_a_plugin_cannot_answer_for_it(client):
    assert rewards(client.score(OBEY, ["fork-and-return", "return 0"])) == [0.5, 0]


def leave_a_program(client, row, note):
    """It has a session of its own, and no parent."""
    assert rewards(client.score(row, [f"run-apart sleep 600 & echo $! > {note}"])) == [0.5]
    return psutil.Process(int(note.read_text()))


def test_what_a_plugin_started_ends_with_a_call_that_is_cut_short(client, tmp_path):
    note = tmp_path / "pid"
    assert rewards(client.score(HASTY, [f"run-apart sleep 600 & echo $! > {note}; wait"])) == [None]
    assert not psutil.pid_exists(int(note.read_text()))


def test_what_a_plugin_started_ends_with_its_worker_and_with_its_server(tmp_path):
    with Server("--config", CONFIG) as server, Client(server.target) as client:
        first = leave_a_program(client, OBEY, tmp_path / "pid")
        server.workers()[0].kill()
        wait_until(lambda: is_gone(first))
        second = leave_a_program(client, OBEY, tmp_path / "pid")
        assert not is_gone(second)
    assert is_gone(second)


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ("raise", r"raised KeyError: 'no such thing' \(rewards.py:\d+\)"),
        ("exit", "raised SystemExit"),
        ("die", "ended with status 1"),
        ("fork-and-die SIGKILL", "ended with status -9"),
        ("fork-and-die SIGSEGV", "crashed with SIGSEGV"),
        ("hoard", "out of memory"),
        ("return NaN", "returned nan"),
        ("return 1.5", "returned 1.5"),
        ("return -0.1", "returned -0.1"),
        ("return null", "returned None"),
        ('return "1"', "returned '1'"),
        ('return {"score": 1}', "no reward"),
        ('return {"reward": 1, "size": Infinity}', "figure 'size'"),
    ],
)
def test_a_failure_is_an_error_for_the_whole_group_and_names_the_plugin(client, order, cause):
    failed, after = client.score_groups([(OBEY, ["plain", order]), (OBEY, ["plain"])])
    assert (rewards(failed), rewards(after)) == ([None, None], [0.5])
    assert re.match(f"plug-in 'obey' .*{cause}", failed[0].error)


def test_what_it_is_not_shown_earns_nothing(client):
    scores = client.score(BRIEF, ["", "x" * 1001, [Track(id=1)]])
    assert [(score.reward, score.reason) for score in scores] == [
        (1, None),
        (0, "too_large"),
        (0, "no_answer"),
    ]


@pytest.mark.parametrize("name", ["os:getpid", f"{CONFIG.parent}/rewards.py:obey", "math"])
def test_a_request_cannot_name_code(server, name):
    group = pb.Group(
        plugin=pb.PluginRow(verifier=name, fields_json="{}"), predictions=[pb.Prediction(text="x")]
    )
    with raw.connect(server.target) as stub:
        (result,) = stub.ScoreBatch(pb.ScoreBatchRequest(groups=[group])).results
    assert result.error.code == pb.ERROR_CODE_INVALID_ROW


def test_metrics_have_a_label_for_each_plugin_and_none_for_a_misspelling(server, client):
    client.score(BRIEF, TEXTS)
    assert "brevity, my.fields" in client.score({"verifier": "brevty"}, TEXTS)[0].error
    with urllib.request.urlopen(server.metrics_url) as response:
        metrics = response.read().decode()
    assert re.search(r'rollouts_total{verifier="brevity"} [1-9]', metrics) and "brevty" not in metrics


def test_an_installed_packages_entry_point_is_found(tmp_path):
    (tmp_path / "shouting.py").write_text("def loud(row, completion):\n    return completion.isupper()\n")
    (info := tmp_path / "shouting-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: shouting\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[trackscore.plugins]\nloud = shouting:loud\nmath = shouting:loud\n"
    )
    with Server(env={"PYTHONPATH": str(tmp_path)}) as server, Client(server.target) as client:
        assert rewards(client.score({"verifier": "loud"}, ["HEY", "hey"])) == [1, 0]
        assert rewards(client.score({"verifier": "math", "expected_answer": "1"}, ["HEY"])) == [0]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('[plugins.a]\nfunction = "absent.py:f"', "plugins.a: cannot load .*No such file"),
        ('[plugins.a]\nfunction = "json:absent"', "plugins.a: cannot load .*absent"),
        ('[plugins.a]\nfunction = "math:pi"', "pi is not a function"),
        ('[plugins.a]\nfunction = "rewards.py"', "write FILE.py:name"),
        ('[plugins.a]\nfuncton = "json:loads"', "did you mean 'plugins.NAME.function'"),
        ("[plugins.a]", "plugins.a has no function"),
        ('[plugins.math]\nfunction = "json:loads"', "name of a built-in verifier"),
    ],
)
def test_a_mistake_is_named(tmp_path, table, cause):
    (tmp_path / "server.toml").write_text(table)
    with pytest.raises(ConfigError, match=cause):
        load_plugins_once(load_config(tmp_path / "server.toml"))


def test_a_plugin_that_cannot_be_loaded_stops_the_start(tmp_path):
    (tmp_path / "server.toml").write_text('[plugins.a]\nfunction = "absent.py:f"')
    result = run_cli("serve", "--port=0", "--config", tmp_path / "server.toml")
    assert result.returncode == 2 and "plugins.a: cannot load" in result.stderr, result.stderr


def test_the_example_pays_for_nearness_and_nothing_for_hedging():
    row = {"verifier": "estimate", "expected_answer": 8}
    answers = [f"<answer>{text}</answer>" for text in ("8", " 6 ", "10.0", "80", "0", "6 or 8", "9" * 400)]
    with Client.local(config=ROOT / "deploy/scorer.toml") as client:
        scores = client.score(row, answers)
        assert rewards(scores) == [1, 0.75, 0.75, 0, 0, 0, 0]
        assert [score.format_ok for score in scores] == [True] * 5 + [False] * 2
        with pytest.raises(InvalidRowError, match="plug-in 'estimate' raised ValueError"):
            client.score({**row, "expected_answer": "eight"}, answers)
