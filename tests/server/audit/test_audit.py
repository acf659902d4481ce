import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.server.build.sources import run, write_lines
from tests.support.rows import LEFT, LEFT_HALF, RIGHT, RIGHT_HALF, make_row
from tests.support.shared import read_jsonl

EMPTY = {"size": [10, 10], "counts": [100]}
# One pixel, between the grid's lines.
SPECK = {"size": [4000, 4000], "counts": [4000 * 2 + 2, 1, 4000 * 3998 - 3]}
SOUND = make_row("pt", [LEFT_HALF])
EASY = make_row("pt", [None])


def changed(row, *, item=None, target=None):
    row["objects"][0].update(item or {})
    row["objects"][0]["targets"][0].update(target or {})
    return row


def choice(gold, letters="AB", **more):
    return {
        "verifier": "mcqa",
        "options": [{x: f"text {x}"} for x in letters],
        "expected_answer": gold,
        **more,
    }


@pytest.fixture
def audit(tmp_path):
    def audit(rows, *flags):
        result = run("audit", write_lines(tmp_path / "rows.jsonl", rows), "--json", *flags)
        return result.status, json.loads(result.out)

    return audit


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (SOUND, {}),
        (changed(make_row("pt", [LEFT_HALF]), target={"xy": LEFT}), {}),
        (make_row("pt", [{"size": [10, 10], "counts": [3]}]), {"invalid": "object 1, frame 1"}),
        (make_row("pt", [SPECK]), {"unsolvable": "hits object 1, frame 1"}),
        (make_row("box", [[0, 0, 10.4, 10]]), {"unsolvable": "earns 0.9615"}),
        (make_row("pt", [LEFT_HALF, EMPTY]), {"unsolvable": "earns 0.5", "empty_mask": "frame 2"}),
        (make_row("box", [[5, 5, 5, 9]]), {"unsolvable": "earns 0 ", "empty_box": "frame 1"}),
        (make_row("ref", [LEFT_HALF], [None]), {"underpaid": "0.5: object 2 is never visible"}),
        (make_row("pt", [LEFT_HALF, None], absence_score=0.5), {"underpaid": "0.75: absence_score"}),
        (changed(make_row("pt", [LEFT_HALF]), target={"xy": RIGHT}), {"xy_outside_mask": "[750, 500]"}),
        (changed(make_row("pt", [LEFT_HALF]), target={"xy": [-1, "a"]}), {"xy_outside_mask": "[-1, 'a']"}),
        (
            {**SOUND, "metadata": {"original_video_size": {"width": 20.0, "height": 10}}},
            {"mask_size": "20 x 10"},
        ),
        (
            make_row("pt", [LEFT_HALF, LEFT_HALF, {"size": [5, 4], "counts": [0, 5, 15]}]),
            {"mask_size": "4 x 5"},
        ),
        (EASY, {"easy": "always_absent earns 1"}),
        (make_row("pt", [LEFT_HALF] + [None] * 9), {"easy": "0.9 under gym and 0 under idf1"}),
        (make_row("ref", [RIGHT_HALF]), {"easy": "always_centre"}),
        (changed(make_row("pt", [LEFT_HALF]), item={"reference_xy": LEFT}), {"easy": "repeat_reference"}),
        (choice("b", grading_mode="lenient_answer_colon"), {}),
        (choice("B", letters="", template_metadata={"output_regex": "pick (.)"}), {}),
        (choice("C"), {"invalid": ""}),
        ({"verifier": "math", "expected_answer": "1}"}, {"unsolvable": "gold answer itself"}),
    ],
)
def test_each_fault_is_found_and_nothing_else(audit, row, expected):
    status, report = audit([SOUND, row])
    found = {name: entries for name, entries in report["findings"].items() if entries}
    assert found.keys() == expected.keys()
    for name, [entry] in found.items():
        assert entry["line"] == 2 and expected[name] in entry["detail"]
    assert status == bool({"invalid", "unsolvable"} & expected.keys())


