import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.support.rows import LEFT, LEFT_HALF, RIGHT, RIGHT_HALF, make_row
from tests.support.shared import read_jsonl
from tests.tools.datasets.sources import run, save, write_lines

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
        (make_row("ref", [LEFT_HALF], [None]), {}),
        (
            make_row("ref", [LEFT_HALF], [None], reward_rule="gym"),
            {"underpaid": "0.5: object 2 is never visible"},
        ),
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
        (make_row("pt", [LEFT_HALF] + [None] * 9), {}),
        (make_row("pt", [LEFT_HALF] + [None] * 9, reward_rule="gym"), {"easy": "0.9 under gym"}),
        (make_row("ref", [RIGHT_HALF]), {"easy": "always_centre"}),
        (changed(make_row("pt", [LEFT_HALF]), item={"reference_xy": LEFT}), {"easy": "repeat_reference"}),
        (choice("b", grading_mode="lenient_answer_colon"), {}),
        (choice("B", letters="", template_metadata={"output_regex": "pick (.)"}), {}),
        (choice("C"), {"invalid": ""}),
        (choice("<answer>(B)</answer>"), {}),
        ({"verifier": "math", "expected_answer": "<answer> 3 </answer>"}, {}),
        ({"verifier": "string_match", "expected_answer": "red car", "extraction_mode": "full_response"}, {}),
        (
            {"verifier": "math", "expected_answer": "1}", "original_rewards": True},
            {"unsolvable": "a perfect answer earns 0: "},
        ),
        (make_row("box", [[0.1, 0.1, 0.3, 0.3]]), {"invalid": "fractions"}),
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
    _, report = audit(
        [{**row, "completion": "old", "finish_reason": "length", "prompt": "<think>"} for row in rows],
        "--answers",
        tmp_path / "answers.jsonl",
    )
    for row, kind in zip(
        read_jsonl(tmp_path / "answers.jsonl"), ["tracks/ref", "mcqa", "numeric"], strict=True
    ):
        earned = [score.reward for score in client.score(row, row["completions"])]
        assert earned == [report["mean_rewards"][kind][policy]["idf1"] for policy in row["policies"]]
        assert (row["policies"][0], earned[0], "completion" in row) == ("perfect", 1, False)


def test_a_rows_text_cannot_steer_the_terminal(tmp_path):
    result = run("audit", write_lines(tmp_path / "rows.jsonl", [{**EASY, "source_id": "\x1b[2Jx"}]))
    assert "\x1b" not in result.out and "(\\x1b[2Jx)" in result.out


def test_spans_get_blind_policies_and_late_ones_are_counted(audit):
    rows = [{"spans": [[10, 20]], "duration": 30}, {"spans": [[0, 31]], "duration": 30}, {"spans": []}]
    status, report = audit(rows)
    means = {
        policy: (mean["rows"], mean["gym"]) for policy, mean in report["mean_rewards"]["temporal"].items()
    }
    assert means["whole_video"] == (2, pytest.approx((1 / 3 + 30 / 31) / 2))
    assert (means["perfect"], means["always_none"]) == ((3, 1), (3, 1 / 3))
    found = {
        name: [entry["line"] for entry in entries] for name, entries in report["findings"].items() if entries
    }
    assert (status, found) == (0, {"late_span": [2], "easy": [1, 2, 3]})


@pytest.mark.parametrize("size", [[1, 1], [644, 476]])
def test_a_rows_own_format_scale_and_rule_are_used(audit, size):
    row = make_row(
        "ref_box", [[0, 0, 333, 1000], None], answer_format="boxes", answer_size=size, reward_rule="viou"
    )
    status, report = audit([row, make_row("pt", [LEFT_HALF, None], answer_format="molmo", answer_size=size)])
    assert (status, report["mean_rewards"]["tracks/ref_box"]["perfect"]["viou"]) == (0, pytest.approx(1))
    assert report["mean_rewards"]["tracks/pt"]["always_absent"] == {"rows": 1, "gym": 0.5, "idf1": 0}


def test_the_token_estimate_counts_pictures_as_qwen_does(audit, tmp_path):
    picture = save(Image.new("RGB", (854, 480)), tmp_path / "frame.jpg")
    row = make_row("pt", *[[LEFT_HALF] * 7] * 3, prompt="Follow them.", images=[str(picture)] * 8)
    tokens = audit([row, {**SOUND, "images": ["absent.jpg"]}])[1]["tokens"]
    assert (tokens["pictures_in_longest_prompt"], tokens["rows_with_unsized_media"]) == (4080, 1)
    # SmolVLM2's tokenizer makes about 540 tokens of 21 such entries.
    assert 500 < tokens["longest_answer"] < 620
    assert (tokens["prompt_limit"], tokens["completion_limit"]) == (4608, 1024)


def test_keep_can_drop_the_rows_on_which_all_rollouts_tie(tmp_path):
    rows = [choice("A", prompt=f"Question {number}") for number in range(4)]
    said = [(0, "AA"), (1, "A"), (2, "B"), (1, "B"), (2, "B"), (3, "A")]
    rollouts = [{**rows[n], "completions": [f"\\boxed{{{x}}}" for x in letters]} for n, letters in said]
    file, kept = write_lines(tmp_path / "rows.jsonl", rows), tmp_path / "kept.jsonl"
    result = run("audit", file, "--keep", kept, "--drop-tied", write_lines(tmp_path / "step.jsonl", rollouts))
    assert read_jsonl(kept) == [rows[1], rows[3]]
    assert "2 were tied; 1 had under two rollouts" in result.err
    other = write_lines(tmp_path / "other.jsonl", [{**SOUND, "completions": ["a", "b"]}])
    assert run("audit", file, "--keep", kept, "--drop-tied", other).status == 2
    assert len(read_jsonl(kept)) == 2
