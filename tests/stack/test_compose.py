"""`docker-compose config` accepts missing files and clashing ports, so these tests look further."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.stack.containers import IMAGE, IMAGE_ENVIRONMENT, TOKEN_FILE, compose_services, entrypoint, mounts
from tests.stack.programs import documented, run
from tests.support.shared import ROOT
from trackscore_server.config import load_config


@pytest.fixture(scope="module")
def services():
    return compose_services()


@pytest.fixture(scope="module")
def scorer_config(services):
    scorer = services["scorer"]
    path = scorer["command"][scorer["command"].index("--config") + 1]
    return load_config(mounts(scorer)[path], environment=IMAGE_ENVIRONMENT)


def published(services):
    return {
        name: [(port["host_ip"], int(port["published"]), port["target"]) for port in service.get("ports", ())]
        for name, service in services.items()
    }


def test_every_file_that_is_named_exists(services):
    build = services["scorer"]["build"]
    assert Path(build["context"]) == ROOT
    files = [ROOT / build["dockerfile"], *(f for s in services.values() for f in mounts(s).values())]
    assert len(files) == 6
    assert [file for file in files if not Path(file).exists()] == []


def test_ports_are_published_on_loopback_only(services):
    assert published(services) == {
        "scorer": [],
        "haproxy": [("127.0.0.1", 50051, 50051)],
        "prometheus": [("127.0.0.1", 9090, 9090)],
    }


def test_published_ports_can_be_moved():
    ports = published(compose_services(SCORER_PORT="6000", PROMETHEUS_PORT="6001"))
    assert ports["haproxy"] + ports["prometheus"] == [("127.0.0.1", 6000, 50051), ("127.0.0.1", 6001, 9090)]


def test_the_documented_scale_command_names_a_service_whose_replicas_cannot_clash(services):
    words = shlex.split(documented("guides/deployment.md", "The compose stack"))
    scaled = services[words[words.index("--scale") + 1].partition("=")[0]]
    assert scaled["deploy"]["replicas"] == 2
    assert not {"ports", "container_name", "network_mode"} & set(scaled)


def test_every_file_means_the_same_names_and_ports(services, scorer_config):
    haproxy = (ROOT / "deploy/haproxy.cfg").read_text()
    (job,) = yaml.safe_load((ROOT / "deploy/prometheus.yml").read_text())["scrape_configs"]
    (discovery,) = job["dns_sd_configs"]
    assert IMAGE["EXPOSE"].split() == [str(scorer_config.port), str(scorer_config.metrics_port)]
    assert re.search(r"server-template \S+ \d+ (\S+)", haproxy)[1] == f"scorer:{scorer_config.port}"
    assert int(re.search(r"bind :(\d+)", haproxy)[1]) == services["haproxy"]["ports"][0]["target"]
    assert (discovery["names"], discovery["port"]) == (["scorer"], scorer_config.metrics_port)


def test_replicas_that_start_at_once_or_later_share_one_private_token(services, tmp_path):
    (volume,) = [volume for volume in services["scorer"]["volumes"] if volume["type"] == "volume"]
    assert (volume["target"], volume.get("read_only")) == (str(Path(TOKEN_FILE).parent), None)
    (program := tmp_path / "trackscore").write_text('#!/bin/sh\ncat "${TRACKSCORE_TOKEN_FILE-/dev/null}"')
    program.chmod(0o755)
    (folder := tmp_path / "volume").mkdir()
    options = {"env": {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TRACKSCORE_TOKEN": ""}}
    assert (run(*entrypoint(folder), "health", **options), os.listdir(folder)) == ("", [])

    serve = [*entrypoint(folder), "serve"]
    replicas = [subprocess.Popen(serve, stdout=subprocess.PIPE, text=True, **options) for _ in range(4)]
    (token,) = {*(replica.communicate()[0] for replica in replicas), run(*serve, **options)}
    assert re.fullmatch(r"[0-9a-f]{64}\n", token)
    assert [file.stat().st_mode & 0o777 for file in folder.iterdir()] == [0o600]

    failed = subprocess.run(
        [*entrypoint(folder / "absent"), "serve"], capture_output=True, text=True, **options
    )
    assert failed.returncode == 2 and "set TRACKSCORE_TOKEN" in failed.stderr


def test_a_replica_has_time_to_drain(services, scorer_config):
    assert int(services["scorer"]["stop_grace_period"].removesuffix("s")) > scorer_config.grace_seconds + 2


def test_the_images_are_of_the_releases_that_these_tests_run(services):
    for name, flag in (("haproxy", "-v"), ("prometheus", "--version")):
        release = re.search(r":v?(\d+\.\d+)", services[name]["image"])[1]
        assert f"version {release}." in run(name, flag)


def test_alerts_fire_when_they_should_and_only_then():
    assert "SUCCESS" in run("promtool", "test", "rules", ROOT / "tests/stack/alerts.test.yml")
