"""What goes wrong between a client and its workers is never laid on a group."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from tests.support.proxy import Proxy
from tests.support.rows import BOX_ROW, check_numbered, numbered_pairs
from tests.support.servers import Server, closed_port, faulty_server, wait_until
from trackscore import (
    AuthenticationError,
    Client,
    ServerFaultError,
    ServerTooOldError,
    ServerUnavailableError,
    TrackscoreError,
)
from trackscore._protocol.schema import SCHEMA_REVISION
from trackscore._protocol.security import Security
from trackscore._transport import backlog, connections, groups, stream
from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1.scoring_pb2_grpc import (
    ScoringServiceServicer,
    ScoringServiceStub,
    add_ScoringServiceServicer_to_server,
)


def step(client, count=5):
    check_numbered(client.score_groups(numbered_pairs(range(count))), count)


@contextmanager
def other_service(servicer=None):
    server = grpc.server(ThreadPoolExecutor(4))
    if servicer:
        add_ScoringServiceServicer_to_server(servicer, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(0).wait()


@contextmanager
def resetting_at_each_start(server):
    """A proxy that resets its connections half a second after the server has begun a slow completion."""
    done = threading.Event()

    def watch():
        seen = 0
        while not done.wait(0.02):
            if (count := server.log.count("working")) > seen:
                seen = count
                time.sleep(0.5)
                proxy.reset()

    with Proxy(server.target) as proxy, ThreadPoolExecutor(1) as pool:
        pool.submit(watch)
        try:
            yield proxy
        finally:
            done.set()


def test_a_group_that_outlasts_every_connection_is_not_blamed_for_crashes():
    with faulty_server(workers=2) as server, resetting_at_each_start(server) as proxy:
        workers = server.workers()
        client = Client(proxy.target, on_error="mask", timeout_seconds=8)
        with client, pytest.raises(ServerUnavailableError, match=r"connection was lost \d+ times .* proxy"):
            client.score(BOX_ROW, ["work 60"])
        assert server.workers() == workers


def test_a_group_that_outlasts_a_connection_is_scored_in_parts(obedient_server):
    with Proxy(obedient_server.target) as proxy, Client(proxy.target) as client:
        step(client)
        proxy.reset_every(1.5)
        assert [score.reason for score in client.score(BOX_ROW, ["work 0.2"] * 16)] == ["no_answer"] * 16


def test_a_group_that_kills_whole_servers_is_still_blamed(blame_at_first_death):
    # On an address of its own, so that no other test takes the port between two servers.
    host, port = "127.0.4.1", 0
    with ThreadPoolExecutor(1) as pool, faulty_server(host=host) as first:
        port = first.port
        with Client(first.target, on_error="mask", timeout_seconds=200) as client:
            call = pool.submit(client.score, BOX_ROW, ["crash_server"])
            first.process.wait()
            while not call.done():
                with faulty_server(host=host, port=port) as server:
                    wait_until(lambda: call.done() or server.process.poll() is not None)
    assert "a worker died" in call.result()[0].error


def test_one_wrong_address_in_a_list_fails_no_client(server, caplog):
    with (
        other_service() as wrong,
        Server(env={"TRACKSCORE_TOKEN": "other"}) as guarded,
        closed_port() as down,
    ):
        with Proxy(server.target) as slow:
            slow.delay_seconds = 0.02
            for bad in [wrong, guarded.target, down] * 4:
                with Client([bad, slow.target]) as client:
                    step(client)
        assert f"refuses it: not a trackscore server: {wrong}" in caplog.text

        # With no healthy address, there is nothing to wait for.
        for target, error in (([wrong], ServerFaultError), ([wrong, guarded.target], AuthenticationError)):
            with Client(target, timeout_seconds=3600) as client, pytest.raises(error):
                step(client)


class StandIn(ScoringServiceServicer):
    """Gives every completion 1, and says that it has this revision of the schema."""

    def __init__(self, revision):
        self._revision = revision

    def GetServerInfo(self, request, context):
        limits = pb.Limits(max_message_bytes=1 << 20, max_completions=16)
        return pb.GetServerInfoResponse(worker_count=1, limits=limits)

    def ScoreStream(self, requests, context):
        for request in requests:
            for group in request.groups:
                scores = [pb.Score(reward=1) for _ in group.predictions]
                result = pb.GroupResult(id=group.id, scores=scores, schema_revision=self._revision)
                yield pb.ScoreStreamResponse(results=[result])


@pytest.mark.parametrize("revision", range(SCHEMA_REVISION))
def test_an_older_servers_scores_are_refused_even_by_a_client_that_masks(revision):
    with (
        other_service(StandIn(revision)) as target,
        Client(target, on_error="mask") as client,
        pytest.raises(ServerTooOldError, match="upgrade"),
    ):
        client.score(BOX_ROW, ["x"])


@pytest.mark.parametrize("revision", [SCHEMA_REVISION, SCHEMA_REVISION + 1])
def test_the_scores_of_a_server_that_is_not_older_are_taken(revision):
    with other_service(StandIn(revision)) as target, Client(target) as client:
        assert client.score(BOX_ROW, ["x"])[0].reward == 1


def test_a_frozen_worker_does_not_hold_up_new_clients(monkeypatch):
    # A client that waited for its probe of the frozen worker would now wait past the test's end.
    monkeypatch.setattr(connections, "_PROBE_TIMEOUT_SECONDS", 3600)
    with Server("--workers=2") as server:
        server.workers()[0].suspend()
        for _ in range(8):
            with Client(server.target, timeout_seconds=15) as client:
                step(client)
        server.kill()


def test_a_silent_link_is_dropped_by_pings(server):
    with Proxy(server.target) as proxy, Security(tls=None, token=None).channel(proxy.target) as channel:
        stub = ScoringServiceStub(channel)
        stub.GetServerInfo(pb.GetServerInfoRequest())
        proxy.silence()
        # With gRPC's own timeout for pings, the deadline would come first.
        with pytest.raises(grpc.RpcError) as raised:
            stub.GetServerInfo(pb.GetServerInfoRequest(), timeout=59)
    assert raised.value.code() == grpc.StatusCode.UNAVAILABLE


def failing(monkeypatch, owner, name, *, times, when=lambda *arguments: True):
    real, left = getattr(owner, name), itertools.count(times, -1)

    def step(*arguments, **options):
        if when(*arguments) and next(left) > 0:
            raise RuntimeError("can't start new thread")
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, step)


@pytest.mark.parametrize("thread", ["trackscore-survey", "trackscore-stream"])
def test_a_thread_that_cannot_start_costs_nothing(server, monkeypatch, thread):
    failing(monkeypatch, threading.Thread, "start", times=2, when=lambda self: self.name == thread)
    with Client(server.target) as client:
        step(client, 200)


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (backlog.Backlog, "take"),
        (backlog.Backlog, "review"),
        (connections.Connections, "refresh"),
        (stream.Connection, "ask_info"),
        (stream.Stream, "send"),
        (groups.Piece, "answer"),
    ],
)
def test_a_lasting_exception_in_any_thread_is_raised_and_the_client_recovers(
    server, monkeypatch, owner, name
):
    with Client(server.target, timeout_seconds=3600) as client:
        failing(monkeypatch, owner, name, times=1000)
        with pytest.raises(TrackscoreError, match="the client failed: RuntimeError: can't start"):
            step(client)
        monkeypatch.undo()
        step(client)
