"""`--summary` and `--by` for `score` and `eval`, and the figures in `compare`."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.support.rows import make_answer, make_row
from tests.support.shared import read_jsonl
from tests.tools.cli.chat_server import reply
from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import run, save, write_lines
from tests.tools.datasets.wholes import Route, got10k, write_text

TRUE, NEAR, HALF, FAR = [0, 0, 100, 100], [0, 0, 100, 60], [0, 0, 100, 50], [500, 500, 600, 600]


@pytest.fixture
def route(tmp_path, server):
    return Route(tmp_path, server.target)


def picture(name, *boxes, **fields):
    answer = make_answer("ref_box", *((id_, 1, box) for id_, box in enumerate(boxes)))
    return make_row("ref_box", [TRUE], name=name, completion=answer, **fields)


def test_accuracy_counts_a_box_whose_iou_is_above_a_half(route):
    answers = {"near": [NEAR], "half": [HALF], "none": [], "hedged": [TRUE, FAR], "twice": [TRUE, NEAR]}
    write_lines(route.answers, [picture(name, *boxes) for name, boxes in answers.items()])
    found = {
        name: tasks["tracks/ref_box"]["acc@0.5"] for name, tasks in route.score("--by=name")["by"].items()
    }
    assert found == {"near": 1, "half": 0, "none": 0, "hedged": 0, "twice": 1}


def test_every_figure_is_given_by_task_and_by_a_field_as_json_and_as_a_table(route):
    splits = ["testA", "testA", "a|b\n", 7, None]
    lines = [
        picture(str(n), FAR if n % 2 else TRUE, metadata={"split": split}) for n, split in enumerate(splits)
    ]
    parts = {
        "parts": {"answer": {"options": ["x", "y"], "expected_answer": "A"}, "when": {"spans": [[0, 4]]}}
    }
    write_lines(
        route.answers,
        [*lines, {**parts, "split": "testA", "completion": "<answer>A, from 0 to 2 seconds</answer>"}],
    )
    summary = route.score("--by=split")
    assert summary["tasks"]["tracks/ref_box"]["acc@0.5"] == 0.6
    assert {value: tasks["tracks/ref_box"]["acc@0.5"] for value, tasks in summary["by"].items()} == {
        "testA": 0.5, "a|b\n": 1, "7": 0, "(none)": 1,
    }  # fmt: skip
    assert [summary["by"]["testA"]["parts"][name] for name in ("acc@gqa", "parts/when")] == [1, 0.5]
    assert summary["intervals"]["tasks"]["tracks/ref_box"]["acc@0.5"] == [0, 1]
    assert summary["intervals"]["by"]["7"]["tracks/ref_box"] == {}

    table = [
        line for line in route.printed.partition("| tracks/ref_box")[2].splitlines() if line.endswith("|")
    ]
    assert [line.split(" | ")[0].strip("| ") for line in table[2:]] == [
        "(none)",
        "7",
        r"a\|b\\n",
        "testA",
        "all",
        "95% interval",
    ]
    assert [line.split(" | ")[2].strip() for line in (table[0], table[-2])] == ["acc@0.5", "0.6000"]


def test_a_field_that_no_row_has_is_named_and_the_input_is_never_overwritten(route):
    write_lines(route.answers, [picture("a", TRUE)])
    route.score("--by=spilt")
    assert "no row has a value for --by spilt" in route.printed
    assert run("score", route.answers, "--summary", route.answers, *route.flags).status == 2
    assert len(read_jsonl(route.answers)) == 1


def benchmark(hits):
    return [picture(str(n), TRUE if hit else FAR, benchmark_rules="refcoco") for n, hit in enumerate(hits)]


@pytest.mark.parametrize("place", [0, 2])
def test_a_damaged_line_leaves_a_benchmark_without_figures(route, place):
    lines = [json.dumps(line) for line in benchmark([1, 1])]
    write_text(route.answers, [*lines[:place], '{"task": "ref_bo', *lines[place:]])
    summary = route.score(status=1)
    assert "acc@0.5" not in summary["tasks"]["tracks/ref_box"]
    assert f"line {place + 1} is no row" in summary["left_out"]["tasks"]["tracks/ref_box"]["acc@0.5"]


def test_two_benchmarks_never_share_a_figure(route):
    row = make_row("mask", [{"size": [1, 2], "counts": [1, 1]}] * 2, completion="")
    write_lines(route.answers, [{**row, "benchmark_rules": rules} for rules in ("davis", "mevis")])
    summary = route.score("--by=benchmark_rules")
    assert "several benchmarks" in summary["left_out"]["tasks"]["tracks/mask"]["j"]
    assert summary["by"]["davis"]["tracks/mask"]["j"] == 0


def test_a_models_answers_get_a_trackers_figures(tmp_path, route, model, evaluate):
    folder = made.mot(
        tmp_path / "data", [f"{n},{id_},{60 * id_ - 70},11,40,20,1,1,1" for n in (1, 2) for id_ in (1, 2)]
    )
    for frame in (1, 2):
        save(Image.new("RGB", (200, 100)), folder / f"img1/{frame:06d}.jpg")
    route.build("mot", folder, "--answer-format=qwen")
    boxes = [(1, 5, -12), (2, 5, -10), (1, 6, 55), (2, 7, 50)]
    results = write_text(
        tmp_path / "SEQ-01.txt", [f"{n},{id_},{x},11,40,20,1,-1,-1,-1" for n, id_, x in boxes]
    )
    names = "hota", "mota", "idf1", "reward"
    expected = route.figures(results, *names)

    said = [
        {"time": (n - 1) / 30, "bbox_2d": [(x - 1) * 5, 100, (x + 39) * 5, 300], "label": f"p{id_}"}
        for n, id_, x in boxes
    ]
    model.respond = lambda body: reply(f"<think>Two of them.</think>```json\n{json.dumps(said)}\n```")
    result = evaluate(route.rows, "--summary", tmp_path / "eval.json", "--by=video_id")
    found = json.loads((tmp_path / "eval.json").read_text())["by"]["SEQ-01"]["tracks/ref_box"]
    assert [found[name] for name in names] == pytest.approx(expected) and expected[1] == 0.75
    assert f" {expected[0]:.4f} |" in result.out


@pytest.mark.parametrize(("fails", "cause"), [(True, "a row was not scored"), (False, "could not be asked")])
def test_a_row_that_eval_got_no_answer_to_never_raises_a_figure(tmp_path, model, evaluate, fails, cause):
    rows = [{**row, "prompt": row["name"]} for row in benchmark([1, 1])]
    rows[1]["prompt"] = "1" if fails else None
    model.respond = lambda body: (
        (400, "no") if body["messages"][0]["content"] == "1" else reply(rows[0]["completion"])
    )
    assert evaluate(write_lines(tmp_path / "rows", rows), "--summary", tmp_path / "eval.json").status == 1
    assert (
        cause
        in json.loads((tmp_path / "eval.json").read_text())["left_out"]["tasks"]["tracks/ref_box"]["acc@0.5"]
    )


def compared(route, a, b):
    result = json.loads(run("compare", a, b, "--json", *route.flags).out)
    return result, run("compare", a, b, *route.flags).out


def test_compare_gives_the_difference_in_a_pooled_figure(tmp_path, route):
    box = [10, 10, 40, 40]
    for length in range(2, 8):
        got10k(tmp_path / "val", f"v{length}", [box] * length)
        for side, width in (("a", 20), ("b", 24 + 2 * length)):
            write_text(tmp_path / f"{side}/v{length}.txt", [[10, 10, width, 40]] * length)
    (tmp_path / "a/v2.txt").unlink()
    route.build("got10k", tmp_path / "val")
    route.take(tmp_path / "a", status=1)
    a = route.answers.rename(tmp_path / "a.jsonl")
    route.take(tmp_path / "b")
    result, printed = compared(route, a, route.answers)

    frames, before, after = np.arange(1, 7), np.array([0, *[0.5] * 5]), np.arange(28, 40, 2) / 40
    ao = result["figures"]["tracks/box"]["ao"]
    assert [ao["a"], ao["b"], ao["difference"]] == pytest.approx(
        np.array([before, after, after - before]) @ frames / 21
    )
    assert 0 < ao["interval"][0] < ao["difference"] < ao["interval"][1]
    assert result["missing"] == {"a": 1, "b": 0} and f"{ao['difference']:+.4f} |" in printed

    result, printed = compared(route, write_lines(a, read_jsonl(a)[1:]), route.answers)
    assert "ao" not in result["figures"]["tracks/box"] and "in only one of the files" in printed


def test_compare_gives_the_difference_in_a_mean_in_which_each_row_counts_once(tmp_path, route):
    a = write_lines(tmp_path / "a", [picture("x", FAR), picture("y", FAR), picture("only in a", TRUE)])
    b = write_lines(tmp_path / "b", [picture("x", NEAR), picture("y", NEAR), picture("y", FAR)])
    found = compared(route, a, b)[0]["figures"]["tracks/ref_box"]["acc@0.5"]
    assert (found["a"], found["b"], found["difference"]) == (0, 0.75, 0.75)


def test_a_benchmarks_table_has_no_reward_where_a_row_dropped_out(route):
    lines = [{**line, "split": split} for line, split in zip(benchmark([1, 1]), ("all", "b"), strict=True)]
    write_lines(route.answers, [lines[0], {**lines[1], "finish_reason": "content_filter"}])
    route.score("--by=split", status=1)
    table = [line.strip("| ").split(" | ") for line in route.printed.splitlines() if line.startswith("| ")]
    assert [(cells[0].strip(), cells[-1].strip()) for cells in table] == [
        ("tracks/ref_box", "reward"), ("'all'", "1.0000"), ("b", "-"), ("all", "-"),
    ]  # fmt: skip
