import re

import pytest

from tests.support.shared import ROOT
from tests.tools.datasets.sources import run
from trackscore_server.config import KEYS, Config, ConfigError, load_config

PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
EXAMPLES = {
    **{
        str(path.relative_to(ROOT)): path.read_text()
        for top in ("deploy", "examples")
        for path in (ROOT / top).rglob("*.toml")
    },
    **{
        f"{page.name}#{index}": block
        for page in PAGES
        for index, block in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.S))
    },
}


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "server.toml").write_text(text, encoding=encoding)
        return tmp_path / "server.toml"

    return write


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_and_documented_configuration_loads(write, name):
    result = run("serve", "--config", write(EXAMPLES[name]), "--check")
    assert (result.status, result.err) == (0, "")


def test_the_reference_page_lists_every_key():
    page = (ROOT / "docs/reference/server.md").read_text()
    assert set(re.findall(r"^\| `([a-zA-Z_.]+)` \|", page, re.M)) == set(KEYS)


def test_flags_beat_the_environment_which_beats_the_file(write):
    path = write("port = 1\nworkers = 1\nmetrics_port = 1\n[limits]\nmax_objects = 1\nmax_frames = 1\n")
    environment = {
        "TRACKSCORE_SERVER_PORT": "2",
        "TRACKSCORE_SERVER_WORKERS": "2",
        "TRACKSCORE_SERVER_LIMITS_MAX_OBJECTS": "2",
        "TRACKSCORE_PORT": "tcp://set-by-kubernetes",
    }
    config = load_config(path, environment=environment, flags={"port": "3"})
    assert (config.port, config.workers, config.metrics_port) == (3, 2, 1)
    assert (config.limits.max_objects, config.limits.max_frames, config.host) == (2, 1, Config().host)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_files_paths_are_relative_to_it_in_any_encoding(write, encoding):
    path = write('token_file = "secrets/token"\r\n', encoding)
    assert load_config(path).token_file == str(path.parent / "secrets/token")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wokers = 2", "unknown key 'wokers'; did you mean 'workers'?"),
        ("[limits]\nmax_object = 2", "did you mean 'limits.max_objects'?"),
        ('reward_rule = "idf1"', "did you mean 'tracks.reward_rule'?"),
        ("[limit]", "unknown key 'limit'; did you mean 'limits'?"),
        ('[tracks]\nparsing = "loose"', "tracks.parsing cannot be 'loose': choose from lenient, "),
        ("[tracks]\nabsence_score = nan", "tracks.absence_score cannot be nan"),
        ('port = "80"', "port cannot be '80'"),
        ("workers = 0", "workers cannot be 0"),
        ("[limits]\nmax_message_bytes = 2000", "at least twice max_completion_bytes"),
        ('[tls]\nclient_ca_file = "ca.pem"', "TLS needs both cert_file and key_file"),
        ("port = ", "is not valid TOML"),
    ],
)
def test_a_mistake_is_named(write, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load_config(write(text))


def test_the_command_reads_the_environment_and_refuses_an_unknown_variable(monkeypatch):
    monkeypatch.setenv("TRACKSCORE_SERVER_WORKER", "2")
    result = run("serve", "--check")
    assert result.status == 2
    assert "did you mean 'TRACKSCORE_SERVER_WORKERS'?" in result.err


@pytest.mark.parametrize("service", ["", "METRICS_", "HEADLESS_"])
def test_what_kubernetes_sets_for_a_service_is_not_taken_for_settings(service, monkeypatch):
    links = {
        "PORT": "tcp://10.0.0.7:50051",
        "PORT_50051_TCP": "tcp://10.0.0.7:50051",
        "PORT_50051_TCP_ADDR": "10.0.0.7",
        "PORT_50051_TCP_PORT": "50051",
        "PORT_50051_TCP_PROTO": "tcp",
        "SERVICE_HOST": "10.0.0.7",
        "SERVICE_PORT": "50051",
        "SERVICE_PORT_GRPC": "50051",
    }
    environment = {f"TRACKSCORE_SERVER_{service}{name}": value for name, value in links.items()}
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    result = run("serve", "--check")
    assert (result.status, result.err) == (0, "")
    assert load_config(environment=environment) == Config()
