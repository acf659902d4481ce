"""The viewer over HTTP, without a browser."""

import io
import json
import random
from statistics import fmean

import psutil
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.support.recordings import written
from tests.support.rows import BOX_ROW, make_answer
from tests.support.servers import run_cli
from tests.tools.datasets import sources as made
from tests.tools.view.viewers import listed, viewing
from trackscore import Client
from trackscore.integrations import easyr1
from trackscore_tools.view import listing
from trackscore_tools.view.index import Index
from trackscore_tools.view.server import secret_for
from trackscore_tools.view.sources import RecordingSource

CHOICE = {"verifier": "mcqa", "options": [{"A": "no"}, {"B": "yes"}], "expected_answer": "B"}


def earning(reward, words=""):
    return words + make_answer("box", (1, 1, [0, 0, round(reward * 1000), 1000]))


@pytest.fixture(scope="module")
def run(server, tmp_path_factory):
    """A viewer on a recording, and what each rollout in that is."""
    folder, rng, rollouts = tmp_path_factory.mktemp("run"), random.Random(0), []
    with Client(server.target, record=folder, on_error="mask") as client:
        for step in range(4):
            for number in range(12):
                words = rng.choices(["the fence is red. ", "a red fence. ", "这是一只小狗。", ""], k=4)
                row, texts = (
                    {**BOX_ROW, "prompt": "Find the duck."},
                    [earning(rng.randint(1, 4) / 4, w) for w in words],
                )
                if number % 3 == 0:
                    row, texts = CHOICE, rng.choices(["\\boxed{B}", "No idea."], [1, 3 - step], k=4)
                ids = {
                    "name": f"Name {number}",
                    "source_id": f"clip_{number}",
                    "metadata": {"video_id": f"v{number % 2}x"},
                }
                scores = client.score(
                    {"objects": 3, **ids} if number == 11 else {**row, **ids}, texts, step=step
                )
                is_tied = len({score.reward for score in scores}) == 1 and number != 11
                rollouts += [
                    {
                        "order": len(rollouts) + place,
                        "step": step,
                        "number": number,
                        "id": ids["name"],
                        "text": text,
                    }
                    | {
                        "task": "mcqa" if row is CHOICE else "tracks/box",
                        "reward": score.reward,
                        "tied": is_tied,
                    }
                    | {"reason": "invalid_row" if score.error else score.reason or ""}
                    for place, (text, score) in enumerate(zip(texts, scores, strict=True))
                ]
    with viewing(folder) as viewer:
        yield viewer.wait_for(len(rollouts)), rollouts


def same(found, expected):
    return [(item["step"], item["label"], item["reward"]) for item in found] == [
        (item["step"], item["id"], item["reward"]) for item in expected
    ]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ({}, lambda r: True),
        ({"step": "2"}, lambda r: r["step"] == 2),
        ({"step": "1-2", "task": "mcqa"}, lambda r: r["step"] in (1, 2) and r["task"] == "mcqa"),
        ({"low": "0.5", "high": "0.75"}, lambda r: r["reward"] in (0.5, 0.75)),
        ({"outcome": "ok"}, lambda r: not r["reason"]),
        ({"outcome": "failed"}, lambda r: r["reason"] == "no_answer"),
        ({"outcome": "invalid_row"}, lambda r: r["reward"] is None),
        ({"outcome": "tied"}, lambda r: r["tied"]),
        ({"id": "LIP_1"}, lambda r: r["number"] in (1, 10, 11)),
        ({"id": "v1x"}, lambda r: r["number"] % 2),
        ({"id": "the duck"}, lambda r: r["task"] != "mcqa" and r["number"] != 11),
        ({"text": "Red fen"}, lambda r: "red fence" in r["text"]),
        ({"text": "小狗", "step": "0-2"}, lambda r: "小狗" in r["text"] and r["step"] < 3),
        ({"text": '"frame": 1'}, lambda r: r["task"] != "mcqa"),
    ],
)
def test_a_filter_finds_just_its_rollouts(run, query, wanted):
    viewer, rollouts = run
    expected = list(filter(wanted, rollouts))[::-1]
    assert expected and same(listed(viewer, **query), expected)


