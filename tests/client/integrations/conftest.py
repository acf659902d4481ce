import pytest

from tests.client.integrations.samples import SERVER_FLAGS
from tests.support.servers import Server
from trackscore._base_client import BaseClient


@pytest.fixture(scope="session")
def server_with_plugin():
    with Server(*SERVER_FLAGS) as server:
        yield server


@pytest.fixture(autouse=True)
def target(server_with_plugin, monkeypatch):
    monkeypatch.setenv("TRACKSCORE_TARGET", server_with_plugin.target)


@pytest.fixture
def group_sizes(monkeypatch):
    """How many completions were in each group that any client sent."""
    sizes, submit = [], BaseClient._submit

    def counting(self, row, completions, *options):
        sizes.append(len(completions))
        return submit(self, row, completions, *options)

    monkeypatch.setattr(BaseClient, "_submit", counting)
    return sizes
