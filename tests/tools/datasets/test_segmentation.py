"""`seg` and `mask` rows in `build`, `audit`, `import`, `diagnose` and the cards."""

import json
import re

import pyarrow.parquet as pq
import pytest

from tests.support.rows import LEFT, LEFT_HALF, RIGHT, RIGHT_HALF, make_row
from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import build, run, write_json, write_lines
from trackscore_tools.demo.synthetic import blob_mask
from trackscore_tools.rows import tracking_row


def audited(tmp_path, rows):
    report = json.loads(run("audit", write_lines(tmp_path / "rows.jsonl", rows), "--json").out)
    assert report["solvable"] == len(rows)
    (policies,) = report["mean_rewards"].values()
    return {policy: means["idf1"] for policy, means in policies.items()}


@pytest.mark.parametrize("name", ["tracks", "qwen", "qwen2.5-vl", "gemini", "boxes"])
def test_seg_rows_are_solvable_and_pay_little_without_looking(tmp_path, name):
    made.expressions(made.davis(tmp_path) / "meta_expressions.json", ring=1, block=2, both=[1, 2])
    rows = build("davis", tmp_path, "--task=seg", "--frames=3", f"--answer-format={name}")
    assert {row["metadata"]["query"] for row in rows} == {"ring", "block"}
    earned = audited(tmp_path, rows)
    assert earned.pop("perfect") == pytest.approx(1) and len(earned) == 3 and max(earned.values()) < 0.15
    # A copy of the prompt's form, or of its words for "not there", earns nothing.
    assert tracking_row(rows[0]).rewards([made.prompt(rows[0])]) == [0]


def test_without_text_a_seg_row_says_where_its_object_starts(tmp_path):
    for row in build("sa-v", made.sa_v_json(tmp_path), "--task=seg", "--frames=3"):
        x, y = map(
            float, re.search(r"([\d.]+)% from the left and ([\d.]+)% from the top", made.prompt(row)).groups()
        )
        assert made.holds(
            made.decode(row["objects"][0]["targets"][0]["mask"]), (round(x * 10), round(y * 10))
        )


def test_the_answer_to_imitate_has_whole_numbers_as_its_prompt_asks(tmp_path):
    assert (
        run("build", "davis", made.davis(tmp_path), "--task=seg", "--format=sft", "-o", "sft.parquet").status
        == 0
    )
    for line in pq.read_table("sft.parquet").to_pylist():
        answer = line["completion"][0]["content"][0]["text"]
        assert (
            "." not in answer and tracking_row(json.loads(line["ground_truth"])).rewards([answer])[0] > 0.99
        )


@pytest.mark.parametrize("task", ["seg", "mask"])
def test_single_pictures_give_both_tasks(tmp_path, task):
    shapes = [(1, made.ring(0)), (2, made.block(2)), (2, made.ring(30))]
    tables = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": made.WIDTH, "height": made.HEIGHT}],
        "categories": [{"id": 1, "name": "ring"}, {"id": 2, "name": "pair"}],
        "annotations": [
            {"id": n, "image_id": 1, "category_id": kind, "segmentation": made.rle(bitmap)}
            for n, (kind, bitmap) in enumerate(shapes, 1)
        ],
    }
    rows = build("coco", write_json(tmp_path / "instances.json", tables), f"--task={task}")
    areas = {
        row["metadata"]["query"]: made.decode(row["objects"][0]["targets"][0]["mask"]).sum() for row in rows
    }
    united = {"pair": shapes[1][1].sum() + shapes[2][1].sum()} if task == "mask" else {}
    assert areas == {"ring": shapes[0][1].sum(), **united}
    assert audited(tmp_path, rows)["perfect"] == pytest.approx(1)


@pytest.mark.parametrize("task", ["mask", "pt", "box"])
def test_a_folder_of_the_true_masks_is_a_perfect_answer_to_sampled_rows(tmp_path, client, task):
    rows = build("davis", made.davis(tmp_path / "davis"), f"--task={task}", "--frames=3")
    earned = audited(tmp_path, rows)
    assert (earned["perfect"], earned["always_absent"]) == (1, 0) and earned["repeat_reference"] > 0
    result = run("import", tmp_path / "rows.jsonl", tmp_path / "davis/Annotations")
    assert [client.score(row, row["completions"])[0].reward for row in result.rows] == [1] * len(rows)


