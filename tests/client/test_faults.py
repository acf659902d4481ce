import ctypes
import itertools
import signal
import subprocess
import sys
import time
from urllib.request import urlopen

import pytest

from tests.support.rows import BOX_ROW, check_numbered, numbered_pairs
from tests.support.servers import Server, closed_port, faulty_server, is_gone, wait_until
from tests.support.shared import ROOT
from trackscore import Client, ServerFaultError, ServerUnavailableError, WorkerCrashError

# Well above the first results and the 128 groups that the client reads ahead of them.
COUNT = 400


def start_step(client):
    """A step in mid-stream: the first results, and the stream with the rest."""
    stream = client.score_groups(numbered_pairs(range(COUNT), size=16))
    return list(itertools.islice(stream, 50)), stream


def finish_step(first, stream):
    check_numbered([*first, *stream], COUNT, size=16)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_killed_worker_is_replaced_and_nothing_is_lost(workers):
    with Server(f"--workers={workers}") as server, Client(server.target) as client:
        first, stream = start_step(client)
        victim = server.workers()[0]
        victim.kill()
        finish_step(first, stream)
        wait_until(lambda: len(server.workers()) == workers and victim not in server.workers())


def test_a_killed_server_comes_back_and_nothing_is_lost():
    with Server("--workers=2") as server, Client(server.target) as client:
        first, stream = start_step(client)
        server.kill()
        with Server(f"--port={server.port}"):
            finish_step(first, stream)


def test_a_server_that_is_told_to_stop_hands_the_stream_over_to_another():
    with Server() as leaving, Server() as staying, Client([leaving.target, staying.target]) as client:
        first, stream = start_step(client)
        leaving.process.terminate()
        finish_step(first, stream)
        assert leaving.process.wait(30) == 0


def test_only_unanswered_groups_are_resent():
    with Server("--metrics-port=0") as server, Client(server.target, max_pending_groups=8) as client:
        first, stream = start_step(client)
        server.workers()[0].kill()
        finish_step(first, stream)
        lines = urlopen(server.metrics_url).read().decode().splitlines()
    scored = sum(float(line.split()[-1]) for line in lines if line.startswith("trackscore_rollouts_total"))
    assert COUNT * 16 <= scored <= (COUNT + 9) * 16


def test_work_moves_off_a_worker_that_hangs():
    with (
        Server() as frozen,
        Server() as well,
        Client([frozen.target, well.target], timeout_seconds=9) as client,
    ):
        first, stream = start_step(client)
        (worker,) = frozen.workers()
        worker.suspend()
        finish_step(first, stream)
        worker.resume()


def test_no_worker_outlives_its_supervisor_even_when_it_is_stuck():
    with Server("--workers=2") as server:
        workers = server.workers()
        workers[0].suspend()
        server.process.send_signal(signal.SIGKILL)
        assert len(workers) == 2
        wait_until(lambda: all(map(is_gone, workers)))


def test_a_group_that_kills_every_worker_ends_as_an_error_and_takes_no_other_with_it():
    pairs = list(numbered_pairs(range(60)))
    pairs.insert(20, (BOX_ROW, ["crash", "x"]))
    with faulty_server(workers=2) as server, Client(server.target, on_error="mask") as client:
        results = list(client.score_groups(pairs))
    assert [(score.reward, "a worker died" in score.error) for score in results.pop(20)] == [(None, True)] * 2
    check_numbered(results, 60)


def test_without_masking_such_a_group_raises(blame_at_first_death):
    with faulty_server() as server, Client(server.target) as client, pytest.raises(WorkerCrashError):
        client.score(BOX_ROW, ["crash"])


def test_a_fault_of_the_server_is_raised_even_under_masking(obedient_server):
    with Client(obedient_server.target, on_error="mask") as client:
        with pytest.raises(ServerFaultError, match="ordered to fail"):
            client.score(BOX_ROW, ["raise"])
        check_numbered(client.score_groups(numbered_pairs(range(3))), 3)


def test_with_no_server_the_error_says_so():
    with closed_port() as target, Client(target, timeout_seconds=1, on_error="mask") as client:
        with pytest.raises(ServerUnavailableError, match=f"no trackscore server at {target} .*refused"):
            client.score(BOX_ROW, [""])
        with pytest.raises(ServerUnavailableError):
            list(client.score_groups(numbered_pairs(itertools.count())))


@pytest.mark.parametrize(
    "fault", [Server.kill, lambda server: server.workers()[0].suspend()], ids=["down", "hung"]
)
def test_a_server_that_stays_down_or_hangs_is_a_typed_error(fault):
    with Server() as server, Client(server.target, timeout_seconds=3) as client:
        first, stream = start_step(client)
        fault(server)
        with pytest.raises(ServerUnavailableError):
            first += stream
        check_numbered(first, len(first), size=16)
        if server.process.poll() is None:
            server.kill()


def test_a_slow_producer_consumer_or_group_is_not_a_fault(obedient_server):
    def slow_indices():
        yield 0
        time.sleep(3)
        yield from (1, 2)

    begun = obedient_server.log.count("working")
    with Client(obedient_server.target, timeout_seconds=2) as client:
        stream = client.score_groups(numbered_pairs(slow_indices()))
        results = [next(stream), next(stream)]
        time.sleep(3)
        check_numbered([*results, *stream], 3)
        assert client.score(BOX_ROW, ["work 3"])[0].reason == "no_answer"
        assert obedient_server.log.count("working") == begun + 1


def test_one_long_step_of_work_is_not_silence_but_a_thread_that_is_stuck_is():
    with faulty_server() as server, Client(server.target, timeout_seconds=2) as client:
        assert client.score(BOX_ROW, ["compute 3"])[0].reason == "no_answer"
        client.score(BOX_ROW, ["allow_silence 0.05"])
        for order in ("block", "compute 1000"):
            with pytest.raises(ServerUnavailableError):
                client.score(BOX_ROW, [order])
        server.kill()


def test_a_pause_of_the_client_is_not_blamed_on_the_server(server):
    with Client(server.target, timeout_seconds=2) as client:
        first, stream = start_step(client)
        # Unlike time.sleep, this keeps the GIL.
        ctypes.PyDLL(None).sleep(3)
        finish_step(first, stream)


def test_interrupted_calls_leave_the_client_in_step(server):
    program = f"""
import random, signal
from tests.support.rows import check_numbered, numbered_group, numbered_pairs
from trackscore import Client
signal.signal(signal.SIGALRM, signal.default_int_handler)
rng, (pair, _) = random.Random(0), numbered_group(99, size=1, padding=300_000)
with Client({server.target!r}) as client:
    for _ in range(200):
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-4, 3e-3))
            for _ in range(100):
                client.score(*pair)
        except KeyboardInterrupt:
            pass
        check_numbered(client.score_groups(numbered_pairs(range(8))), 8)
"""
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, timeout=200
    )
    assert result.returncode == 0, result.stderr
