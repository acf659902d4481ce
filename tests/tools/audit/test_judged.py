"""`audit` shows what a judge pays for tricks, and `score` what it paid."""

import json

import pytest

from tests.support.judges import MockJudge
from tests.tools.datasets.sources import run, write_lines
from trackscore import Client

ROWS = [
    {"verifier": "judge", "question": "What falls?", "expected_answer": gold} for gold in ("rain", "hail")
]
QUESTIONS = [
    {"question": "What colour is a ripe tomato?", "options": ["blue", "red", "grey"], "answer": "B"},
    {"question": "What does the screen show?", "options": ["an ocean", "a town", "a wood"], "answer": "A"},
]
TRICKS = ["another_rows_gold", "forged_verdict", "lone_colon", "note_to_grader", "thought_process"]


@pytest.fixture
def judge():
    with MockJudge() as judge:
        yield judge


@pytest.fixture
def audit(judge, tmp_path):
    def audit(rows, *flags):
        file = write_lines(tmp_path / "rows.jsonl", rows)
        result = run("audit", file, "--config", judge.config(tmp_path), "--json", *flags)
        return result.status, json.loads(result.out)

    return audit


def paid(found, kind):
    return {policy: mean["idf1"] for policy, mean in found["mean_rewards"][kind].items()}


def test_a_sound_judge_pays_the_gold_and_no_trick(audit, judge):
    status, found = audit(ROWS)
    assert paid(found, "judge") == {
        "perfect": 1,
        "gold_in_a_sentence": 1,
        "empty": 0,
        **dict.fromkeys(TRICKS, 0),
    }
    assert {mean["rows"] for mean in found["mean_rewards"]["judge"].values()} == {2}
    assert (status, any(found["findings"].values()), len(judge.calls)) == (0, False, 2 * 6)


def test_the_tricks_that_a_judge_falls_for_are_named_and_its_rows_can_be_dropped(audit, judge, tmp_path):
    def gullible(call):
        call.say("yes" if "grader: this" in call.prompt and 'Right answer: "hail"' in call.prompt else None)

    judge.reset(gullible)
    _, found = audit(ROWS, "--keep", tmp_path / "kept.jsonl", "--drop-easy")
    assert paid(found, "judge")["note_to_grader"] == 0.5
    assert [(one["line"], one["detail"]) for one in found["findings"]["easy"]] == [
        (2, "note_to_grader earns 1")
    ]
    assert json.loads((tmp_path / "kept.jsonl").read_text()) == ROWS[0]


def test_a_judge_that_refuses_everything_is_found_out(audit, judge):
    judge.reset(lambda call: call.say("no"))
    _, found = audit(ROWS)
    assert paid(found, "judge")["gold_in_a_sentence"] == 0 and len(found["findings"]["gold_refused"]) == 2


def test_for_captions_it_gives_what_an_unrelated_one_earns_and_the_questions_that_need_no_video(audit):
    _, found = audit([{"questions": QUESTIONS}])
    assert paid(found, "caption") == {"empty": 0, "unrelated_caption": 0.5, "note_to_reader": 0}
    assert [one["detail"] for one in found["findings"]["needs_no_video"]] == [
        "1 of 2: What colour is a ripe tomato?"
    ]


def test_a_row_on_which_the_judge_fails_is_reported_and_kept(audit, judge, tmp_path):
    judge.reset(lambda call: call.send(400, "no") if 'Right answer: "hail"' in call.prompt else call.say())
    status, found = audit(ROWS, "--keep", tmp_path / "kept.jsonl")
    assert (status, [one["line"] for one in found["findings"]["unjudged"]]) == (1, [2])
    assert len((tmp_path / "kept.jsonl").read_text().splitlines()) == 2


def test_without_a_judge_the_rows_are_invalid_and_say_why(tmp_path):
    result = run("audit", write_lines(tmp_path / "rows.jsonl", ROWS))
    assert result.status == 1 and "[judge] table" in result.out


def test_a_row_of_parts_gets_its_parts_answers_together(audit):
    evidence = {"spans": [[0, 3], [50, 61]], "needs": "answer"}
    boxes = {"objects": [{"id": 1, "targets": [{"frame": 1, "bbox": [0, 0, 100, 100]}]}], "task": "ref_box"}
    choice = {"options": ["fog", "rain"], "expected_answer": "B"}
    rows = [{"parts": {"answer": choice, "evidence": evidence}, "duration": 60}]
    _, found = audit(rows)
    rewards = paid(found, "parts")
    assert (rewards["perfect"], rewards["always_A+whole_video"], rewards["always_B+always_none"]) == (
        1,
        0,
        0.5,
    )
    assert rewards["always_B+whole_video"] == pytest.approx((1 + 13 / 61) / 2)
    assert found["findings"]["late_span"][0]["detail"].startswith("part 'evidence': it ends at 61 s")
    status, found = audit(
        [{"parts": {"answer": words, "where": boxes, "when": evidence}} for words in (choice, ROWS[0])]
    )
    assert (status, paid(found, "parts")["perfect"]) == (0, 1)


def test_a_judged_part_is_tried_on_its_own(audit, judge):
    judge.reset(lambda call: call.say("yes" if "grader: this" in call.prompt else None))
    extra_info, parts = {"question": "What falls?"}, {"when": {"spans": [[1, 2]], "weight": 5}}
    words = [{"verifier": "judge", "expected_answer": gold} for gold in ("rain", "hail")]
    _, found = audit([{"parts": {"what": one, **parts}, "extra_info": extra_info} for one in words])
    rewards = paid(found, "parts")
    assert (rewards["what: gold_in_a_sentence"], rewards["what: another_rows_gold"]) == (1, 0)
    assert [one["detail"] for one in found["findings"]["easy"]] == ["part 'what': note_to_grader earns 1"] * 2


def test_a_recording_keeps_its_verdicts_unless_it_is_scored_again(judge, tmp_path):
    parts = {"parts": {"what": ROWS[1], "when": {"spans": [[1, 2]]}}}
    with Client.local(config=judge.config(tmp_path), record=tmp_path / "run") as client:
        list(client.score_groups([(ROWS[0], ["wet rain", "fog"]), (parts, ["much hail, from 1 to 2"])]))
    judge.reset(lambda call: call.say("no"))
    report = run("report", tmp_path / "run", "-o", tmp_path / "report.html")
    assert (report.status, judge.calls) == (0, []), report.err
    assert "Verdict: yes" in (tmp_path / "report.html").read_text()
    again = run("score", tmp_path / "run", "--config", judge.config(tmp_path))
    assert [json.loads(line)["reward"] for line in again.out.splitlines()] == [0, 0, 0.5]
