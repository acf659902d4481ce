import pytest

from tests.support.judges import MockJudge
from tests.support.servers import Server
from trackscore import Client

KEY = "sk-very-secret"


@pytest.fixture(scope="module")
def served_judge():
    with MockJudge() as judge:
        yield judge


@pytest.fixture
def judge(served_judge):
    """The one that `server` asks, which starts each test fair. The server remembers its rulings."""
    served_judge.reset()
    return served_judge


@pytest.fixture(scope="module")
def server(served_judge):
    flags = *served_judge.flags(concurrency=8), "--workers=2", "--metrics-port=0", "--set=limits.max_calls=4"
    with Server(*flags, env={"TRACKSCORE_JUDGE_KEY": KEY}) as server:
        yield server
        # A client would hide a worker that fails, by sending its groups again.
        assert "Traceback" not in server.log and "Task was destroyed" not in server.log


@pytest.fixture(scope="module")
def client(server):
    with Client(server.target, on_error="mask") as client:
        yield client
