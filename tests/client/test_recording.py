import asyncio
import json
import os
import pickle
import re
import subprocess
import sys
import threading
import time

import pytest

from tests.support.recordings import groups_in, rollouts_in, written
from tests.support.rows import BOX_ROW, make_answer, numbered_group, rewards
from tests.support.servers import wait_until
from tests.support.shared import ROOT
from trackscore import AsyncClient, Client, InvalidRowError, Score
from trackscore._recording import writer

HALF = make_answer("box", (1, 1, [0, 0, 500, 1000]))
PROGRAM = """
import itertools, logging, os, sys
from tests.support.rows import numbered_group
from trackscore import Client
logging.basicConfig()
client = Client(sys.argv[1], record=sys.argv[2])
def step(number, groups=10, padding=0):
    pairs = [numbered_group(index, padding=padding)[0] for index in range(groups)]
    named = [({**row, "name": index}, texts) for index, (row, texts) in enumerate(pairs)]
    assert len(list(client.score_groups(named, step=number))) == groups
"""


def start(server, folder, code, *prefix, **options):
    command = [*prefix, sys.executable, "-c", PROGRAM + code, server.target, folder]
    return subprocess.Popen(command, cwd=ROOT, text=True, **options)


def test_a_group_is_stored_with_its_scores_time_step_and_options(server, tmp_path):
    row, before = {**BOX_ROW, "prompt": "Find it.", "images": ["a.jpg"], "completions": ["?"]}, time.time()
    with Client(server.target, record=tmp_path / "new/run", parsing="lenient") as client:
        scores = client.score(row, [HALF, "é\ud800"], step=7)
        client.score(json.dumps(row), [HALF], details=True)
        client.score(row, [])
        assert client.server_defaults["tracks"]["parsing"] == "lenient"
    (first, stored), (second, _) = groups_in(tmp_path / "new/run")
    assert stored == {**BOX_ROW, "prompt": "Find it.", "images": ["a.jpg"]}
    assert [prediction.text for prediction in first.predictions] == [HALF, "é\ufffd"]
    assert list(map(Score.from_message, first.scores)) == scores
    assert (first.step, second.HasField("step"), second.row) == (7, False, first.row)
    assert before <= first.time <= second.time <= time.time()
    assert (json.loads(first.client_options), first.working_folder) == ({"parsing": "lenient"}, os.getcwd())
    assert json.loads(first.server_defaults) == client.server_defaults
    assert second.scores[0] == first.scores[0], "details are left out"


def test_the_asynchronous_client_and_a_pickled_one_record_too(server, tmp_path):
    async def score():
        async with AsyncClient(server.target, record=tmp_path) as client:
            await client.score(BOX_ROW, [HALF], step=1)
            assert len([_ async for _ in client.score_groups([(BOX_ROW, ["?"])], step=2)]) == 1

    asyncio.run(score())
    with pickle.loads(pickle.dumps(Client(server.target, record=tmp_path))) as client:
        client.score(BOX_ROW, [HALF], step=3)
    assert [group.step for group, _ in groups_in(tmp_path)] == [1, 2, 3]
    assert rollouts_in(tmp_path) == [(HALF, 0.5), ("?", 0), (HALF, 0.5)]


def test_an_invalid_row_is_stored_with_its_error_and_no_reward(server, tmp_path):
    with Client(server.target, record=tmp_path) as client, pytest.raises(InvalidRowError):
        client.score({"objects": 3}, [HALF])
    ((group, row),) = groups_in(tmp_path)
    assert (row, list(group.scores)) == ({"objects": 3}, []) and "objects must be a list" in group.error


def test_a_row_is_stored_as_it_was_when_it_was_scored(server, tmp_path):
    row = {**BOX_ROW, "metadata": {}}
    with Client(server.target, record=tmp_path) as client:
        for number in range(3):
            row["metadata"]["number"] = number
            client.score(row, [HALF])
    assert [row["metadata"]["number"] for _, row in groups_in(tmp_path)] == [0, 1, 2]


def test_a_share_is_the_same_rows_at_every_step(server, tmp_path):
    pairs = [({**BOX_ROW, "name": number}, [HALF]) for number in range(400)]
    for step in (1, 2):
        with Client(server.target, record=tmp_path, record_share=0.25) as client:
            assert len(list(client.score_groups(pairs, step=step))) == 400
    first, second = ([row["name"] for group, row in groups_in(tmp_path) if group.step == s] for s in (1, 2))
    assert first == second and 70 < len(first) < 130
    assert len(list(tmp_path.glob("rows/*/*"))) == len(first)


def test_many_processes_share_a_folder_and_store_each_row_once(server, tmp_path):
    # None closes its client, and each forks while it has groups that are not yet written.
    code = "step(0)\nif child := os.fork():\n    step(1), os.waitpid(child, 0)\nelse:\n    step(2)"
    processes = [start(server, tmp_path, code) for _ in range(3)]
    assert [process.wait() for process in processes] == [0] * 3
    groups = groups_in(tmp_path)
    assert sorted((group.step, row["name"]) for group, row in groups) == sorted(
        [(step, name) for step in range(3) for name in range(10)] * 3
    )
    assert all(rewards(group.scores) == numbered_group(row["name"])[1] for group, row in groups)
    assert (len(list(tmp_path.glob("rows/*/*"))), len(list(tmp_path.glob("groups/*")))) == (10, 6)


