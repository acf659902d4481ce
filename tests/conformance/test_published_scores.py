"""Real models' outputs, and the scores that their benchmarks published, through `trackscore score`."""

import csv
import gzip
import json
import math
import re
from collections import defaultdict

import pytest

from tests.support.rows import rewards
from tests.support.shared import read_jsonl, shared
from tests.tools.datasets.sources import build, run, write_lines


@pytest.fixture
def figures(tmp_path, server):
    """The summary's figures for some rollouts, in percent."""

    def figures(rows):
        file = write_lines(tmp_path / "rollouts.jsonl", rows)
        result = run("score", file, "--target", server.target, "-o", tmp_path / "scores")
        assert result.status == 0, result.err
        [line] = re.findall(r"^(?:temporal|tracks/ref_box): (.*)", result.err, re.M)
        return {name: float(mean) * 100 for name, mean in (item.rsplit(" ", 1) for item in line.split(", "))}

    return figures


def test_qvhighlights(figures):
    folder = shared("data/qvhighlights")
    said = {
        str(item["qid"]): item["pred_relevant_windows"]
        for item in read_jsonl(folder / "sample_val_preds.jsonl")
    }
    rows = build("qvhighlights", folder / "highlight_val_release.jsonl", "--video-files", "--jobs=1")
    found = figures(
        {**row, "completion": json.dumps(said[row["source_id"].rpartition(":")[2]])} for row in rows
    )
    assert (len(rows), found["R@0.5"], found["R@0.7"]) == pytest.approx((1550, 53.94, 34.84))


def test_vue_tr_v2(figures):
    folder = shared("data/vue-tr-v2")
    said = {
        item["query_id"]: item["answer"] for item in json.loads((folder / "results_Vidi2.json").read_text())
    }
    rows = []
    for item in json.loads((folder / "VUE-TRv2_ground_truth.json").read_text()):
        # The benchmark widens each predicted span to whole seconds.
        spans = [[math.floor(start), math.ceil(end)] for start, end in said[item["query_id"]]]
        rows.append({"spans": item["gt"], "completion": json.dumps(spans)})
    found = figures(rows)
    assert (len(rows), found["IoU AUC"], found["IoU"]) == pytest.approx((1600, 48.75, 48.88))


@pytest.fixture(scope="module")
def vue_stg_rows():
    return build("vue-stg", shared("data/vue-stg"), "--video-files", "--answer-format=qwen", "--jobs=1")


@pytest.mark.parametrize(("model", "viou", "tiou"), [("vidi2", 32.6, 53.2), ("gpt-5", 5.5, 16.4)])
def test_vue_stg(figures, vue_stg_rows, model, viou, tiou):
    folder, tubes = shared("data/vue-stg"), defaultdict(list)
    with open(folder / f"pred-{model}.csv") as file:
        for line in csv.DictReader(file):
            box = [float(line[corner]) for corner in ("x0", "y0", "x1", "y1")]
            tubes[line["query_id"]].append({"time": float(line["time_ms"]) / 1000, "bbox_2d": box})
    rows = vue_stg_rows
    answers = (json.dumps(tubes[row["source_id"].rpartition(":")[2]]) for row in rows)
    found = figures(
        {**row, "answer_size": [1, 1], "completion": text} for row, text in zip(rows, answers, strict=True)
    )
    assert (len(rows), round(found["vIoU"], 1), round(found["tIoU"], 1)) == (1600, viou, tiou)


def test_every_charades_query_builds_and_the_whole_video_earns_its_known_miou(tmp_path):
    rows = build("activitynet", shared("data/temporal/charades_sta_test.json"), "--jobs=1")
    report = json.loads(run("audit", write_lines(tmp_path / "rows.jsonl", rows), "--json").out)
    assert (report["rows"], report["solvable"], len(report["findings"]["late_span"])) == (3720, 3720, 562)
    assert round(report["mean_rewards"]["temporal"]["whole_video"]["gym"], 3) == 0.270


def read_gzipped(name):
    with gzip.open(shared(f"data/{name}.jsonl.gz"), "rt") as lines:
        return [json.loads(line) for line in lines]


def scores_of(client, rows):
    return [score for (score,) in client.score_groups((row, [row["completion"]]) for row in rows)]


@pytest.mark.parametrize(
    ("name", "count", "disputed"),
    [
        ("mmmu-pro-gpt-4o", 1730, ["test_Physics_16", "validation_Music_13", "test_Chemistry_362"]),
        ("math-qwen2.5", 320, ["math-72-7"]),
    ],
)
def test_raw_text_answers_get_the_published_verdicts(client, name, count, disputed):
    rows = read_gzipped(f"model-outputs/{name}")
    verdicts = zip(rows, scores_of(client, rows), strict=True)
    assert len(rows) == count
    assert [row["name"] for row, score in verdicts if score.reward != row["published_correct"]] == disputed


def test_gyms_string_match_rows_are_routed_and_pay_their_golds(client):
    rows = [row for path in shared("data/string-match").glob("*.jsonl") for row in read_jsonl(path)]
    forms = {
        "boxed": "So: \\boxed{{{}}}",
        "final_answer": "Final answer: {}.",
        "last_line": "It is large.\n{}",
    }
    assert len(rows) == 5
    for row in rows:
        texts = [forms[row["extraction_mode"]].format(answer) for answer in (row["expected_answer"], "Mars")]
        assert rewards(client.score(row, texts)) == [1, 0]


def test_real_outputs_give_their_stated_number_of_entries(client):
    outputs = read_jsonl(shared("data/model-outputs/outputs.jsonl"))
    assert len(outputs) == 8
    for output in outputs:
        is_damaged = "INVALID" in output["note"]
        if output["format"] == "time spans":
            (score,) = client.score({"spans": []}, [output["text"]])
            count = len(json.loads(score.extracted_answer))
        else:
            task, name = "ref" if "point" in output["format"] else "ref_box", output["format"].split()[0]
            row = {"task": task, "objects": [], "answer_format": name.removesuffix("3")}
            assert client.score(row, [output["text"]])[0].format_ok != is_damaged
            (score,) = client.score(
                {**row, "parsing": "salvage" if is_damaged else "strict"}, [output["text"]]
            )
            count = score.extra_entry_count
        assert (count, score.reason) == (output["entries"], "mended" if is_damaged else None), output[
            "source"
        ]
