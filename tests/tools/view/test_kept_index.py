"""The index that is kept from one start to the next."""

import os
import shutil
import threading
from contextlib import closing, contextmanager
from itertools import islice

import pytest

from tests.support.recordings import write_groups
from tests.support.rows import BOX_ROW
from tests.support.servers import wait_until
from trackscore_tools.pictures import PictureFinder
from trackscore_tools.view import lookups, overview, sources
from trackscore_tools.view.cache import kept_folder
from trackscore_tools.view.following import Follower
from trackscore_tools.view.request import reading


def grow(folder, steps, reward=0.5, row=BOX_ROW):
    scored = {"predictions": [{"text": "some words"}], "scores": [{"reward": reward, "format_ok": True}]}
    write_groups(folder, "one", [(row, {"time": step + 1, "step": step, **scored}) for step in steps])


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    grow(tmp_path / "run", range(600))
    return tmp_path / "run"


@pytest.fixture
def read(monkeypatch):
    """The numbers of the groups that are read from the recording."""
    numbers, real = [], sources.as_recorded
    monkeypatch.setattr(sources, "as_recorded", lambda *given: numbers.append(given[-1]) or real(*given))
    return numbers


def opened(run):
    (scratch := run.with_name("scratch")).mkdir(exist_ok=True)
    return closing(Follower("run", str(run), None, PictureFinder([], chosen=None), scratch))


@contextmanager
def following(run):
    with opened(run) as follower:
        (thread := threading.Thread(target=follower.run, args=[stop := threading.Event()])).start()
        try:
            wait_until(lambda: not follower.is_behind)
            yield follower
        finally:
            stop.set()
            thread.join()


def totals(follower):
    with reading([follower], {}) as request:
        return [
            (task["scored"], task["total"], task["invalid"]) for task in overview.series(request)["tasks"]
        ]


def totals_at_a_start(run):
    with following(run) as follower:
        return totals(follower)


def contents(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


def test_a_second_start_reads_only_what_is_new_and_the_recording_is_left_alone(run, read):
    before = contents(run)
    assert totals_at_a_start(run) == [(600, 300, 0)] and contents(run) == before
    grow(run, [600], reward=1)
    read.clear()
    assert totals_at_a_start(run) == [(601, 301, 0)] and read == [601]


def test_the_newest_steps_come_first_and_a_start_goes_on_where_the_last_one_stopped(run, read):
    with opened(run) as follower:
        entries = follower.index.source.new_entries()
        for entry in islice(entries, 100):
            follower.index.add(entry)
        follower.index.commit()
        follower.index.add(next(entries))
        with reading([follower], {}) as request:
            steps = [point["start"] for point in overview.series(request)["points"]]
        assert steps[0] > 250 and steps[-1] >= 598
    read.clear()
    with following(run) as follower, reading([follower], {"text": "words"}) as request:
        assert len(read) == 500
        found = lookups.rollouts(request)
    assert (found["count"], [line["step"] for line in found["rollouts"]]) == (600, [*range(599, 549, -1)])


def replace(run, steps):
    shutil.rmtree(run)
    grow(run, range(steps), reward=0.25)
    os.utime(run / "groups/one.rec", (0, 0))


@pytest.mark.parametrize("steps", [100, 600, 700])
def test_the_index_of_a_recording_that_was_replaced_is_made_anew(run, steps):
    totals_at_a_start(run)
    replace(run, steps)
    assert totals_at_a_start(run) == [(steps, steps / 4, 0)]


def test_the_index_is_made_anew_when_a_lost_row_is_back(run):
    (run / "rows").rename(run / "away")
    assert totals_at_a_start(run) == [(0, 0, 600)]
    (run / "away").rename(run / "rows")
    assert totals_at_a_start(run) == [(600, 300, 0)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"no database" * 999,
        lambda data: data[: len(data) // 2],
        lambda data: data[:-60_000] + b"\xff" * 8192 + data[-60_000 + 8192 :],
        lambda data: data.replace(b"trackscore_tools.view.index", b"trackscore_tools.view.other"),
    ],
    ids=["empty", "other", "cut short", "in the middle", "another release's"],
)
def test_a_damaged_index_is_made_anew(run, read, damage):
    totals_at_a_start(run)
    (file,) = run.parent.glob("cache/**/index.sqlite")
    file.write_bytes(damage(file.read_bytes()))
    read.clear()
    with following(run) as follower:
        wait_until(lambda: len(read) == 600 and not follower.is_behind)
        assert totals(follower) == [(600, 300, 0)]


def test_it_is_kept_only_where_nobody_else_can_read_it(run, monkeypatch, caplog):
    with kept_folder(str(run)) as folder, kept_folder(str(run)) as second:
        assert [path.stat().st_mode & 0o777 for path in (folder, folder.parent)] == [0o700] * 2
        assert second is None and "another viewer" in caplog.text
    folder.parent.chmod(0o755)
    assert totals_at_a_start(run) == [(600, 300, 0)] and "open to other users" in caplog.text
    assert list(folder.glob("index*")) == []

    before = contents(run)
    monkeypatch.setenv("XDG_CACHE_HOME", str(run))
    assert totals_at_a_start(run) == [(600, 300, 0)] and contents(run) == before


def test_the_indexes_of_deleted_and_forgotten_recordings_are_removed(run):
    folders = {}
    for name in ("deleted", "forgotten", "wanted"):
        run.with_name(name).mkdir()
        with kept_folder(str(run.with_name(name))) as folders[name]:
            pass
    run.with_name("deleted").rmdir()
    os.utime(folders["forgotten"] / "recording", (0, 0))
    with kept_folder(str(run)):
        assert [name for name, folder in folders.items() if folder.exists()] == ["wanted"]
