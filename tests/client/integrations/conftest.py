import pytest

from trackscore._base_client import BaseClient


@pytest.fixture(autouse=True)
def target(server, monkeypatch):
    monkeypatch.setenv("TRACKSCORE_TARGET", server.target)


@pytest.fixture
def group_sizes(monkeypatch):
    """How many completions were in each group that any client sent."""
    sizes, submit = [], BaseClient._submit

    def counting(self, row, completions, details):
        sizes.append(len(completions))
        return submit(self, row, completions, details)

    monkeypatch.setattr(BaseClient, "_submit", counting)
    return sizes