def test_import_says_that_a_seg_row_takes_no_masks(tmp_path):
    rows = write_lines(tmp_path / "rows.jsonl", build("davis", made.davis(tmp_path / "davis"), "--task=seg"))
    result = run("import", rows, tmp_path / "davis/Annotations")
    assert (result.status, result.out) == (1, "") and "build mask rows to score masks" in result.err


def scattered(task, count=16):
    """Rows whose objects are on their second frame alone, each with its perfect answer."""
    masks = (blob_mask(150 + 40 * n, 850 - 15 * n, 60, (100, 100)) for n in range(count))
    rows = [
        make_row(task, [None, mask, None], answer_format="boxes" if task == "seg" else "tracks")
        for mask in masks
    ]
    return [(row, tracking_row(row).perfect_answer()) for row in rows]


def diagnosed(tmp_path, server, lines):
    result = run(
        "diagnose", write_lines(tmp_path / "rollouts.jsonl", lines), "--json", "--target", server.target
    )
    return json.loads(result.out)["findings"][0]


def test_diagnose_finds_that_a_prompts_box_and_points_are_in_fractions(tmp_path, server):
    def in_fractions(row):
        return tracking_row({**row, "answer_size": [1, 1]}).perfect_answer()

    found = diagnosed(
        tmp_path, server, [{**row, "completion": in_fractions(row)} for row, _ in scattered("seg")]
    )
    assert (found["cause"], found["mean_reward"]) == ("read in fractions", pytest.approx(1))


def test_diagnose_finds_that_masks_are_a_frame_early(tmp_path, server):
    lines = [{**row, "completion": text.replace('"frame":2', '"frame":1')} for row, text in scattered("mask")]
    found = diagnosed(tmp_path, server, lines)
    assert ("off by one (+1)" in found["cause"], found["mean_reward"]) == (True, 1)


def drawn(client, row, completion):
    return tracking_row(row).answer_drawing(completion, client.score(row, [completion])[0])


def test_a_prompt_is_drawn_with_its_points_and_its_factors(client):
    answer = {"time": 1, "boxes": [0, 0, 250, 1000], "positive_points": [LEFT], "negative_points": [LEFT]}
    card = drawn(client, make_row("seg", [LEFT_HALF, None], answer_format="boxes"), json.dumps(answer))
    assert card["marks"] == [
        ["", "1", [0, 0, 250, 1000], 0, True],
        ["+", "1", LEFT, 0, True],
        ["\u2212", "1", LEFT, 0, False],
    ]
    assert card["credit"][0]["frames"] == {"1": [0.25, True, True]}
    assert re.findall(r"[\d.]+%|0\.\d", card["notes"][0]) == ["0.5", "100%", "50%"]


def test_a_predicted_mask_is_drawn_as_its_outline(client):
    answer = tracking_row(make_row("mask", [RIGHT_HALF])).perfect_answer()
    assert drawn(client, make_row("mask", [LEFT_HALF]), answer)["marks"] == [
        ["1", "1", "M500 0h500v1000h-500v-1000z", 0, False]
    ]


@pytest.mark.parametrize("rule", ["idf1", "viou"])
def test_a_label_is_drawn_as_it_was_written(client, rule):
    answer = json.dumps([{"point_2d": LEFT, "label": "Duck"}, {"point_2d": RIGHT}])
    card = drawn(client, make_row("ref", [LEFT_HALF], answer_format="qwen", reward_rule=rule), answer)
    assert (sorted(mark[0] for mark in card["marks"]), card["credit"][0]["assigned"]) == (
        ["", "Duck"],
        "Duck",
    )


def test_mask_rows_get_j_and_f_in_any_summary(tmp_path, server):
    row = make_row("mask", [LEFT_HALF, None])
    lines = [{**row, "completions": [tracking_row(row).perfect_answer(), '<answer>{"tracks": []}</answer>']}]
    run(
        "score",
        write_lines(tmp_path / "masks.jsonl", lines),
        "--summary=summary.json",
        "--target",
        server.target,
    )
    assert json.loads((tmp_path / "summary.json").read_text())["tasks"]["tracks/mask"]["j&f"] == 0.75
