import pytest
from PIL import Image, ImageDraw

from tests.client.integrations.samples import SERVER_FLAGS
from tests.support.servers import Server, run_cli
from tests.trainers.isolated import has_only_loopback
from tests.trainers.recipes import commands

if not has_only_loopback():
    raise pytest.UsageError("these tests need a network namespace of their own: run `make test-trainers`")


@pytest.fixture(scope="session")
def server():
    with Server(*SERVER_FLAGS) as server:
        yield server


@pytest.fixture(autouse=True)
def target(server, monkeypatch):
    monkeypatch.setenv("TRACKSCORE_TARGET", server.target)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Trainers leave files in the working directory, and the recipes read theirs from it."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def build(tmp_path):
    """Runs the docs' `trackscore build` line that ends so, on one video of a moving square."""
    for frame in range(6):
        for folder, suffix, mode, colour in (
            ("Annotations", "png", "P", 1),
            ("JPEGImages", "jpg", "RGB", "red"),
        ):
            picture = Image.new(mode, (64, 48))
            if mode == "P":
                picture.putpalette([0, 0, 0, 255, 0, 0])
            ImageDraw.Draw(picture).rectangle([6 * frame, 10, 6 * frame + 20, 30], fill=colour)
            path = tmp_path / f"PATH/TO/DAVIS/{folder}/square/{frame:05}.{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            picture.save(path)

    def run(ending):
        (words,) = [words for words in commands("2. Build rows", "") if " ".join(words).endswith(ending)]
        result = run_cli(*words[1:])
        assert result.returncode == 0, result.stderr

    return run
