import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc

from tests.support import raw
from tests.support.rows import check_numbered, make_row, numbered_group, numbered_pairs
from tests.support.servers import Server, faulty_server, wait_until
from trackscore import Client
from trackscore._rows import Encoder
from trackscore.v1 import scoring_pb2 as pb

OVERLOADED = ([], grpc.StatusCode.UNAVAILABLE, "overloaded")


def test_a_call_past_the_limit_gets_a_retryable_refusal():
    with Server("--set=limits.max_calls=1") as server, raw.connect(server.target) as stub:
        holder = raw.OpenStream(stub)
        holder.call.initial_metadata()
        assert raw.OpenStream(stub).rest() == OVERLOADED


def test_a_message_past_the_working_memory_gets_a_retryable_refusal():
    slow = raw.group(0)
    slow.predictions[0].text = "work 30"
    with faulty_server() as server, raw.connect(server.target) as stub:
        large = raw.group(1, size=7, padding=7 << 20)
        holders = [raw.OpenStream(stub), raw.OpenStream(stub)]
        for holder in holders:
            holder.send(slow, large)
        wait_until(lambda: server.log.count("working") == 2)
        late = raw.OpenStream(stub)
        late.send(large)
        assert late.rest() == OVERLOADED


def test_256_streams_that_idle_or_never_read_neither_exhaust_nor_block_a_worker():
    # Each answer comes back as its extracted_answer, so a stream that is not read soon blocks the server.
    echoed = '<answer>{"tracks": [], "note": "' + "x" * 200_000 + '"}</answer>'
    flood = pb.ScoreStreamRequest(groups=[Encoder().group(make_row("box"), [echoed], details=True)])
    with Server() as server, ExitStack() as stack:
        (worker,) = server.workers()
        stubs = [
            stack.enter_context(raw.connect(server.target, ("grpc.http2.bdp_probe", 0))) for _ in range(16)
        ]
        calls = []
        for index, stub in zip(range(256), itertools.cycle(stubs)):
            calls.append(
                raw.OpenStream(stub).call if index % 3 else stub.ScoreStream(itertools.repeat(flood, 5000))
            )
        wait_until(lambda: any(call.done() for call in calls))

        assert raw.health(server.target) == raw.SERVING
        with Client(server.target) as client:
            check_numbered(client.score_groups(numbered_pairs(range(300))), 300)
        assert raw.health(server.target) == raw.SERVING
        assert worker.memory_info().rss < 400e6
        assert worker.num_threads() < 200
        assert {call.code() for call in calls if call.done()} <= {
            grpc.StatusCode.UNAVAILABLE,
            grpc.StatusCode.CANCELLED,
        }

        server.process.terminate()
        assert server.process.wait(20) == 0


def test_more_clients_than_places_all_get_every_reward():
    def step(target):
        with Client(target) as client:
            return list(client.score_groups(numbered_pairs(range(100))))

    with Server("--set=limits.max_calls=2") as server, ThreadPoolExecutor(12) as pool:
        for results in pool.map(step, [server.target] * 12):
            check_numbered(results, 100)


def test_a_steady_user_cannot_keep_a_newcomer_out():
    with Server("--set=limits.max_calls=1") as server, ThreadPoolExecutor(1) as pool:
        with Client(server.target) as steady, Client(server.target, timeout_seconds=20) as newcomer:
            results = [steady.score(*numbered_group(0)[0])]
            late = pool.submit(list, newcomer.score_groups(numbered_pairs(range(5))))
            while not late.done():
                results.append(steady.score(*numbered_group(len(results))[0]))
        check_numbered(late.result(), 5)
        check_numbered(results, len(results))
