import itertools
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.support.rows import check_numbered, numbered_pairs
from tests.support.servers import closed_port
from tests.support.shared import ROOT
from trackscore import Client, TrackscoreError

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


def score_and_check(client, count=40):
    check_numbered(client.score_groups(numbered_pairs(range(count))), count)


def succeeds_in_a_fork(work, *arguments):
    child = multiprocessing.get_context("fork").Process(target=work, args=arguments, daemon=True)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


def test_many_threads_share_one_client(client):
    with ThreadPoolExecutor(32) as pool:
        streams = [pool.submit(score_and_check, client, count) for count in range(20, 52)]
        check_numbered(pool.map(lambda pair: client.score(*pair), numbered_pairs(range(300))), 300)
        assert [stream.exception() for stream in streams] == [None] * 32


def test_a_pickled_client_keeps_its_options(masking_client):
    score_and_check(masking_client)
    with pickle.loads(pickle.dumps(masking_client)) as copy:
        score_and_check(copy)
        assert copy.score({}, ["x"])[0].reward is None
    score_and_check(masking_client)


def test_a_used_client_works_on_both_sides_of_a_fork(client):
    for _ in range(3):
        score_and_check(client)
        assert succeeds_in_a_fork(score_and_check, client)
    score_and_check(client)


def test_forks_that_close_a_programs_only_channels_never_hang(server):
    # New programs, since any other channel in this one would keep gRPC from shutting down.
    # Several, since the race between that shutdown and a fork needs a busy machine.
    command = [sys.executable, "-m", "tests.client.forking", server.target]
    programs = [subprocess.Popen(command, cwd=ROOT, start_new_session=True) for _ in range(4)]
    try:
        assert [program.wait(120) for program in programs] == [0] * 4
    finally:
        for program in programs:
            with suppress(ProcessLookupError):
                os.killpg(program.pid, signal.SIGKILL)


def test_threads_may_fork_at_once_while_others_make_clients(server):
    command = [sys.executable, "-m", "tests.client.forking_in_threads", server.target]
    program = subprocess.Popen(command, cwd=ROOT, start_new_session=True)
    try:
        assert program.wait(120) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(program.pid, signal.SIGKILL)


def test_a_connection_takes_no_proxy_from_the_environment(server, monkeypatch):
    # gRPC would read these without the GIL, and crash if another thread set a variable just then.
    with closed_port() as proxy:
        monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY", proxy)
        monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY_ENABLED_ADDRESSES", "127.0.0.1")
        with Client(server.target, timeout_seconds=20) as client:
            score_and_check(client)


def test_a_fork_in_mid_stream_loses_nothing(client):
    stream = client.score_groups(numbered_pairs(range(2000)))
    results = list(itertools.islice(stream, 10))
    assert succeeds_in_a_fork(score_and_check, client)
    check_numbered([*results, *stream], 2000)


def test_a_forked_child_can_make_its_own_client(client):
    score_and_check(client)
    assert succeeds_in_a_fork(lambda: score_and_check(Client(client.target)))


def test_a_forked_child_cannot_continue_its_parents_iterator(client):
    def refused():
        with pytest.raises(TrackscoreError, match="parent process"):
            next(stream)

    stream = client.score_groups(numbered_pairs(range(500)))
    first = next(stream)
    assert succeeds_in_a_fork(refused)
    check_numbered([first, *stream], 500)
