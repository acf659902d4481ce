import pytest


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    """Without -o, frames are extracted under the current folder."""
    monkeypatch.chdir(tmp_path)
