import json
import re

import pytest

from tests.support.rows import BOX_ROW, make_answer, make_row
from tests.support.servers import run_cli
from tests.tools.datasets.sources import run, write_lines
from trackscore import Client, Score
from trackscore._rows import Encoder
from trackscore_tools.files.records import Origin, Record
from trackscore_tools.runs.comparison import Side
from trackscore_tools.runs.rollouts import ScoredRecord


def earning(reward):
    return make_answer("box", (1, 1, [0, 0, round(1000 * reward), 1000])) if reward else "no answer"


def row(name, *rewards, video=None, **fields):
    metadata = {"metadata": {"video_id": video}} if video else {}
    return {**BOX_ROW, "source_id": name, "completions": list(map(earning, rewards)), **metadata, **fields}


def question(gold, said, **fields):
    return {"verifier": "numeric", "expected_answer": gold, "completion": f"\\boxed{{{said}}}", **fields}


@pytest.fixture
def compare(server, tmp_path):
    def compare(a, b, *flags):
        files = write_lines(tmp_path / "a.jsonl", a), write_lines(tmp_path / "b.jsonl", b)
        return run("compare", *files, "--target", server.target, *flags)

    return compare


@pytest.fixture
def figures(compare):
    return lambda a, b, *flags: json.loads(compare(a, b, "--json", *flags).out)


def test_rows_pair_up_in_any_order_and_count_once_however_many_rollouts_they_have(figures):
    a = [row("x", 0.1, 0.3), row("y", 0.5), row("z", 0.9), row("only in a", 1), question("4", 5, name="q")]
    b = [question("4", 4, name="q"), row("z", 0.8), row("x", 0.6), row("y", 0.5, 0.5, 0.5), row("x", 0.8)]
    result = figures(a, [*b, row("new", 0), row("newer", 0)])
    assert result["difference"] == pytest.approx((0.5 + 0 - 0.1 + 1) / 4)
    assert result["tasks"]["tracks/box"]["difference"] == pytest.approx(0.4 / 3)
    assert (result["tasks"]["numeric"]["difference"], result["tasks"]["numeric"]["interval"]) == (1, None)
    assert (result["rows"], result["unpaired"]) == (4, {"a": 1, "b": 2})
    assert [(c["name"], c["line_a"], c["line_b"]) for c in result["gained"]] == [("q", 5, 1), ("x", 1, 3)]
    assert [change["name"] for change in result["lost"]] == ["z"]


def test_rows_of_one_video_are_resampled_together(figures, compare):
    gains = {"u": 0.1, "v": 0.2, "w": 0.3}
    a = [row(f"{video}{n}", 0.5, video=video) for video in gains for n in range(20)]
    b = [row(f"{video}{n}", 0.5 + gains[video], video=video) for video in gains for n in range(20)]
    # Student's t for three numbers with a deviation of 0.1.
    margin = 4.302653 * 0.1 / 3**0.5
    assert figures(a, b)["interval"] == pytest.approx([0.2 - margin, 0.2 + margin], abs=1e-6)
    assert "No difference is shown" in compare(a, b).out
    a, b = ([{**line, "metadata": None} for line in side] for side in (a, b))
    assert "B is better than A" in compare(a, b).out
    assert "B is worse than A" in compare(b, a).out


def test_the_table_shows_names_as_text(compare):
    result = compare([row("\x1b[2J", 0.25), row("y", 1)], [row("\x1b[2J", 0.75), row("y", 0.75)])
    assert result.status == 0 and "\x1b" not in result.out
    assert re.search(r"^tracks/box +2 +2 +0.6250 +0.7500 +\+0.1250 +-1.0000 to \+1.0000$", result.out, re.M)
    assert re.search(r"^lost most.*\ny +2 +2 +1.0000 +0.7500 +-0.2500$", result.out, re.M)


