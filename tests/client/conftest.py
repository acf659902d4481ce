import pytest

from tests.support.servers import faulty_server
from trackscore._transport import backlog


@pytest.fixture(scope="session")
def obedient_server():
    """A faulty server, for the tests whose orders leave it as it was."""
    with faulty_server() as server:
        yield server


@pytest.fixture
def blame_at_first_death(monkeypatch):
    """Saves four restarts, where the number of deaths is not the point."""
    monkeypatch.setattr(backlog, "_BREAKS_TO_SUSPECT", 0)
    monkeypatch.setattr(backlog, "_DEATHS_TO_BLAME", 1)
