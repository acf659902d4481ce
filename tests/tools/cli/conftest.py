import pytest

from tests.tools.cli.chat_server import ChatServer
from tests.tools.datasets.sources import run


@pytest.fixture
def model(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with ChatServer() as model:
        yield model


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.jsonl"


@pytest.fixture
def eval_flags(server, model, out):
    return ["--endpoint", model.url, "--model=tiny", "-o", str(out), "--target", server.target]


@pytest.fixture
def evaluate(eval_flags):
    return lambda rows, *flags: run("eval", rows, *eval_flags, *flags)
