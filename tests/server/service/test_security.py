import datetime
import ipaddress
import itertools
import pickle
import re
import shutil
import signal
import subprocess

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import raw
from tests.support.rows import check_numbered, numbered_pairs
from tests.support.servers import TRACKSCORE, Server, run_cli, wait_until
from tests.tools.datasets.sources import run
from trackscore import AuthenticationError, Client, ServerUnavailableError, Tls
from trackscore.v1 import scoring_pb2 as pb

TOKEN = "correct-horse"
# A gRPC server that turns a client away sends no TLS alert.
HUNG_UP = "Socket closed|reset by peer|Broken pipe|handshake failed|End of TCP stream"


def works(target, **options):
    with Client(target, **options) as client:
        check_numbered(client.score_groups(numbered_pairs(range(5))), 5)


def cannot_connect(target, details, **options):
    """The error has gRPC's own `details`, and names the settings to check."""
    with Client(target, timeout_seconds=1, **options) as client:

        def says_why():
            with pytest.raises(ServerUnavailableError, match=r"TLS settings.* ca_file") as raised:
                client.score(*next(numbered_pairs([0])))
            # On a busy machine, the first second may pass before gRPC has failed.
            return re.search(f"UNAVAILABLE: .*({details})", str(raised.value))

        wait_until(says_why, 30)


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    """Self-signed certificates, as (certificate, key) paths by name."""
    folder, now, paths = tmp_path_factory.mktemp("tls"), datetime.datetime.now(datetime.timezone.utc), {}
    hosts = {"server": x509.DNSName("localhost"), "client": x509.IPAddress(ipaddress.ip_address("127.0.0.1"))}
    for name in ("server", "client", "stranger"):
        key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
        certificate = (
            x509.CertificateBuilder(subject, subject, key.public_key(), 1)
            .not_valid_before(now - datetime.timedelta(1))
            .not_valid_after(now + datetime.timedelta(1))
            .add_extension(x509.SubjectAlternativeName([hosts.get(name, hosts["server"])]), critical=False)
            .sign(key, hashes.SHA256())
        )
        paths[name] = folder / f"{name}.crt", folder / f"{name}.key"
        pem, formats = (
            serialization.Encoding.PEM,
            (serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        )
        paths[name][0].write_bytes(certificate.public_bytes(pem))
        paths[name][1].write_bytes(key.private_bytes(pem, *formats))
    return paths


def tls_flags(pems):
    return "--tls-cert-file", pems["server"][0], "--tls-key-file", pems["server"][1]


def test_tls_checks_the_servers_certificate_and_name(pems):
    trusted = Tls(ca_file=pems["server"][0])
    with Server(*tls_flags(pems)) as server:
        named = f"localhost:{server.port}"
        works(named, tls=trusted)
        works(server.target, tls=Tls(ca_file=trusted.ca_file, server_name="localhost"))
        with pickle.loads(pickle.dumps(Client(named, tls=trusted))) as copy:
            check_numbered(copy.score_groups(numbered_pairs(range(2))), 2)
        cannot_connect(named, HUNG_UP)
        cannot_connect(named, "CERTIFICATE_VERIFY_FAILED", tls=Tls(ca_file=pems["stranger"][0]))
        cannot_connect(named, "security handshaker", tls=Tls(ca_file=pems["server"][1]))
        cannot_connect(server.target, "Hostname Verification|not in peer certificate", tls=trusted)
        assert "TLS settings" in run("health", "--target", named).out


def test_a_client_with_tls_does_not_talk_to_a_server_without(server, pems):
    cannot_connect(server.target, "WRONG_VERSION_NUMBER", tls=Tls(ca_file=pems["server"][0]))


@pytest.fixture(scope="module")
def mutual_server(pems):
    with Server(*tls_flags(pems), "--tls-client-ca-file", pems["client"][0]) as server:
        yield server


def test_mutual_tls_admits_only_known_clients(mutual_server, pems, monkeypatch):
    named, authority = f"localhost:{mutual_server.port}", pems["server"][0]
    cannot_connect(named, HUNG_UP, tls=Tls(ca_file=authority))
    cannot_connect(
        named,
        HUNG_UP,
        tls=Tls(ca_file=authority, cert_file=pems["stranger"][0], key_file=pems["stranger"][1]),
    )
    for name, path in zip(("CA", "CERT", "KEY"), (authority, *pems["client"]), strict=True):
        monkeypatch.setenv(f"TRACKSCORE_TLS_{name}_FILE", str(path))
    works(named)
    assert run("health", "--target", named).status == 0


def test_a_key_that_does_not_match_stops_the_start(pems):
    result = run_cli(
        "serve", "--port=0", "--tls-cert-file", pems["server"][0], "--tls-key-file", pems["client"][1]
    )
    assert result.returncode == 2
    assert "cannot use the TLS files" in result.stderr


@pytest.mark.parametrize("source", ["file", "environment"])
def test_scoring_needs_the_token_and_health_does_not(tmp_path, monkeypatch, source):
    (tmp_path / "token").write_text(f"{TOKEN}\r\n")
    flags, env = (
        (["--token-file", tmp_path / "token"], {}) if source == "file" else ([], {"TRACKSCORE_TOKEN": TOKEN})
    )
    with Server(*flags, env=env) as server, raw.connect(server.target) as stub:
        works(server.target, token=TOKEN)
        for wrong in (None, "correct-hors", "correct-horses"):
            with pytest.raises(AuthenticationError) as raised:
                works(server.target, token=wrong, on_error="mask")
            assert "correct" not in str(raised.value)
        with pytest.raises(grpc.RpcError) as refused:
            stub.ScoreBatch(pb.ScoreBatchRequest(groups=[raw.group(0)]))
        assert refused.value.code() == raw.OpenStream(stub).rest()[1] == grpc.StatusCode.UNAUTHENTICATED
        assert raw.health(server.target) == raw.SERVING
        monkeypatch.setenv("TRACKSCORE_TOKEN_FILE", str(tmp_path / "token"))
        works(server.target)
        assert "correct" not in server.log + str(server.workers()[0].cmdline())


def test_an_empty_token_file_does_not_mean_no_token(tmp_path):
    (tmp_path / "token").write_text("\n")
    result = run_cli("serve", "--port=0", "--token-file", tmp_path / "token")
    assert result.returncode == 2
    assert "not empty" in result.stderr


@pytest.mark.parametrize(("env", "warns"), [({}, True), ({"TRACKSCORE_TOKEN": TOKEN}, False)])
def test_listening_beyond_loopback_unprotected_is_warned_of(env, warns):
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    if subprocess.run(["env", *isolated, "true"], capture_output=True).returncode:
        pytest.skip("binding every address needs a private network namespace")
    command = [*isolated, *TRACKSCORE, "serve", "--host=0.0.0.0", "--workers=1", "--set=drain_seconds=0"]
    with Server(command=command, env=env) as server:
        assert ("neither TLS nor a token" in server.log) == warns


def test_a_workers_own_socket_is_no_way_round_client_certificates(mutual_server):
    (path,) = {c.laddr for c in mutual_server.workers()[0].net_connections("unix") if c.laddr}
    with raw.connect(f"unix-abstract:{path[1:]}") as stub:
        with pytest.raises(grpc.RpcError) as refused:
            stub.ScoreBatch(pb.ScoreBatchRequest(groups=[raw.group(0)]))
        assert refused.value.code() == raw.OpenStream(stub).rest()[1] == grpc.StatusCode.PERMISSION_DENIED


def test_sighup_rotates_certificates_and_the_token_under_a_step_and_nothing_is_lost(
    pems, tmp_path, monkeypatch
):
    certificate, key, token = (tmp_path / name for name in ("crt", "key", "token"))

    def install(name):
        for source, place in zip(pems[name], (certificate, key), strict=True):
            shutil.copy(source, place)
        token.write_text(name)

    def reload(word):
        count = server.log.count(word)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: server.log.count(word) > count)

    def replace_worker():
        (worker,) = server.workers()
        worker.kill()
        wait_until(lambda: any(w != worker and w.net_connections() for w in server.workers()))

    def as_(name):
        return {"tls": Tls(ca_file=pems[name][0], server_name="localhost"), "token": name}

    def accepts(name, seconds=60):
        try:
            works(server.target, timeout_seconds=seconds, **as_(name))
        except (AuthenticationError, ServerUnavailableError):
            return False
        return True

    install("server")
    monkeypatch.setenv("TRACKSCORE_TOKEN_FILE", str(token))
    with (
        Server("--tls-cert-file", certificate, "--tls-key-file", key, "--token-file", token) as server,
        Client(server.target, tls=Tls(ca_file=certificate, server_name="localhost")) as steady,
    ):
        step = steady.score_groups(numbered_pairs(range(1200)))
        results = list(itertools.islice(step, 250))
        install("stranger")
        replace_worker()
        assert accepts("server")
        # Its files are ahead of the server's, and it must not lock itself out with them.
        results += itertools.islice(step, 250)

        workers = server.workers()
        reload("reloaded the token")
        wait_until(lambda: accepts("stranger", seconds=2))
        results += itertools.islice(step, 250)
        assert server.workers() == workers
        cannot_connect(server.target, "CERTIFICATE_VERIFY_FAILED", **as_("server"))
        with pytest.raises(AuthenticationError):
            works(server.target, **{**as_("stranger"), "token": "server"})

        key.write_text("half a file")
        reload("nothing was reloaded")
        replace_worker()
        assert accepts("stranger")
        check_numbered([*results, *step], 1200)
