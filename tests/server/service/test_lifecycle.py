import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading

import grpc
import psutil
import pytest

from tests.support import raw
from tests.support.rows import check_numbered, make_row, numbered_group, numbered_pairs, rewards
from tests.support.servers import TRACKSCORE, Server, faulty_server, is_gone, run_cli, wait_until
from trackscore import AsyncClient, Client, ServerUnavailableError
from trackscore_server.config import Config
from trackscore_server.service.hosted import HostedServer
from trackscore_server.service.supervisor import claim_port


def test_it_listens_on_loopback_by_default(server):
    assert server.target.startswith("127.0.0.1:")
    assert "WARNING" not in server.log


@pytest.mark.parametrize("workers", [1, 2])
def test_a_second_server_cannot_share_the_port(server, workers):
    result = run_cli("serve", "--port", server.port, "--workers", workers)
    assert (result.returncode, result.stderr) == (
        1,
        f"trackscore: cannot listen on {server.target}: the port is already in use\n",
    )


def test_the_port_stays_claimed_while_no_worker_listens():
    with Server() as server:
        supervisor, (worker,) = psutil.Process(server.process.pid), server.workers()
        supervisor.suspend()
        worker.kill()
        result = run_cli("serve", "--port", server.port)
        supervisor.resume()
    assert "already in use" in result.stderr


@pytest.mark.parametrize("flag", ["--port", "--metrics-port"])
def test_a_port_that_another_program_holds_is_refused(flag):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as other:
        result = run_cli("serve", "--port=0", flag, other.getsockname()[1])
    assert result.returncode == 1
    assert "already in use" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_the_process_group_stops_it_cleanly(number):
    with Server("--workers=2", start_new_session=True) as server:
        workers = server.workers()
        os.killpg(server.process.pid, number)
        assert server.process.wait(20) == 0
        assert "Traceback" not in server.log
        assert [is_gone(worker) for worker in workers] == [True, True]


def test_sigterm_finishes_accepted_groups_and_hands_streams_back():
    with faulty_server() as server, raw.connect(server.target) as stub:
        idle, busy = raw.OpenStream(stub), raw.OpenStream(stub)
        slow = raw.group(0)
        slow.predictions[0].text = "work 3"
        busy.send(slow, raw.group(1))
        wait_until(lambda: "working" in server.log)
        server.process.terminate()

        wait_until(lambda: raw.health(server.target) == raw.NOT_SERVING)
        handed_back = (grpc.StatusCode.UNAVAILABLE, "draining")
        assert idle.rest() == raw.OpenStream(stub).rest() == ([], *handed_back)
        results, *ending = busy.rest()
        assert raw.result_rewards(results) == [[0, *numbered_group(0)[1][1:]], numbered_group(1)[1]]
        assert tuple(ending) == handed_back
        assert server.process.wait(20) == 0


def test_a_private_server_reads_its_configuration_and_ends_with_its_client(tmp_path):
    config = tmp_path / "deployed.toml"
    config.write_text('host = "0.0.0.0"\ntoken_file = "absent"\n[tracks]\nreward_rule = "idf1"\n')
    before = set(psutil.Process().children(recursive=True))
    with Client.local(workers=2, config=config) as client:
        started = set(psutil.Process().children(recursive=True)) - before
        assert client.target.startswith("127.0.0.1:")
        assert rewards(client.score(make_row("ref", [None]), ['<answer>{"tracks": []}</answer>'])) == [1]
    assert [is_gone(process) for process in started] == [True] * 3


def test_a_private_server_needs_none_of_the_files_that_the_environment_names(tmp_path, monkeypatch):
    for name in ("TOKEN_FILE", "TLS_CA_FILE", "TLS_CERT_FILE"):
        monkeypatch.setenv(f"TRACKSCORE_{name}", str(tmp_path / "absent"))
    with Client.local() as client:
        check_numbered(client.score_groups(numbered_pairs(range(3))), 3)


def test_the_async_client_can_have_a_private_server():
    async def main():
        async with AsyncClient.local() as client:
            return [scores async for scores in client.score_groups(numbered_pairs(range(3)))]

    check_numbered(asyncio.run(main()), 3)


def test_a_private_server_ends_when_its_owner_is_killed():
    program = "from trackscore import Client; client = Client.local(); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        owner.stdout.readline()
        started = psutil.Process(owner.pid).children(recursive=True)
        owner.kill()
    assert len(started) == 2
    wait_until(lambda: all(map(is_gone, started)))


def test_dropping_a_client_closes_it_without_blocking_the_collector():
    before = set(psutil.Process().children())
    clients = [Client.local()]
    (private,) = set(psutil.Process().children()) - before
    check_numbered([clients[0].score(*pair) for pair in numbered_pairs(range(3))], 3)
    # Closing waits for the server to exit, which a stopped one cannot.
    private.suspend()
    collector = threading.Thread(target=clients.clear, daemon=True)
    collector.start()
    collector.join(30)
    blocked = collector.is_alive()
    private.resume()
    assert not blocked
    wait_until(lambda: is_gone(private))


def test_a_program_that_never_closes_its_client_exits_quietly_after_its_private_server():
    program = (
        "import psutil; from trackscore import Client; client = Client.local(); "
        "client.score({'objects': [{'id': 1, 'targets': [{'frame': 1, 'bbox': [0, 0, 9, 9]}]}]}, ['x']); "
        "print(psutil.Process().children()[0].pid, flush=True)"
    )
    for ending in ("", "; del client"):
        with subprocess.Popen(
            [sys.executable, "-c", program + ending], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as owner:
            private = int(owner.stdout.readline())
            assert owner.wait() == 0
            assert not psutil.pid_exists(private)
            assert owner.stderr.read() == b""


def test_a_private_server_that_cannot_start_says_why(tmp_path):
    with pytest.raises(ServerUnavailableError, match=r"cannot read .*absent\.toml"):
        Client.local(config=tmp_path / "absent.toml")


def test_a_hosted_server_is_started_again_when_it_dies_and_ends_when_it_is_stopped():
    # On an address of its own, so that no other test takes the port between two servers.
    with claim_port("127.0.4.3", 0) as free:
        host, port = free.getsockname()
    before = set(psutil.Process().children())
    hosted = HostedServer(Config(host=host, port=port, workers=1, drain_seconds=0), "secret", {})
    try:
        hosted.wait_until_ready()
        (first,) = set(psutil.Process().children()) - before
        (worker,) = first.children()
        first.kill()
        wait_until(lambda: is_gone(worker))
        with Client(f"{host}:{port}", token="secret") as client:
            check_numbered(client.score_groups(numbered_pairs(range(3))), 3)
    finally:
        hosted.stop()
    assert set(psutil.Process().children()) <= before


def test_the_default_worker_count_respects_a_containers_quota():
    # In a mount namespace of its own, a small disk with half a CPU's quota stands in for the cgroups.
    mount = 'mount -t tmpfs none /sys/fs/cgroup && echo 50000 100000 > /sys/fs/cgroup/cpu.max && exec "$@"'
    limited = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "-"]
    if subprocess.run(["env", *limited, "true"], capture_output=True).returncode:
        pytest.skip("this system does not let a user mount a small disk")
    with Server(command=[*limited, *TRACKSCORE, "serve", "--port=0", "--set=drain_seconds=0"]) as server:
        assert len(server.workers()) == 1
