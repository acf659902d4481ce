"""The commands on a recording."""

import json
import os
from types import SimpleNamespace

import pytest

from tests.client.integrations.samples import HALF_BOX, PERFECT_BOX, ROLLOUTS, SAMPLES, SERVER_FLAGS
from tests.support.recordings import written
from tests.support.rows import BOX_ROW, make_answer, rewards, unwrapped_answer
from tests.support.servers import Server
from tests.tools.datasets.sources import run, write_lines
from trackscore import Box, Client, Score, Track, TrackFrame
from trackscore._rows import Encoder
from trackscore.integrations import openrlhf, trl
from trackscore_tools.files.recording import Recording
from trackscore_tools.files.records import Record
from trackscore_tools.runs import identity
from trackscore_tools.runs.rollouts import ScoredRecord

LOOSE = '<answer>[{"box": 1, "frame": 1, "bbox": [0, 0, 500, 1000]}]</answer>'


@pytest.fixture
def record(server, tmp_path):
    def record(pairs, name="run", step=None, **options):
        with Client(server.target, record=tmp_path / name, on_error="mask", **options) as client:
            list(client.score_groups(pairs, step=step))
        return tmp_path / name

    return record


@pytest.fixture
def score(server):
    return lambda folder, *flags: run("score", folder, "--target", server.target, *flags)


def rewards_of(result):
    return [line["reward"] for line in result.rows]


def stored_in(folder):
    recording = Recording(folder)
    return [recording.group_at(place.file, place.offset) for place in recording.new_places()]


def named(count, text=HALF_BOX):
    return [({**BOX_ROW, "source_id": f"row {number}"}, [text, text]) for number in range(count)]


def test_scoring_again_gives_the_rewards_of_the_recorded_client_and_server(tmp_path, score):
    defaults = "tracks.parsing=lenient", "format_weight=0.5", "mcqa.grading_mode=lenient_answer_colon"
    choice = {
        "data_source": "quiz",
        "options": [{"A": "a"}],
        "expected_answer": "A",
        "grading_mode": "lenient_boxed",
    }
    twice = make_answer("box", *[(id_, 1, [0, 0, 1000, 1000]) for id_ in (1, 2)])
    pairs = [(BOX_ROW, [LOOSE, twice]), (choice, ["Answer: A"]), ({**BOX_ROW, "parsing": "strict"}, [LOOSE])]
    options = {"reward_rule": "idf1", "data_sources": {"quiz": "mcqa"}}
    with (
        Server(*(f"--set={default}" for default in defaults)) as own,
        Client(own.target, record=tmp_path, **options) as client,
    ):
        given = [reward for scores in client.score_groups(pairs, step=4) for reward in rewards(scores)]
    assert given == pytest.approx([0.75, 0.5 + 1 / 3, 1, 0])

    again = score(tmp_path, "--carry=step")
    assert (rewards_of(again), {line["step"] for line in again.rows}) == (given, {4})
    assert rewards_of(score(tmp_path, "--format-weight=0", "--reward-rule=gym")) == [0.5, 0.5, 1, 0]


def test_every_verifiers_rows_come_back(tmp_path):
    with Server(*SERVER_FLAGS) as own, Client(own.target, record=tmp_path) as client:
        for sample in SAMPLES:
            client.score({"ground_truth": json.dumps(sample.row)}, sample.rewards)
        written()
        assert rewards_of(run("score", tmp_path, "--target", own.target)) == [item[2] for item in ROLLOUTS]


def test_a_trackers_output_and_invalid_rows_come_back(record, score):
    tracks = [Track(id=1, frames=[TrackFrame(frame=1, box=Box(x2=250.5, y2=1000))])]
    pairs = [(BOX_ROW, [tracks]), ("{broken", ["?"]), ({"objects": 3}, ["?"]), (BOX_ROW, [tracks, "?"])]
    result = score(record(pairs, answer_format="qwen", answer_size=[2, 2]))
    assert (result.status, rewards_of(result)) == (1, [0.2505, None, None, None])
    assert all(cause in result.err for cause in ("not JSON", "objects must be a list", "mixes texts"))