def test_a_name_with_another_truth_is_another_row_and_another_prompt_is_not(figures):
    moved = make_row("box", [[0, 0, 500, 500]])
    result = figures(
        [row("x", 1), row("y", 0.5, prompt="Go")], [row("x", 1, **moved), row("y", 1, prompt="Do")]
    )
    assert (result["rows"], result["difference"], result["unpaired"]) == (1, 0.5, {"a": 1, "b": 1})


def test_questions_with_one_answer_go_by_their_prompts_or_else_their_order(figures):
    a = [question("4", 4, prompt="2 + 2"), question("4", 5, prompt="1 + 3")]
    assert figures(a, a[::-1])["gained"] == []
    bare = [question("4", 4), question("4", 5)]
    result = figures(bare, bare[::-1])
    assert (result["rows"], result["gained"][0]["line_a"], result["lost"][0]["line_a"]) == (2, 2, 1)


@pytest.mark.parametrize(
    ("option", "one", "other"),
    [
        ("reward_rule", "gym", "idf1"),
        ("reward_rule", None, "gym"),
        ("parsing", "strict", "lenient"),
        ("absence_score", 1, 0.5),
        ("penalize_extra_predictions", None, False),
        ("require_answer_tags", True, False),
        ("format_weight", 0, 0.1),
    ],
)
def test_different_rules_are_refused(compare, option, one, other):
    a, b = [row("x", 1, **{option: one})], [row("x", 1, **{option: other})]
    for result in (compare(a, b), compare(a + b, a)):
        assert (result.status, result.out) == (2, "")
        assert "different rules" in result.err and option in result.err


def test_a_rule_that_is_the_servers_default_may_be_named_or_not(compare):
    assert compare([row("x", 1)], [row("x", 1, reward_rule="idf1", format_weight=0)]).status == 0


def test_different_grading_modes_are_refused(compare):
    asked = {**question("A", "A"), "verifier": "mcqa", "options": [{"A": "yes"}, {"B": "no"}]}
    assert compare([asked], [asked]).status == 0
    assert "different rules" in compare([asked], [{**asked, "original_rewards": True}]).err
    assert "but lenient_boxed in" in compare([asked], [{**asked, "grading_mode": "lenient_boxed"}]).err


def test_a_rule_from_a_flag_or_the_embedded_server_equals_the_same_in_a_row(compare, tmp_path):
    assert compare([row("x", 1)], [row("x", 1, reward_rule="gym")], "--reward-rule=gym").status == 0
    (tmp_path / "gym.toml").write_text('[tracks]\nreward_rule = "gym"')
    assert run_cli("compare", "a.jsonl", "b.jsonl", "--config=gym.toml", cwd=tmp_path).returncode == 0
    assert "is idf1 in a.jsonl" in run_cli("compare", "a.jsonl", "b.jsonl", cwd=tmp_path).stderr


def test_an_invalid_line_is_counted_and_is_no_zero(compare):
    failed = {**BOX_ROW, "source_id": "y", "response": {"status": "failed"}}
    result = compare([row("x", 1), row("y", 1)], [row("x", 1), failed], "--json")
    figures = json.loads(result.out)
    assert (result.status, figures["difference"], figures["invalid_lines"]) == (1, 0, {"a": 0, "b": 1})
    assert "b.jsonl, line 2: " in result.err


def test_files_with_no_row_in_common_are_refused(compare):
    result = compare([row("x", 1)], [row("y", 1)])
    assert result.status == 2 and "no row is in both" in result.err


def test_the_output_of_score_is_refused_by_name(server, compare, tmp_path):
    scores = run("score", write_lines(tmp_path / "in", [row("x", 1)]), "--target", server.target).out
    result = compare([row("x", 1)], [json.loads(scores)])
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "b.jsonl is the output of `trackscore score`" in result.err


