"""Real HAProxy and Prometheus, with the shipped configuration, in front of real servers."""

import json
import queue
import re
import time

import grpc
import pytest

from tests.stack.composed import TARGET
from tests.stack.containers import TOKEN_FILE
from tests.stack.programs import documented, run, shell
from tests.stack.steps import (
    ROLLOUTS,
    process_tree,
    rollouts_at,
    score_estimates,
    score_step,
    score_step_while_killing,
    step_reaches,
)
from tests.support.rows import BOX_ROW
from tests.support.servers import wait_until
from tests.support.shared import ROOT
from trackscore import AuthenticationError, Client
from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1.scoring_pb2_grpc import ScoringServiceStub


def values(response):
    return [float(series["value"][1]) for series in json.loads(response)["data"]["result"]]


def query(expression):
    return values(run("curl", "-s", "127.0.0.1:9090/api/v1/query", "--data-urlencode", f"query={expression}"))


def test_one_clients_step_reaches_both_replicas_and_survives_the_death_of_one(stack, caplog):
    stack.scale(2)
    stack.start_haproxy()
    with Client(TARGET, token=stack.token) as client:
        assert step_reaches(client, stack.metrics_urls)
        score_step_while_killing(client, process_tree(stack.replicas[0].process.pid), caplog)
    with Client(TARGET, token=stack.token) as newcomer:
        assert step_reaches(newcomer, stack.metrics_urls[1:])


def test_added_replicas_are_scraped_and_all_their_workers_are_used(stack):
    stack.scale(2)
    stack.start_haproxy()
    stack.start_prometheus()
    stack.scale(4)
    stack.wait_for_haproxy()
    workers = [worker for replica in stack.replicas for worker in replica.workers()]
    assert len(workers) == 8

    def every_worker_is_connected():
        # A search can miss a worker by chance, and a new client searches again.
        with Client(TARGET, token=stack.token) as client:
            score_step(client)
            return step_reaches(client, stack.metrics_urls) and all(
                any(c.status == "ESTABLISHED" for c in worker.net_connections()) for worker in workers
            )

    wait_until(every_worker_is_connected, 20)
    wait_until(lambda: query("up") == [1] * 4, 60)


def test_prometheus_counts_the_rollouts_and_alerts_on_an_invalid_row(stack):
    stack.scale(2)
    stack.start_haproxy()
    stack.start_prometheus()
    wait_until(lambda: query("up") == [1, 1], 60)
    # A misspelt name would make a rule silent for ever.
    for name in set(re.findall(r"trackscore_\w+(?:\{.*?\})?", (ROOT / "deploy/alerts.yml").read_text())):
        assert query(name), name
    assert query('ALERTS{alertstate="firing"}') == []

    with Client(TARGET, token=stack.token, on_error="mask") as client:
        score_step(client)
        assert client.score({**BOX_ROW, "objects": [{"id": 1, "targets": []}]}, ["text"])[0].error
    wait_until(lambda: values(shell(documented("guides/deployment.md", "Metrics and alerts"))) == [ROLLOUTS])
    wait_until(lambda: query('ALERTS{alertname="TrackscoreInvalidRows", alertstate="firing"}'))


def test_a_stream_stays_open_through_a_silence_longer_than_the_proxys_timeouts(stack):
    stack.scale(1)
    stack.start_haproxy()
    timeouts = re.findall(r"timeout (?:client|server) (\d+)s", (ROOT / "deploy/haproxy.cfg").read_text())
    group = pb.Group(math={"expected_answer": "1"}, predictions=[{"text": r"\boxed{1}"}])
    requests = queue.SimpleQueue()
    # A bare channel, as in another language: it sends no pings, and would not hide a loss by resending.
    with grpc.insecure_channel(TARGET) as channel:
        token = [("authorization", f"Bearer {stack.token}")]
        responses = ScoringServiceStub(channel).ScoreStream(iter(requests.get, None), metadata=token)
        for pause in (0, max(map(int, timeouts)) + 3):
            time.sleep(pause)
            requests.put(pb.ScoreStreamRequest(groups=[group]))
            assert next(r for r in responses if r.results).results[0].scores[0].reward == 1
        requests.put(None)


def test_a_token_in_the_environment_guards_the_stack(stack):
    stack.scale(1, TRACKSCORE_TOKEN="sesame")
    stack.start_haproxy()
    with Client(TARGET, token="sesame") as client:
        score_step(client)
    with Client(TARGET) as client, pytest.raises(AuthenticationError):
        score_step(client)
    assert list(stack.volume.iterdir()) == []


def test_without_one_the_stack_makes_a_token_and_the_documented_commands_fetch_it(
    stack, tmp_path, monkeypatch
):
    stack.scale(1)
    stack.start_haproxy()
    with Client(TARGET) as client, pytest.raises(AuthenticationError):
        score_estimates(client)
    assert stack.token not in stack.replicas[0].log
    fetch = documented("guides/deployment.md", "The token").replace("docker compose exec -T scorer ", "")
    fetch = fetch.replace(TOKEN_FILE, str(stack.volume / "token"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TRACKSCORE_TOKEN_FILE", shell(fetch + "printenv TRACKSCORE_TOKEN_FILE").strip())
    with Client(TARGET) as client:
        score_estimates(client)


def test_the_example_plugin_scores_on_the_replicas_behind_the_proxy(stack):
    stack.scale(2)
    stack.start_haproxy()
    with Client(TARGET, token=stack.token) as client:

        def both_have_scored():
            score_estimates(client, groups=200)
            return all(map(rollouts_at, stack.metrics_urls))

        wait_until(both_have_scored)
