"""A server mends itself, and leaves alone what is only busy."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from tests.support import raw
from tests.support.rows import BOX_ROW, check_numbered, numbered_pairs
from tests.support.servers import TRACKSCORE, Server, faulty_server, is_gone, run_cli, wait_until
from trackscore import Client


def step(target, count=20):
    with Client(target, timeout_seconds=120) as client:
        check_numbered(client.score_groups(numbered_pairs(range(count))), count)


def order(stack, server, text):
    group = raw.group(0)
    group.predictions[0].text = text
    stream = raw.OpenStream(stack.enter_context(raw.connect(server.target)))
    stream.send(group)
    stream.close()
    return stream


def test_workers_that_do_not_answer_are_replaced_and_a_busy_one_is_not():
    # Side by side, since each takes over 20 s.
    with ExitStack() as stack:
        busy, stopped, *others = servers = [stack.enter_context(faulty_server()) for _ in range(5)]
        workers = [server.workers()[0] for server in servers]
        calls = [order(stack, busy, "hog 3.5") for _ in range(8)]
        workers[1].suspend()
        for server, text in zip(others, ("hang", "wedge_grpc", "break_grpc"), strict=True):
            order(stack, server, text)

        wait_until(lambda: all(map(is_gone, workers[1:])), 200)
        for server in servers[1:]:
            step(server.target)
        assert "has not answered" in stopped.log
        assert "ZeroDivisionError" in others[-1].log
        assert [len(call.rest()[0]) for call in calls] == [1] * 8
        assert busy.workers() == workers[:1]


def test_a_worker_that_can_start_no_more_threads_still_serves_everyone():
    with faulty_server() as server, ThreadPoolExecutor(24) as pool:
        workers = server.workers()
        with Client(server.target) as client:
            client.score(BOX_ROW, ["allow_threads 3"])
        list(pool.map(step, [server.target] * 24))
        assert "can't start new thread" in server.log
        assert server.workers() == workers


def test_96_clients_are_served_by_one_worker_with_little_address_space():
    command = ["sh", "-c", 'ulimit -v 1310720 && exec "$@"', "-", *TRACKSCORE, "serve", "--port=0"]
    with Server("--workers=1", command=command) as server, ThreadPoolExecutor(96) as pool:
        workers = server.workers()
        list(pool.map(step, [server.target] * 96))
        assert "leaves room for" in server.log
        assert server.workers() == workers


def test_a_worker_that_is_killed_as_it_starts_does_not_end_the_server(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"""
import os, sys
if sys.orig_argv[-1].endswith(".worker") and len(os.listdir({str(tmp_path / "kills")!r})) < 3:
    open({str(tmp_path / "kills")!r} + f"/{{os.getpid()}}", "w")
    os.kill(os.getpid(), 9)
""")
    (tmp_path / "kills").mkdir()
    with Server(env={"PYTHONPATH": str(tmp_path)}) as server:
        step(server.target)
        assert server.log.count("ended with status -9") == 3


@pytest.mark.parametrize("ending", ["os._exit(3)", "os.kill(os.getpid(), 9)"])
def test_workers_that_can_never_start_end_the_server(tmp_path, ending):
    (tmp_path / "sitecustomize.py").write_text(f"import os, sys\nif 'worker' in sys.orig_argv[-1]: {ending}")
    result = run_cli("serve", "--workers=1", "--port=0", env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert result.returncode == 1
    assert "a worker did not start" in result.stderr


def test_the_metrics_port_says_whether_the_server_serves():
    def health():
        try:
            return urlopen(server.metrics_url.replace("/metrics", "/health")).status
        except HTTPError as error:
            return error.code

    with Server("--metrics-port=0", "--set=drain_seconds=600") as server:
        port = server.metrics_url.removesuffix("/metrics").rpartition(":")[2]
        environment = {**os.environ, "TRACKSCORE_SERVER_METRICS_PORT": port}
        assert (health(), run_cli("health", env=environment).returncode) == (200, 0)
        server.process.terminate()
        wait_until(lambda: health() == 503)
        assert run_cli("health", env=environment).stdout == "this server: NOT_SERVING\n"
        server.kill()
