"""One client and several servers, with no proxy between them."""

from contextlib import ExitStack

import psutil
import pytest

from tests.stack.dns import NAME
from tests.stack.steps import (
    process_tree,
    rollouts_at,
    score_step,
    score_step_while_killing,
    signal_all,
    step_reaches,
)
from tests.support.servers import Server, wait_until
from trackscore import Client

PORT = 50051


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda number: stack.enter_context(
            Server(f"--host=127.0.1.{number}", f"--port={PORT}", "--metrics-port=0")
        )


def urls(*servers):
    return [server.metrics_url for server in servers]


def test_a_list_is_spread_over_and_a_dead_address_is_left_until_it_returns(start, caplog):
    first, second = start(1), start(2)
    with Client([first.target, second.target, f"127.0.1.3:{PORT}"]) as client:
        assert step_reaches(client, urls(first, second))
        score_step_while_killing(client, process_tree(first.process.pid), caplog)
        restarted = start(1)
        wait_until(lambda: step_reaches(client, urls(restarted, second)))


def test_every_record_of_a_name_is_used_and_a_replaced_one_is_followed(start, dns, caplog):
    first, *others = servers = [start(1), start(2), start(3)]
    dns.publish(servers)
    with Client(f"{NAME}:{PORT}") as client:
        assert step_reaches(client, urls(*servers))
        score_step_while_killing(client, process_tree(first.process.pid), caplog)
        servers = [*others, start(4)]
        dns.publish(servers)
        wait_until(lambda: step_reaches(client, urls(*servers)), 60)


def test_a_machine_that_goes_silent_is_left(start):
    first, second = start(1), start(2)
    with Client(f"{first.target},{second.target}", timeout_seconds=9) as client:
        assert step_reaches(client, urls(first, second))
        processes = process_tree(first.process.pid)
        signal_all(processes, psutil.Process.suspend)
        try:
            score_step(client)
        finally:
            signal_all(processes, psutil.Process.kill)


def test_many_clients_with_few_connections_share_the_servers(start):
    """The sizing in docs/guides/deployment.md depends on this."""
    servers = [start(number) for number in range(1, 5)]
    for _ in range(200):
        with Client([server.target for server in servers], max_connections=1) as client:
            client.score({"verifier": "math", "expected_answer": "1"}, ["1"])
    # A fair share is 50, and chance gives one of them under 20 once in ten million runs.
    assert min(map(rollouts_at, urls(*servers))) >= 20