def test_blind_policies_are_averaged_by_task_under_both_rules_whatever_the_rows_own(audit):
    point = changed(
        make_row("pt", [LEFT_HALF, RIGHT_HALF, None, None], reward_rule="idf1"), item={"reference_xy": LEFT}
    )
    _, report = audit([point, SOUND, make_row("box", [[0, 0, 1000, 1000]]), choice("A"), choice("C", "ABC")])
    means = {
        (kind, policy): pytest.approx((mean["rows"], mean["gym"], mean["idf1"]))
        for kind, policies in report["mean_rewards"].items()
        for policy, mean in policies.items()
    }
    assert means["tracks/pt", "always_absent"] == (2, (2 / 4 + 0) / 2, 0)
    assert means["tracks/pt", "repeat_reference"] == (1, 1 / 4, 2 * 1 / (2 + 4))
    assert means["tracks/pt", "always_centre"] == (2, (1 / 4 + 0) / 2, (2 / 6 + 0) / 2)
    assert means["tracks/box", "always_centre"] == (1, 0.25, 0.25)
    assert [means["mcqa", f"always_{letter}"] for letter in "ABC"] == [
        (2, 0.5, 0.5),
        (2, 0, 0),
        (2, 0.5, 0.5),
    ]


def test_the_servers_configuration_applies(audit, tmp_path):
    (tmp_path / "server.toml").write_text("[tracks]\nabsence_score = 0.25\n")
    _, report = audit([EASY], "--config", tmp_path / "server.toml")
    assert report["mean_rewards"]["tracks/pt"]["perfect"]["gym"] == 0.25


@pytest.mark.parametrize(("flags", "kept"), [([], [0, 3, 4]), (["--drop-easy"], [0, 4])])
def test_keep_copies_the_usable_lines_unchanged(tmp_path, flags, kept):
    odd = json.dumps({**SOUND, "note": "é", "n": 1.0}, ensure_ascii=False).replace("1.0", "  1.00")
    lines = [odd, "{broken", json.dumps(make_row("pt", [EMPTY])), json.dumps(EASY), json.dumps(choice("A"))]
    (tmp_path / "in").write_text("\n".join(lines), encoding="utf-8")
    result = run("audit", tmp_path / "in", "--keep", tmp_path / "out", *flags)
    assert (result.status, result.err) == (1, f"kept {len(kept)} of 5 rows\n")
    assert "5 rows: 4 valid, 3 solvable" in result.out and "line 2: not JSON" in result.out
    assert (tmp_path / "out").read_text(encoding="utf-8").splitlines() == [lines[index] for index in kept]


def test_keep_writes_parquet_for_parquet(tmp_path):
    rows = [
        {"ground_truth": json.dumps(row), "n": n}
        for n, row in enumerate([SOUND, make_row("pt", [EMPTY])] * 150)
    ]
    table = pa.Table.from_pylist(rows, metadata={"note": "kept"})
    pq.write_table(table, tmp_path / "in.parquet")
    assert run("audit", tmp_path / "in.parquet", "--keep", tmp_path / "out.jsonl").status == 2
    run("audit", tmp_path / "in.parquet", "--keep", tmp_path / "out.parquet")
    kept = pq.read_table(tmp_path / "out.parquet")
    assert (kept.to_pylist(), kept.schema.metadata) == (rows[::2], {b"note": b"kept"})


def test_the_written_answers_earn_from_a_server_what_the_audit_says(audit, tmp_path, client):
    rows = [
        make_row("ref", [LEFT_HALF, None]),
        choice("B"),
        {"verifier": "numeric", "expected_answer": "1/2"},
    ]
    _, report = audit([{**row, "completion": "old"} for row in rows], "--answers", tmp_path / "answers.jsonl")
    for row, kind in zip(
        read_jsonl(tmp_path / "answers.jsonl"), ["tracks/ref", "mcqa", "numeric"], strict=True
    ):
        earned = [score.reward for score in client.score(row, row["completions"])]
        assert earned == [report["mean_rewards"][kind][policy]["gym"] for policy in row["policies"]]
        assert (row["policies"][0], earned[0], "completion" in row) == ("perfect", 1, False)


def test_a_rows_text_cannot_steer_the_terminal(tmp_path):
    result = run("audit", write_lines(tmp_path / "rows.jsonl", [{**EASY, "source_id": "\x1b[2Jx"}]))
    assert "\x1b" not in result.out and "(\\x1b[2Jx)" in result.out