def test_compare_diagnose_and_audit_read_recordings(record, server, tmp_path):
    before, after = record(named(3), "before"), record(named(3, PERFECT_BOX), "after")
    compared = json.loads(run("compare", before, after, "--json", "--target", server.target).out)
    assert (compared["difference"], compared["rows"]) == (0.5, 3)
    other_rule = run("compare", before, record(named(3), "gym", reward_rule="gym"), "--target", server.target)
    assert other_rule.status == 2 and "different rules" in other_rule.err

    unwrapped = record([(row, [answer]) for row, answer in map(unwrapped_answer, range(20))])
    diagnosis = json.loads(run("diagnose", unwrapped, "--json", "--target", server.target).out)
    assert (diagnosis["mean_reward"], diagnosis["findings"][0]["mean_reward"]) == (0, 1)

    record([(named(1)[0][0], [PERFECT_BOX])], "before")
    rows = [row for row, _ in named(3)]
    assert run("audit", before, "--keep=-").rows == rows
    assert (
        run("audit", write_lines(tmp_path / "rows.jsonl", rows), "--keep=-", "--drop-tied", before).rows
        == rows[:1]
    )


def test_report_joins_the_parts_of_a_group_and_no_others(record, server, tmp_path, monkeypatch):
    def totals(name):
        assert (
            run("report", tmp_path / name, "-o", tmp_path / "page.html", "--target", server.target).status
            == 0
        )
        return (tmp_path / "page.html").read_text().partition(" rollouts in ")[2].partition(" groups")[0]

    for step in (1, 1, 2):
        record(named(2), "whole", step=step)
        state = SimpleNamespace(global_step=step)
        rows = [row for row, _ in named(2)]
        trl.Reward(server.target, record=tmp_path / "ranks")(
            None, ["?"] * 2, ground_truth=rows, trainer_state=state
        )
    reward = openrlhf.Reward(server.target, record=tmp_path / "one by one")
    for row, texts in named(2) * 3:
        reward([f"Go.{texts[0]}"], ["Go."], [row])
    written()
    assert [totals(name) for name in ("ranks", "whole", "one by one")] == ["4", "6", "2"]
    monkeypatch.setattr("trackscore_tools.runs.identity._GROUP_SECONDS", 0)
    assert totals("one by one") == "6"


def test_a_file_cut_anywhere_gives_its_whole_groups_and_then_the_rest(record):
    (file,) = record(named(2)).glob("groups/*")
    contents, following, counts = file.read_bytes(), Recording(file.parent.parent), []
    for size in range(len(contents) + 1):
        file.write_bytes(contents[:size])
        assert not any(stored.damage for stored in stored_in(file.parent.parent))
        counts += [size for _ in following.new_places()]
    assert counts == [contents.rindex(b"\xffTSR"), len(contents)]


def test_damage_anywhere_is_reported_and_costs_one_group_at_most(record):
    (file,) = record(named(3)).glob("groups/*")
    contents = file.read_bytes()
    whole = [stored.group for stored in stored_in(file.parent.parent)]
    for place in range(len(contents)):
        file.write_bytes(contents[:place] + bytes([contents[place] ^ 0x55]) + contents[place + 1 :])
        found = stored_in(file.parent.parent)
        good = [stored.group for stored in found if not stored.damage]
        assert len(found) > len(good) >= 2 and all(group in whole for group in good), place


def test_a_lost_or_changed_row_is_an_error_and_never_a_reward(record, score):
    lost, changed, _ = (folder := record(named(3))).glob("rows/*/*")
    os.remove(lost)
    changed.write_text(changed.read_text().replace("1000]", "2000]"))
    result = score(folder)
    assert (result.status, sorted(rewards_of(result), key=str)) == (1, [0.5, 0.5, None, None])
    assert "cannot be read" in result.err and "was changed" in result.err


def test_a_later_version_and_another_folder_are_refused(record, score, tmp_path):
    (file,) = record(named(1)).glob("groups/*")
    file.write_bytes(file.read_bytes().replace(b"recording 1", b"recording 2"))
    for folder, cause in ((tmp_path / "run", "format version 2: upgrade"), (tmp_path, "no recording")):
        result = score(folder)
        assert result.status == 2 and cause in result.err


def test_lines_are_one_group_whatever_each_rollout_adds_and_only_for_one_prompt_and_step():
    def count(lines):
        grouper = identity.Grouper(Encoder())
        return len(
            {
                grouper.key(ScoredRecord(Record(1, "", line), line["verifier"], [""], [Score(0)]))
                for line in lines
            }
        )

    plugin = {"verifier": "own", "expected_answer": "8", "prompt": "How many?", "completion": ""}
    assert (
        count([{**plugin, "score": score, "step": step} for score, step in ((0, 1), (1, 1.0), (2, "1"))]) == 1
    )
    assert count([{**plugin, "step": step} for step in (1.0, "2", 3)]) == 3
    for name in ("name", "id", "qid"):
        assert (
            count([{"verifier": "math", "expected_answer": "4", name: n, "completion": ""} for n in "ab"])
            == 2
        )
