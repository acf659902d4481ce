"""A real Ray cluster of two nodes, each with a loopback address of its own."""

import asyncio
import json
import os
import socket
import sys
import tempfile
from contextlib import ExitStack, contextmanager

import psutil
import pytest
import ray

from tests.stack.programs import documented, run, running
from tests.stack.steps import process_tree, score_step, score_step_while_killing, signal_all, step_reaches
from tests.support.rows import BOX_ROW, make_answer, make_row, rewards
from tests.support.servers import TRACKSCORE, is_gone, wait_until
from tests.support.shared import ROOT
from tests.tools.datasets import sources as made
from trackscore import AuthenticationError, Client, ServerUnavailableError
from trackscore.integrations import openrlhf, trl, verl
from trackscore_server.config import ConfigError
from trackscore_server.ray import start_scorers, stop_scorers

HEAD, OTHER = "127.0.2.1", "127.0.2.2"
ADDRESS = f"{HEAD}:6379"


@contextmanager
def node(host, *flags):
    command = ["ray", "start", "--block", "--disable-usage-stats", f"--node-ip-address={host}"]
    with running(*command, "--num-cpus=1", "--object-store-memory=80000000", *flags) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                signal_all(process_tree(process.pid), psutil.Process.kill)


def live_hosts():
    return {node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}


@pytest.fixture(scope="module")
def head():
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        # So that the head notices a lost node in 5 s.
        patch.setenv("RAY_health_check_period_ms", "1000")
        # Not tmp_path, which is too long for the names of Ray's sockets.
        patch.setenv("RAY_TMPDIR", stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(node(HEAD, "--head", "--include-dashboard=false"))
        wait_until(lambda: os.path.exists(f"{os.environ['RAY_TMPDIR']}/ray/ray_current_cluster"), 240)
        ray.init(address=ADDRESS, _node_ip_address=HEAD)
        stack.callback(ray.shutdown)
        yield


@pytest.fixture(scope="module")
def other_node(head):
    with node(OTHER, f"--address={ADDRESS}") as process:
        wait_until(lambda: live_hosts() == {HEAD, OTHER}, 240)
        yield process


@pytest.fixture
def scorers(other_node):
    with ExitStack() as stack:

        def start(*arguments, **options):
            target = start_scorers(*arguments, **options)
            stack.callback(stop_scorers, target)
            return target

        yield start
    wait_until(lambda: not supervisors())


def supervisors():
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if "trackscore_server.service.hosted" in (process.info["cmdline"] or ()) and not is_gone(process)
    ]


def test_without_a_cluster_none_is_started():
    script = "from trackscore_server.ray import start_scorers\ntry: start_scorers()\n"
    assert "call ray.init" in run(sys.executable, "-c", script + "except RuntimeError as error: print(error)")


def test_the_documented_example_runs(other_node):
    assert (
        "1.0" in run(sys.executable, "-c", documented("guides/deployment.md", "Ray", "python")).splitlines()
    )
    assert supervisors() == []


def test_scorers_end_with_a_driver_that_is_killed(other_node):
    script = "import ray, time; from trackscore_server.ray import start_scorers\n"
    script += "ray.init(address='auto'); start_scorers(); time.sleep(300)"
    with running(sys.executable, "-c", script):
        wait_until(lambda: sum(bool(process.children()) for process in supervisors()) == 2, 60)
        processes = [process for supervisor in supervisors() for process in process_tree(supervisor.pid)]
    wait_until(lambda: all(map(is_gone, processes)), 60)


def test_a_chosen_node_gets_the_drivers_configuration_and_token(scorers, tmp_path):
    config = tmp_path / "scorer.toml"
    config.write_text("workers = 2\n[tracks]\nabsence_score = 0.25\n")
    target = scorers([OTHER], config=config, token="sesame")
    assert target == f"{OTHER}:50051"
    (supervisor,) = supervisors()
    assert len(supervisor.children()) == 2
    assert "sesame" not in str([(p.cmdline(), p.environ()) for p in process_tree(supervisor.pid)])

    row, answer = make_row("box", [None]), make_answer("box", (1, 1, None))
    with Client(target, token="sesame") as client:
        assert rewards(client.score(row, [answer])) == [0.25]
    with Client(target) as client, pytest.raises(AuthenticationError):
        client.score(row, [answer])


