import os
import signal
import subprocess

import psutil
import pytest

from tests.support.servers import TRACKSCORE, is_gone, wait_until
from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import run


@pytest.fixture
def dataset(tmp_path):
    for number in range(6):
        made.sa_v_json(tmp_path / "sav", f"sav_{number}", steps=4)
    (tmp_path / "sav/sav_2_manual.json").write_text("{")
    return tmp_path / "sav"


def test_any_number_of_jobs_writes_the_same_bytes_and_the_same_account(dataset, tmp_path):
    results = [run("build", "sa-v", dataset, f"--jobs={jobs}", "-o", f"{jobs}.parquet") for jobs in (1, 2)]
    assert results[0] == results[1] and "sav_2_manual.json: not JSON" in results[0].err
    assert (tmp_path / "1.parquet").read_bytes() == (tmp_path / "2.parquet").read_bytes()


def test_a_killed_build_resumes_but_not_for_a_file_that_has_changed(dataset, tmp_path):
    # Reading a pipe that nobody writes to holds the build at the last video.
    last = dataset / "sav_5_manual.json"
    contents = last.read_bytes()
    last.unlink()
    os.mkfifo(last)
    arguments, progress = ["build", "sa-v", dataset, "-o", "rows.jsonl"], tmp_path / ".rows.jsonl.progress"
    with subprocess.Popen([*TRACKSCORE, *arguments, "--jobs=2"], stderr=subprocess.DEVNULL) as build:
        wait_until(lambda: len(list(progress.glob("[!.]*"))) == 5, 200)
        children = psutil.Process(build.pid).children()
        build.send_signal(signal.SIGKILL)
    wait_until(lambda: all(map(is_gone, children)))
    assert not (tmp_path / "rows.jsonl").exists()

    last.unlink()
    last.write_bytes(contents)
    made.sa_v_json(dataset, "sav_0", steps=3)
    assert "resumed: 4 videos were done already" in run(*arguments).err
    assert (tmp_path / "rows.jsonl").read_text() == run("build", "sa-v", dataset).out
    assert not progress.exists()