@pytest.mark.parametrize("tried_first", [10, 1000])
def test_a_common_phrase_is_paged_without_being_counted_to_its_end(run, tmp_path, monkeypatch, tried_first):
    viewer, _ = run
    index = Index.new(tmp_path, source := RecordingSource(viewer.process.args[-1]))
    for entry in source.new_entries():
        index.add(entry)
    index.commit()
    monkeypatch.setattr(listing, "_MOST_COUNTED", 60)
    monkeypatch.setattr(listing, "_TRIED_FIRST", tried_first)
    query = {"text": "answer", "sort": "-reward"}
    expected = [line["address"] for line in listed(viewer, **query)]
    with index.reading() as db:
        page = listing.page_of(db, {**query, "after": expected[9]})
    assert [f"{line['address']}/{line['place']}" for line in page.rollouts] == expected[10:60]
    assert (page.count, page.is_capped, page.has_more) == (60, True, True)
    index.close()


@pytest.mark.parametrize("text", ["", "answer"])
@pytest.mark.parametrize("key", ["order", "step", "task", "reward", "reason", "id"])
def test_pages_follow_each_other_in_either_order(run, key, text):
    viewer, rollouts = run
    expected = sorted(
        (r for r in rollouts if text in r["text"]), key=lambda r: -1 if r[key] is None else r[key]
    )
    assert same(listed(viewer, sort=key, text=text), expected)
    assert same(listed(viewer, sort=f"-{key}", text=text), expected[::-1])


@pytest.mark.parametrize("sort", ["order", "-reward"])
def test_an_exact_id_comes_first_and_pages_lead_back_as_they_led_on(run, sort):
    viewer, _ = run
    labels = [line["label"] for line in listed(viewer, id="CLIP_1", sort=sort)]
    assert (set(labels[:16]), set(labels[16:])) == ({"Name 1"}, {"Name 10", "Name 11"})
    every = listed(viewer, sort=sort)
    for start, expected in ((150, every[100:150]), (50, every[:50]), (20, every[:50])):
        page = viewer.ask("rollouts", sort=sort, before=every[start]["address"])
        assert (page["rollouts"], page["hasEarlier"]) == (expected, start > 50)


def test_the_figures_over_steps(run):
    viewer, rollouts = run
    points = viewer.ask("series")["points"]
    assert len(points) == 8
    for point in points:
        own = [r for r in rollouts if (r["step"], r["task"]) == (point["start"], point["kind"])]
        scored = [r for r in own if r["reward"] is not None]
        assert point["total"] / point["scored"] == pytest.approx(fmean(r["reward"] for r in scored))
        assert (point["failures"], point["invalid"]) == (
            sum(bool(r["reason"]) for r in scored),
            len(own) - len(scored),
        )
        assert (point["tied"], point["couldTie"]) == (sum(r["tied"] for r in own) / 4, len(scored) / 4)


def test_every_rollout_its_group_and_its_prompt_have_an_address(run):
    viewer, rollouts = run
    for line, rollout in zip(listed(viewer, sort="order", step="0"), rollouts, strict=False):
        answer = viewer.ask(f"rollout/{line['address']}")
        assert (answer["rollout"]["completion"], answer["rollout"]["reward"]) == (
            rollout["text"],
            rollout["reward"],
        )
        if rollout["order"] % 4 == 0:
            group = viewer.ask(f"group/{line['address'].partition('/')[0]}")["rollouts"]
            assert sorted(r["completion"] for r in group) == sorted(
                r["text"] for r in rollouts[rollout["order"] :][:4]
            )
            steps = [group["step"] for group in viewer.ask(f"prompt/{answer['prompt']}")["runs"][0]["groups"]]
            assert steps == ([0] if rollout["reward"] is None else [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/api/rollouts?step=soon", 400, "step must be a number"),
        ("/api/rollouts?low=1&high=0", 400, "no reward is from 1"),
        ("/api/rollouts?run=1", 400, "run must be one of 0"),
        ("/api/changes?task=other", 400, "no task 'other'"),
        ("/api/findings?task=mcqa&step=9", 400, "no rollouts at step 9"),
        ("/api/rollouts?low=nan", 400, "must be a number"),
        ("/api/rollouts?sort=r.id;DROP", 400, "sort must be one of"),
        ("/api/rollouts?text=%22*(", 400, "goes by words"),
        ("/api/rollouts?text=a%22+OR+NEAR(%00&id=%27%22+OR+1&task=%27--", 200, '"count": 0'),
        ("/api/rollout/none/0", 404, "Nothing"),
        ("/api/picture/1/0", 404, "Nothing"),
        ("/../../etc/passwd", 404, "Nothing"),
    ],
)
def test_a_wrong_address_is_told_why(run, address, status, words):
    answer = run[0].get(address)
    assert answer[0] == status and words in answer[1].decode()


