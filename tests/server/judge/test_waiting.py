"""Waiting for the judge overlaps, and holds nothing else up. The judge here answers only when it is let."""

import asyncio
import gc
import re
import threading
import urllib.request
import uuid
import weakref
from concurrent.futures import Future, ThreadPoolExecutor

import grpc
import pytest

from tests.support import raw
from tests.support.rows import BOX_ROW, make_answer, rewards
from tests.support.scoring import ENCODER
from tests.support.servers import wait_until
from trackscore import AsyncClient, Client
from trackscore.v1 import scoring_pb2 as pb
from trackscore.v1.scoring_pb2_grpc import ScoringServiceStub
from trackscore_server.verifiers.waiting import Waiting

CONCURRENCY = 8
HALF_BOX = make_answer("box", (1, 1, [0, 0, 500, 1000]))


@pytest.fixture
def row():
    return {"verifier": "judge", "question": f"What falls ({uuid.uuid4()})?", "expected_answer": "rain"}


@pytest.fixture
def gate(judge):
    gate = threading.Event()
    judge.reset(lambda call: (gate.wait(), call.say()))
    yield gate
    gate.set()
    wait_until(lambda: not judge.in_flight)


def answers(count):
    return [f"{'rain' if n % 3 else 'fog'} {n}" for n in range(count)]


def expected(count):
    return [float(bool(n % 3)) for n in range(count)]


def test_the_concurrency_is_the_whole_servers_and_other_rows_pass_on_the_same_client(
    client, judge, gate, row
):
    with ThreadPoolExecutor(1) as threads:
        step = threads.submit(list, client.score_groups([(row, [answer]) for answer in answers(100)]))
        wait_until(lambda: judge.in_flight == CONCURRENCY)
        for _ in range(5):
            assert rewards(client.score(BOX_ROW, [HALF_BOX])) == [0.5]
        gate.set()
        assert [scores[0].reward for scores in step.result()] == expected(100)
    assert judge.peak == CONCURRENCY


def test_calls_that_come_one_by_one_overlap(server, judge, gate, row):
    async def trickle():
        async with AsyncClient(server.target, max_connections=1) as client:
            calls = []
            for count, answer in enumerate(answers(CONCURRENCY), 1):
                calls.append(asyncio.ensure_future(client.score(row, [answer])))
                await asyncio.to_thread(wait_until, lambda count=count: judge.in_flight == count)
            gate.set()
            return [scores[0].reward for scores in await asyncio.gather(*calls)]

    assert asyncio.run(trickle()) == expected(CONCURRENCY)


def test_one_stream_keeps_its_order_and_sends_heartbeats_while_it_waits(server, judge, gate, row):
    groups = [
        ENCODER.group(*pair) for n in range(6) for pair in ((row, [f"rain {n}"]), (BOX_ROW, [HALF_BOX]))
    ]
    with raw.connect(server.target) as stub:
        responses = stub.ScoreStream(pb.ScoreStreamRequest(groups=[group]) for group in groups)
        wait_until(lambda: judge.in_flight == 6)
        assert [len(next(responses).results) for _ in range(2)] == [0, 0]
        gate.set()
        assert [result.scores[0].reward for response in responses for result in response.results] == [
            1,
            0.5,
        ] * 6


def test_calls_that_wait_take_no_place_from_those_that_work(server, judge, gate, row):
    """The worker has 4 places, and 20 threads for calls."""
    with raw.connect(server.target) as stub:

        def start(answer):
            """As any client must, it sends again what is turned away."""
            request = pb.ScoreBatchRequest(groups=[ENCODER.group(row, [answer])])
            call = stub.ScoreBatch.future(request)
            assert stub.GetServerInfo(pb.GetServerInfoRequest()).worker_count == 2
            return call

        def is_admitted(place):
            if calls[place].done():
                assert calls[place].code() == grpc.StatusCode.UNAVAILABLE
                calls[place] = start(texts[place])
            return waiting_calls(server) == place + 1

        texts, calls = answers(30), []
        wait_until(lambda: waiting_calls(server) == 0)
        for place, text in enumerate(texts):
            calls.append(start(text))
            wait_until(lambda place=place: is_admitted(place))
        tracking = pb.ScoreBatchRequest(groups=[ENCODER.group(BOX_ROW, [HALF_BOX])])
        assert stub.ScoreBatch(tracking).results[0].scores[0].reward == 0.5
        gate.set()
        assert [call.result().results[0].scores[0].reward for call in calls] == expected(30)


def test_thousands_of_calls_at_once_are_answered_or_turned_away_and_never_cancelled(server, judge, row):
    request = pb.ScoreBatchRequest(groups=[ENCODER.group(row, ["much rain"])])

    async def send():
        async with grpc.aio.insecure_channel(server.target, [("grpc.enable_http_proxy", 0)]) as channel:
            calls = [ScoringServiceStub(channel).ScoreBatch(request) for _ in range(3000)]
            return {await call.code() for call in calls}

    assert asyncio.run(send()) - {grpc.StatusCode.UNAVAILABLE} == {grpc.StatusCode.OK}


def waiting_calls(server):
    with urllib.request.urlopen(server.metrics_url) as response:
        return float(
            re.search(r"^trackscore_calls_in_flight (\S+)", response.read().decode(), re.MULTILINE)[1]
        )


def test_the_questions_of_a_client_that_has_gone_are_withdrawn(server, client, judge, row):
    judge.reset(lambda call: call.say() if "after" in call.prompt else call.hang())
    with ThreadPoolExecutor(1) as threads, Client(server.target) as leaving:
        threads.submit(leaving.score, row, answers(200))
        wait_until(lambda: judge.in_flight == CONCURRENCY)
    assert rewards(client.score(row, ["rain after"])) == [1]
    assert len(judge.calls) == CONCURRENCY + 1


def test_a_result_wakes_its_caller_once_and_is_then_freed_without_the_cycle_collector():
    futures, woken = [Future(), Future()], []
    waiting = Waiting(futures, list)
    waiting.when_ready(lambda kept=waiting: woken.append(kept.is_ready))
    alive = weakref.ref(waiting)
    gc.disable()
    try:
        del waiting
        futures[1].set_result(None)
        assert woken == []
        futures[0].cancel()
        assert (woken, alive()) == ([True], None)
    finally:
        gc.enable()
