"""The real image, on a base of Debian with its Python 3.11."""

import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from tests.stack.composed import TARGET
from tests.stack.containers import TOKEN_FILE, compose_services, mounts
from tests.stack.image import Image
from tests.stack.programs import documented, run
from tests.stack.steps import ROLLOUTS, rollouts_at, score_estimates, score_step
from tests.support.judges import MockJudge
from tests.support.rows import rewards
from tests.support.servers import run_cli, wait_until
from trackscore import AuthenticationError, Client, ServerUnavailableError, Tls

# The first test builds the image.
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def image():
    # Not tmp_path: the image's user has to reach its files, and pytest would keep gigabytes of them.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        image = Image(folder)
        image.build()
        image.make_container()
        yield image


@pytest.fixture
def mounted(tmp_path):
    """A copy of what the compose file mounts in /etc/trackscore, and room for certificates."""
    volumes = {"/etc/trackscore": tmp_path / "trackscore", "/etc/tls": tmp_path / "tls"}
    for folder in volumes.values():
        folder.mkdir()
    for target, source in mounts(compose_services()["scorer"]).items():
        copy = shutil.copytree if Path(source).is_dir() else shutil.copy
        copy(source, volumes["/etc/trackscore"] / Path(target).relative_to("/etc/trackscore"))
    return volumes


def start_stack(stack, image, volumes):
    """One replica from the image, behind HAProxy. Gives the options that it runs with."""
    service = compose_services()["scorer"]
    options = {
        "volumes": volumes,
        "environment": {**service["environment"], "TRACKSCORE_SERVER_HOST": "127.0.1.1"},
    }
    stack.scale(1, lambda number, volume: image.serve(service["command"], **options))
    # The compose file starts HAProxy only once the replicas are healthy.
    wait_until(lambda: image.is_healthy(**options))
    stack.start_haproxy()
    return options


def token_of(image):
    """The one that its first server made."""
    return image.run(["cat", TOKEN_FILE]).stdout.strip()


def make_certificate(folder, name):
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    flags = [
        "-x509",
        "-nodes",
        "-newkey",
        "rsa:2048",
        "-subj",
        f"/CN={name}",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    run("openssl", "req", *flags, "-out", certificate, "-keyout", key)
    key.chmod(0o644)
    return certificate, key


def test_the_image_serves_as_it_is_and_its_health_check_tells(image):
    port, metrics_port = sorted(
        (int(name.partition("/")[0]) for name in image.config["ExposedPorts"]), reverse=True
    )
    assert "no answer" in image.run(["trackscore", "health"]).stdout
    assert not image.is_healthy()
    with image.serve(environment={"TRACKSCORE_SERVER_WORKERS": 1}) as server:
        assert image.is_healthy()
        assert server.supervisor.uids().real == 10001
        # Not 127.0.0.1: other containers come in by another address.
        with Client(f"127.0.1.1:{port}") as client, pytest.raises(AuthenticationError):
            score_step(client)
        with Client(f"127.0.1.1:{port}", token=token_of(image)) as client:
            score_step(client)
            assert rollouts_at(f"http://127.0.1.1:{metrics_port}/metrics") == ROLLOUTS
            row = {"verifier": "numeric", "expected_answer": "0.5"}
            assert rewards(client.score(row, [r"\boxed{\frac{1}{2}}", r"\boxed{2}"])) == [1, 0]
        server.supervisor.terminate()
        assert server.process.wait(60) == 0
    assert not image.is_healthy()


def test_the_image_runs_the_example_plugin_that_the_compose_file_mounts(image, stack, mounted):
    start_stack(stack, image, mounted)
    with Client(TARGET, token=token_of(image)) as client:
        score_estimates(client)


def test_the_compose_files_variables_give_the_image_a_judge(image):
    with MockJudge() as judge:
        given = {"JUDGE_ENDPOINT": judge.url, "JUDGE_MODEL": "mock", "TRACKSCORE_JUDGE_KEY": "secret"}
        environment = {**compose_services(**given)["scorer"]["environment"], "TRACKSCORE_SERVER_WORKERS": 1}
        with image.serve(environment=environment), Client(TARGET, token=token_of(image)) as client:
            row = {"verifier": "judge", "question": "What falls?", "expected_answer": "rain"}
            assert rewards(client.score(row, ["some rain", "snow"])) == [1, 0]
    assert {call.headers["Authorization"] for call in judge.calls} == {"Bearer secret"}


def test_with_a_judge_and_no_token_a_server_refuses_to_listen_beyond_loopback():
    """These tests have a network of their own, which reaches nothing."""
    flags = "--set=judge.endpoint=http://127.0.0.1:1/v1", "--set=judge.model=any"
    result = run_cli("serve", "--host=0.0.0.0", "--port=0", *flags)
    assert result.returncode == 2 and "anyone could use the judge" in result.stderr


@pytest.mark.parametrize("mutual", [False, True], ids=["tls", "mutual-tls"])
def test_with_tls_the_image_is_healthy_serves_through_the_proxy_and_reloads(image, stack, mounted, mutual):
    authority, _ = make_certificate(mounted["/etc/tls"], "server")
    certificate, key = make_certificate(mounted["/etc/tls"], "client") if mutual else (None, None)
    with (mounted["/etc/trackscore"] / "scorer.toml").open("a") as config:
        config.write(documented("guides/deployment.md", "With TLS", "toml"))
        config.write('client_ca_file = "/etc/tls/client.crt"\n' * mutual)
    options = start_stack(stack, image, mounted)
    tls = Tls(ca_file=authority, cert_file=certificate, key_file=key)
    with Client(TARGET, tls=tls, token=token_of(image)) as client:
        score_step(client)
    with (
        Client(TARGET, timeout_seconds=3) as client,
        pytest.raises(ServerUnavailableError, match="TLS settings"),
    ):
        score_estimates(client)

    make_certificate(mounted["/etc/tls"], "server")
    stack.replicas[0].supervisor.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded the token" in stack.replicas[0].log)
    assert image.is_healthy(**options)
    with Client(TARGET, tls=tls, token=token_of(image)) as client:
        score_estimates(client)


def test_the_servers_above_wrote_nothing_outside_tmp_but_their_token(image):
    """The compose file makes the container read-only, which buildah cannot."""
    assert image.run(["touch", "/tmp/file", "/var/tmp/file"]).returncode == 0
    written = sorted(run("find", image.root, "-uid", 10001, "-printf", "/%P ").split())
    assert written == [str(Path(TOKEN_FILE).parent), TOKEN_FILE, "/var/tmp/file"]


def test_the_image_leaves_out_the_sources_the_data_tools_and_pip(image):
    installed = {path.name for path in image.root.glob("opt/*/lib/python*/site-packages/*")}
    assert "trackscore_server" in installed
    assert not {"av", "PIL", "pip", "pyarrow", "ray"} & installed
    assert not (image.root / "src").exists()