def test_it_listens_on_loopback_and_refuses_other_hosts(run):
    viewer, _ = run
    listening = [
        c.laddr for c in psutil.Process(viewer.process.pid).net_connections() if c.status == "LISTEN"
    ]
    assert listening == [("127.0.0.1", viewer.port)]
    for address in ("/", "/api/state"):
        assert [viewer.get(address, Host=host)[0] for host in ("localhost:9000", "127.0.0.1")] == [200] * 2
        others = (f"example.test:{viewer.port}", "localhost.example.test", "127.0.0.1:1@example.test", "")
        assert [viewer.get(address, Host=host)[0] for host in others] == [403] * 4


def test_nothing_is_given_without_the_secret(run):
    viewer, _ = run
    entry = listed(viewer)[0]["address"].partition("/")[0]
    for root in ("", "/", viewer.root[:-1], viewer.root + "0", "/" + "0" * 32, "/%C3%A9"):
        for address in ("/", "/api/state", "/api/rollouts", f"/picture/{entry}/0"):
            status, body = viewer.get(address, root=root)
            assert (status, body) == (403, b"Open the whole address that `trackscore view` printed.")


def test_the_secret_is_of_one_user_and_one_run_and_lasts(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "mine"))
    first = secret_for("run")
    assert first == secret_for(str(tmp_path / "run")) != secret_for("other")
    (key,) = (tmp_path / "mine/trackscore").iterdir()
    assert (key.stat().st_mode & 0o777, caplog.text) == (0o600, "")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "theirs"))
    assert secret_for("run") != first

    key.chmod(0o644)
    for unusable in (tmp_path / "mine", key):
        caplog.clear()
        monkeypatch.setenv("XDG_STATE_HOME", str(unusable))
        assert len({first, secret_for("run"), secret_for("run")}) == 3
        assert "links will not survive a restart" in caplog.text


def test_only_pictures_that_a_row_names_are_served(view, server, tmp_path, monkeypatch):
    # EasyR1 shows its reward no prompt, and the trainer's folder is not the viewer's.
    table = tmp_path / "rows.parquet"
    made.run(
        "build",
        "davis",
        made.davis(tmp_path / "davis", numbers=range(2)),
        "--task=pt",
        "--format=easyr1",
        "-o",
        table,
    )
    row = json.loads(pq.read_table(table)["ground_truth"][0].as_py())
    (tmp_path / "secret.jpg").write_text("PRIVATE")
    made.save(Image.new("RGB", (8, 6)), tmp_path / "trainer/near.png")
    rows = [row, {**BOX_ROW, "images": ["near.png", str(tmp_path / "secret.jpg")]}]
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path / "trainer")
        inputs = [{"ground_truth": json.dumps(row), "response": ""} for row in rows]
        easyr1.compute_score(inputs, target=server.target, record=str(tmp_path / "run"))
        written()
    viewer = view(tmp_path / "run").wait_for(2)
    built, other = (line["address"].partition("/")[0] for line in listed(viewer, sort="order"))
    for address, size in ((f"{built}/1", (made.WIDTH, made.HEIGHT)), (f"{other}/0", (8, 6))):
        assert Image.open(io.BytesIO(viewer.get(f"/picture/{address}")[1])).size == size
    for address in (
        f"{other}/1",
        f"{other}/2",
        f"{other}/-2",
        f"{other}/..%2Fsecret.jpg",
        "trainer/near.png",
    ):
        assert viewer.get(f"/picture/{address}")[0] == 404


def test_what_cannot_be_viewed_is_refused(run, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n" * 9)
    (tmp_path / "empty").mkdir()
    for arguments, cause in (
        ([tmp_path], "no recording"),
        ([tmp_path / "table.csv", "--target=127.0.0.1:1"], "none of its 9 lines is a row"),
        ([tmp_path / "empty", "--parsing=lenient"], "takes no scoring flags"),
        ([tmp_path / "empty", f"--port={run[0].port}"], "choose another with --port"),
    ):
        result = run_cli("view", *arguments)
        assert result.returncode == 2 and cause in result.stderr
