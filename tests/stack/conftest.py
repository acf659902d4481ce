"""These tests run in namespaces of their own, where the only network is loopback.

Ray looks for cloud metadata services, the image listens on every interface, and the documented commands
use fixed ports. None of that reaches the machine, and no process outlives the run.
"""

import os
import secrets
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from tests.stack.composed import Stack
from tests.stack.dns import Dns
from tests.support.shared import ROOT

_INSIDE = "TRACKSCORE_TEST_ISOLATED"
_PROGRAMS = """buf buildah curl dnsmasq docker-compose g++ go grpcurl haproxy ip npm openssl prometheus
promtool protoc unshare"""


def pytest_configure(config):
    if _INSIDE not in os.environ:
        _run_again_in_namespaces()
    interfaces = [name for name, state in psutil.net_if_stats().items() if state.isup]
    if interfaces != ["lo"]:
        raise pytest.UsageError(f"the stack tests need a network with only loopback, not {interfaces}")


def _run_again_in_namespaces():
    folders = [
        Path(sys.executable).parent,
        ROOT / ".envs/stack-programs/bin",
        os.environ["PATH"],
        "/usr/sbin",
    ]
    path = os.pathsep.join(map(str, folders))
    if missing := [name for name in _PROGRAMS.split() if not shutil.which(name, path=path)]:
        raise pytest.UsageError(f"not found: {', '.join(missing)}. Run tests/stack/install-tools")
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    unshare = ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
    if os.geteuid():
        unshare.append("--map-root-user")
    # The shell stays as process 1, to reap the orphans of killed servers.
    shell = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]
    command = [*unshare, *shell, sys.executable, "-m", "pytest", *sys.argv[1:]]
    # Ray reads these as it is imported. The token is for the tests' own cluster.
    ray = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    os.execvpe("unshare", command, {**environment, **ray, "PATH": path, _INSIDE: "1"})


@pytest.fixture
def dns(tmp_path):
    with Dns(tmp_path) as dns:
        yield dns


@pytest.fixture
def stack(dns, tmp_path):
    with Stack(dns, tmp_path) as stack:
        yield stack
