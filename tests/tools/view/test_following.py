"""The viewer follows a run that grows, is rewritten or is deleted."""

import gzip
import json
import os
import shutil
import signal

from tests.support.rows import BOX_ROW
from tests.support.servers import wait_until
from tests.tools.view.runs import box
from tests.tools.view.viewers import listed
from trackscore import Client
from trackscore.integrations import openrlhf


def test_rollouts_that_come_singly_make_one_group_and_keep_their_addresses(view, server, tmp_path):
    viewer, reward = view(tmp_path), openrlhf.Reward(server.target, record=tmp_path)
    for count, earned in enumerate((0.5, 0.5, 1), 1):
        reward([f"Go.{box(earned)}"], ["Go."], [BOX_ROW])
        (task,) = viewer.wait_for(count).ask("series")["tasks"]
        assert (task["groups"], task["tied"]) == (1, count == 2)
    assert listed(view(tmp_path).wait_for(3)) == listed(viewer)


def test_a_file_is_followed_through_half_a_line_and_a_rewrite(view, server, tmp_path):
    def rewards():
        return [line["reward"] for line in listed(viewer, sort="order")]

    lines = [json.dumps({**BOX_ROW, "step": n, "completion": box(n / 4)}) + "\n" for n in (1, 2, 3)]
    (file := tmp_path / "rollouts.jsonl").write_text(lines[0] + lines[1][:20])
    viewer = view(file, "--target", server.target, TMPDIR=str(tmp_path)).wait_for(1)
    with file.open("a") as more:
        more.write(lines[1][20:] + "\nbroken\n" + lines[2].strip())
    viewer.wait_for(4)
    assert rewards() == [0.25, 0.5, None, 0.75]
    last = f"rollout/{listed(viewer)[0]['address']}"
    assert viewer.ask(last)["row"]["line"] == 5

    # `eval` puts the answers that it gets later between the others.
    file.write_text("".join([lines[0], lines[0], lines[1], lines[1], lines[0], lines[2]]))
    viewer.wait_for(6)
    assert (viewer.ask(last)["row"]["line"], viewer.ask(last)["rollout"]["reward"]) == (6, 0.75)

    file.write_text(lines[2] * 5)
    viewer.wait_for(5)
    assert rewards() == [0.75] * 5
    with file.open("r+") as same_length:
        same_length.write(lines[0])
    wait_until(lambda: b'"reward": 0.25' in viewer.get("/api/rollouts")[1])
    (tmp_path / "new").write_bytes(gzip.compress(lines[0].encode() * 2))
    (tmp_path / "new").replace(file)
    viewer.wait_for(2)
    assert rewards() == [0.25] * 2
    file.unlink()
    assert "No such file" in wait_until(lambda: viewer.ask("state")["error"])

    assert list(tmp_path.glob("trackscore-view-*/*.sqlite"))
    viewer.process.terminate()
    assert (viewer.process.wait(), list(tmp_path.glob("trackscore-view-*"))) == (0, [])


def test_a_deleted_run_gives_way_to_the_next_and_each_id_and_wording_is_found(view, server, tmp_path):
    with Client(server.target, record=tmp_path / "run") as client:
        client.score(BOX_ROW, ["?"] * 3)
    viewer = view(tmp_path / "run").wait_for(3)
    shutil.rmtree(tmp_path / "run")
    viewer.wait_for(0)
    with Client(server.target, record=tmp_path / "run") as client:
        for step, words in ((-1, "alpha"), (2, "beta")):
            client.score(
                {**BOX_ROW, "name": "x", "prompt": words, "extra_info": {"index": 70 + step}},
                ["?"],
                step=step,
            )
    viewer.wait_for(2)
    queries = {"id": "beta"}, {"id": "69"}, {"step": "-1"}, {"id": "3"}
    assert [[line["step"] for line in listed(viewer, **query)] for query in queries] == [[2], [-1], [-1], []]


def test_a_file_may_appear_later_and_the_cache_may_be_emptied_meanwhile(view, server, tmp_path):
    with Client(server.target, record=tmp_path / "run") as client:
        client.score(BOX_ROW, [box(0.5)])
    file, cache = tmp_path / "later.jsonl", tmp_path / "cache"
    viewer = view(tmp_path / "run", file, "--target", server.target, XDG_CACHE_HOME=str(cache)).wait_for(1)
    assert viewer.ask("state")["waitingFor"] == [str(file)]
    shutil.rmtree(cache)
    file.write_text(json.dumps({**BOX_ROW, "completion": box(1)}))
    viewer.wait_for(2)
    wait_until(lambda: b'"difference": 0.5' in viewer.get("/api/verdicts")[1])


def test_it_stops_whichever_thread_gets_the_signal(view, tmp_path):
    process = view(tmp_path / "not yet").wait_for(0).process
    # Linux lists threads by age, and first offers a signal to the one whose id it is sent to.
    _main, oldest_other, *_ = os.listdir(f"/proc/{process.pid}/task")
    os.kill(int(oldest_other), signal.SIGTERM)
    assert process.wait(60) == 0