def test_a_kill_leaves_every_earlier_group_whole(server, tmp_path):
    process = start(server, tmp_path, "for number in itertools.count(): step(number, padding=3000)")
    wait_until(lambda: sum(file.stat().st_size for file in tmp_path.glob("groups/*")) > 2_000_000)
    process.kill()
    process.wait()
    found = [(group.step, row["name"]) for group, row in groups_in(tmp_path)]
    assert len(found) > 100 and found == [divmod(number, 10) for number in range(len(found))]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_that_ends_its_workers_loses_no_group(server, tmp_path, method):
    code = f"""
import multiprocessing
with multiprocessing.get_context({method!r}).Pool(2) as pool:
    pool.starmap(client.score, [numbered_group(index)[0] for index in range(8)])
"""
    assert start(server, tmp_path, code).wait() == 0
    assert len(groups_in(tmp_path)) == 8


def test_a_forked_child_that_leaves_at_once_loses_no_group(server, tmp_path):
    assert start(server, tmp_path, "if not os.fork():\n    step(0), os._exit(0)\nos.wait()").wait() == 0
    assert len(groups_in(tmp_path)) == 10


@pytest.mark.parametrize(
    ("before", "after"),
    [("", ""), ("", "client.close(), os._exit(0)"), ("if os.fork(): sys.exit(os.wait()[1])", "os._exit(0)")],
    ids=["exit", "close", "forked"],
)
def test_the_last_warning_counts_exactly_the_groups_that_are_missing(server, tmp_path, before, after):
    # A file has room for a few groups, so that a write fails after some are whole.
    code = f"""
import resource
from tests.support.recordings import written
resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
{before}
for number in range(3):
    step(number, groups=20), written()
{after}
"""
    errors = start(server, tmp_path, code, stderr=subprocess.PIPE).communicate()[1]
    kept = len(groups_in(tmp_path))
    assert 0 < kept < 60 and int(re.findall(r"left out so far: (\d+)", errors)[-1]) == 60 - kept


def test_groups_are_recorded_when_no_thread_can_be_started_for_them(server, tmp_path, monkeypatch):
    def start_any_other(thread, start=threading.Thread.start):
        if thread.name == "trackscore-record":
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_any_other)
    with Client(server.target, record=tmp_path) as client:
        client.score(BOX_ROW, [HALF])
    assert rollouts_in(tmp_path) == [(HALF, 0.5)]


def test_a_full_disk_is_one_warning_and_a_total_and_recording_goes_on_when_there_is_room(server, tmp_path):
    code = """
import shutil
from tests.support.recordings import groups_in, written
def fill(size):
    with open(sys.argv[2] + "/other", "wb", buffering=0) as file:
        file.write(bytes(size))
step(0), written()
fill(shutil.disk_usage(sys.argv[2]).free - 9000)
for number in (1, 2, 3):
    step(number, padding=5000), written()
fill(0), step(4)
print([group.step for group, _ in groups_in(sys.argv[2])])
"""
    mount = 'mount -t tmpfs -o size=1m none "$0" && exec "$@"'
    prefix = "unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("this system does not let a user mount a small disk")
    process = start(server, tmp_path, code, *prefix, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert json.loads(output) == [0] * 10 + [4] * 10
    assert errors.count("cannot record") == errors.count("No space left on device") == 2
    assert "left out so far: 30)" in errors


def test_a_disk_that_hangs_does_not_stop_the_scoring(server, tmp_path, monkeypatch, caplog):
    thawed = threading.Event()
    monkeypatch.setattr(writer.Writer, "_append", lambda *_: thawed.wait())
    for name, value in (("_BEHIND_BYTES", 1000), ("_MOST_WAITING_BYTES", 5000), ("_HUNG_SECONDS", 0.1)):
        monkeypatch.setattr(writer, name, value)
    try:
        with Client(server.target, record=tmp_path) as client:
            assert list(map(rewards, client.score_groups([(BOX_ROW, [HALF])] * 100))) == [[0.5]] * 100
    finally:
        thawed.set()
        written()
    left_out = re.findall(r"left out so far: (\d+)\): the disk does not answer", caplog.text)[-1]
    assert int(left_out) + int(re.findall(r"has yet to record (\d+) groups", caplog.text)[-1]) == 100


def test_a_row_that_was_left_short_is_completed(server, tmp_path):
    with Client(server.target, record=tmp_path) as client:
        client.score(BOX_ROW, [HALF])
        written()
        os.truncate(next(tmp_path.glob("rows/*/*")), 5)
        client.score(BOX_ROW, [HALF])
    assert [row for _, row in groups_in(tmp_path)] == [BOX_ROW] * 2


def test_a_row_that_cannot_be_stored_is_still_scored(server, tmp_path, caplog):
    row = {**BOX_ROW}
    row["itself"] = row
    with Client(server.target, record=tmp_path) as client:
        assert rewards(client.score(row, [HALF])) == [0.5]
    assert groups_in(tmp_path) == [] and "cannot record" in caplog.text


def test_wrong_arguments_are_refused_at_once(client, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="cannot record there"):
        Client(record=tmp_path / "file")
    with pytest.raises(ValueError, match="record_share"):
        Client(record=tmp_path, record_share=25)
    with pytest.raises(TypeError):
        client.score(BOX_ROW, [HALF], step="7")