def test_a_plugin_whose_files_are_on_the_driver_alone_scores_on_another_node(other_node, tmp_path):
    # The driver gets a mount namespace of its own, so that no node can see what it puts in this folder.
    script = f"""
import shutil, ray
from tests.stack.steps import score_estimates
from trackscore import Client
from trackscore_server.ray import start_scorers, stop_scorers
shutil.copytree("deploy", {str(tmp_path)!r}, dirs_exist_ok=True)
ray.init(address="auto")
target = start_scorers([{OTHER!r}], workers=1, config={str(tmp_path / "scorer.toml")!r})
with Client(target) as client:
    score_estimates(client)
stop_scorers(target)
"""
    private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs driver "$0" && exec "$@"', tmp_path]
    run(*private, sys.executable, "-c", script, cwd=ROOT)
    assert list(tmp_path.iterdir()) == []


def test_adapters_in_a_ray_task_find_the_scorers_by_their_environment_and_no_cpu_is_taken(scorers):
    target = scorers([node["NodeID"] for node in ray.nodes()], port=0)

    @ray.remote(num_cpus=1, runtime_env={"env_vars": {"TRACKSCORE_TARGET": target}})
    def train(row, completion):
        return [
            *trl.Reward()(completions=[completion], ground_truth=[row]),
            asyncio.run(verl.compute_score("tracks", completion, row))["score"],
            openrlhf.reward_func([f"Track it.{completion}"], ["Track it."], [row])["rewards"],
        ]

    assert ray.available_resources()["CPU"] == 2
    half = make_answer("box", (1, 1, [0, 0, 500, 1000]))
    assert ray.get(train.remote(json.dumps(BOX_ROW), half)) == [0.5] * 3


def test_a_build_on_the_cluster_writes_the_same_bytes(other_node, tmp_path):
    for number in range(4):
        made.sa_v_json(tmp_path / "sav", f"sav_{number}", steps=4)
    for name, flag in (("here", "--jobs=1"), ("there", f"--ray={ADDRESS}")):
        run(*TRACKSCORE, "build", "sa-v", tmp_path / "sav", flag, "-o", tmp_path / f"{name}.parquet")
    assert (tmp_path / "here.parquet").read_bytes() == (tmp_path / "there.parquet").read_bytes()


@pytest.mark.parametrize("victim", ["server", "actor"])
def test_a_killed_process_is_replaced_at_the_same_address(scorers, victim):
    target = scorers([OTHER], port=0)
    (supervisor,) = supervisors()
    processes = process_tree(supervisor.pid)
    (supervisor if victim == "server" else supervisor.parent()).kill()
    wait_until(lambda: all(map(is_gone, processes)))
    with Client(target) as client:
        score_step(client)


def test_a_port_in_use_is_named_with_its_node(scorers):
    with socket.create_server((OTHER, 50051)), pytest.raises(ServerUnavailableError) as failure:
        scorers()
    assert str(failure.value) == (
        f"the scorer on {OTHER} did not start: cannot listen on {OTHER}:50051: the port is already in use"
    )


def test_when_one_node_fails_the_others_are_stopped(scorers, monkeypatch):
    monkeypatch.setenv("TRACKSCORE_SERVER_METRICS_PORT", "9464")
    with socket.create_server((OTHER, 9464)), pytest.raises(ServerUnavailableError, match=f"{OTHER}:9464"):
        scorers([HEAD, OTHER])
    assert supervisors() == []


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"nodes": ["nowhere"]}, ValueError, f"'nowhere' is not a live node .* {HEAD}, {OTHER}"),
        ({"nodes": []}, ValueError, "nodes is empty"),
        ({"nodes": HEAD}, TypeError, "must be a list"),
        ({"workers": 0}, ConfigError, "workers cannot be 0"),
        ({"config": "absent.toml"}, ConfigError, "cannot read absent.toml"),
        ({"token": " "}, ValueError, "the token must be"),
    ],
)
def test_a_wrong_call_names_its_cause(scorers, options, error, message):
    with pytest.raises(error, match=message):
        scorers(**options)


def test_stopping_an_unknown_target_is_an_error():
    with pytest.raises(ValueError, match="no running scorers"):
        stop_scorers(f"{HEAD}:1")


# Last, because it leaves the cluster with one node.
def test_a_step_reaches_both_nodes_and_survives_the_loss_of_one(scorers, other_node, monkeypatch, caplog):
    monkeypatch.setenv("TRACKSCORE_SERVER_METRICS_PORT", "9464")
    urls = [f"http://{host}:9464/metrics" for host in (HEAD, OTHER)]
    with Client(scorers()) as client:
        assert step_reaches(client, urls)
        score_step_while_killing(client, process_tree(other_node.pid), caplog)
        wait_until(lambda: live_hosts() == {HEAD}, 90)
        assert step_reaches(client, urls[:1])
