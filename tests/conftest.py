import compileall
import os

import pytest
from hypothesis import settings

from tests.support.servers import Server
from tests.support.shared import ROOT
from trackscore import Client

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A developer's own settings must not steer the tests to another server.
for name in list(os.environ):
    if name.startswith(("TRACKSCORE_TARGET", "TRACKSCORE_TOKEN", "TRACKSCORE_TLS_", "TRACKSCORE_SERVER_")):
        del os.environ[name]

# The tests start hundreds of processes. Each would otherwise spin up a BLAS thread for every CPU, and under
# PYTHONDONTWRITEBYTECODE compile the packages again.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
for folder in ("client", "server", "tools"):
    compileall.compile_dir(ROOT / folder, quiet=2)


@pytest.fixture(scope="session")
def server():
    with Server("--workers=2") as server:
        yield server


@pytest.fixture(scope="session")
def client(server):
    with Client(server.target) as client:
        yield client


@pytest.fixture(scope="session")
def original_server():
    with Server("--set=original=true") as server:
        yield server


@pytest.fixture(scope="session")
def original_client(original_server):
    with Client(original_server.target, on_error="mask") as client:
        yield client


@pytest.fixture(scope="session")
def masking_client(server):
    with Client(server.target, on_error="mask") as client:
        yield client