def test_temporal_rows_pair_by_their_spans(figures, compare):
    def said(text, end=20, **options):
        return {"verifier": "temporal", "spans": [[10, end]], "name": "q", "completion": text, **options}

    half, whole = "<answer>10 to 15</answer>", "<answer>10 to 20</answer>"
    result = figures([said(half)], [said(whole), said(whole, end=30)])
    assert (result["difference"], result["unpaired"]) == (0.5, {"a": 0, "b": 1})
    assert compare([said(half, parsing="strict")], [said(half, parsing="lenient")]).status == 2


def late(step):
    return float(step >= 15)


def collapsing(step):
    return float(2 <= step < 19)


@pytest.mark.parametrize("named", [True, False])
def test_runs_are_compared_at_their_last_steps(compare, figures, named):
    def lines(reward):
        return [row(name if named else None, reward(step), step=step) for step in range(20) for name in "xyz"]

    a, b = lines(late), lines(collapsing)[::-1]
    result = figures(a, b)
    assert (result["a"], result["b"], result["rows"]) == (1, 0, 3)
    assert (result["steps"], result["earlier_rollouts"]) == (
        {"a": [19, 19], "b": [19, 19]},
        {"a": 57, "b": 57},
    )
    text = compare(a, b).out
    assert text.count(".jsonl, at step 19\n") == 2 and "B is worse than A" in text


def test_rows_that_a_run_saw_only_early_are_left_out(compare, figures):
    a, b = ([row(f"row {n}", float(good(n)), step=n) for n in range(30)] for good in (late, lambda n: n < 25))
    result = figures(a, b)
    assert (result["difference"], result["rows"], result["steps"]["b"]) == (-1, 3, [27, 29])
    baseline = [{**line, "eval": {"sample": 0}} for line in a]
    assert re.match(r"A: .*a.jsonl\nB: .*b.jsonl, at steps 27 to 29\n", compare(baseline, b).out)
    refused = compare(a, b[:20])
    assert refused.status == 2 and "Only the last steps of a run count" in refused.err


def test_a_step_may_be_text_and_one_that_is_no_number_is_refused(compare, figures):
    lines = [row("x", 0, step="9"), row("x", 1, step="10.0")]
    assert figures(lines, lines)["steps"]["a"] == [10, 10]
    result = compare(lines, [*lines, row("x", 0, step="1,000")])
    assert result.status == 2 and "b.jsonl, line 3: step must be a whole number, not '1,000'" in result.err


@pytest.mark.parametrize("has_steps", [True, False])
def test_recordings_are_compared_where_they_ended_even_without_steps(server, tmp_path, has_steps):
    for name, reward in (("a", late), ("b", collapsing)):
        with Client(server.target, record=tmp_path / name) as client:
            for step in range(20):
                for sample in ({**BOX_ROW, "name": "x"}, BOX_ROW):
                    client.score(sample, [earning(reward(step))] * 2, step=step if has_steps else None)
    call = "compare", tmp_path / "a", tmp_path / "b", "--target", server.target
    result = json.loads(run(*call, "--json").out)
    assert (result["a"], result["b"], result["rows"], result["earlier_rollouts"]["a"]) == (1, 0, 2, 76)
    assert ("at step 19" if has_steps else "has no steps, from 2") in run(*call).out


def test_without_steps_the_end_is_the_last_tenth_of_the_time_and_a_split_group_stays_whole():
    def rewards_at_the_end(*groups):
        rollouts = Side("run", Encoder())
        for name, time, reward in groups:
            record = Record(1, "", {**BOX_ROW, "name": name}, origin=Origin(name, time, None, True, "", {}))
            rollouts.add(ScoredRecord(record, "tracks", [""], [Score(reward)]))
        return {row.name: row.rewards for row in rollouts.rows_at_the_end().values()}

    groups = ("x", 0, 0), ("early", 8900, 0), ("y", 9100, 1), ("x", 9990, 0.5), ("x", 10_000, 1)
    assert rewards_at_the_end(*groups) == {"x": [0.5, 1], "y": [1]}
    assert rewards_at_the_end(("x", 0, 0), ("y", 200, 1)) == {"x": [0], "y": [1]}
