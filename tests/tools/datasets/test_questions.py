import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import run
from trackscore_tools.datasets.questions import lettered_options

CHOICE = "Which is red?\nA. the sky\nB. a rose"


def question(text, gold, source="mmpr", **more):
    reward_model = {"style": "rule", "ground_truth": gold}
    return {
        "prompt": [{"role": "user", "content": text}],
        "data_source": source,
        "reward_model": reward_model,
        **more,
    }


def test_each_question_goes_to_its_verifier_and_its_boxed_gold_scores_one(tmp_path, client):
    cases = [
        (question(CHOICE, "B", "lighteval/MATH"), "math"),
        (question("Solve it.", "x^2+1", "HuggingFaceH4/MATH-500"), "math"),
        (question(CHOICE, "B"), "mcqa"),
        *((question(CHOICE, gold), "numeric") for gold in ("12", "-0.50", "3/4", "\\frac{1}{3}", 7, 1e-7)),
        *((question("Solve it.", gold), "numeric") for gold in ("3 cm", "2\\sqrt{2}")),
        *((question(CHOICE, gold), None) for gold in ("C", ["A", "B"], [1, 2], " ")),
        (question("Name the vertex.", "B"), None),
    ]
    result = run("build", "qa", made.write_lines(tmp_path / "set.jsonl", [case for case, _ in cases]))
    assert (result.status, [row["verifier"] for row in result.rows]) == (
        0,
        [kind for _, kind in cases if kind],
    )
    for cause in ("no answer: 1", "any lettered options: 2", "a list, not one answer: 2"):
        assert cause in result.err
    for row in result.rows:
        scores = client.score(row, [f"So \\boxed{{{row['expected_answer']}}}", made.prompt(row)])
        assert "\\boxed{}" in made.prompt(row)
        assert [score.reward for score in scores] == [1, 0]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Choices:\n(A) 1\n(B) 2\n(C) 3\nPick one.", {"A": "1", "B": "2", "C": "3"}),
        ("Pick: A: up; B: down", {"A": "up", "B": "down"}),
        ("From A. to B. it is\nA) near\nB) far from A.", {"A": "near", "B": "far from A."}),
        ("In triangle ABC, find P(A) and P(B).", {}),
        ("A. stands alone", {}),
    ],
)
def test_lettered_options_are_found_in_their_usual_spellings(text, options):
    assert lettered_options(text) == options


def test_pictures_in_parquet_become_files_and_paths_are_resolved(tmp_path):
    picture = io.BytesIO()
    Image.new("RGB", (4, 4), "red").save(picture, "PNG")
    images = [{"bytes": picture.getvalue(), "path": None}, {"bytes": None, "path": "pics/b.png"}]
    rows = [
        question("<image> or <image>?", "2", images=images),
        question("How many?", "3", images=images[1:]),
    ]
    (tmp_path / "set").mkdir()
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "set/train.parquet")
    first, second = made.build("qa", "set")
    assert Path(made.pictures(first)[0]).read_bytes() == picture.getvalue()
    assert made.pictures(first)[1:] == made.pictures(second) == [str(tmp_path / "set/pics/b.png")]


def test_a_broken_question_is_named_and_skipped(tmp_path):
    rows = [
        question("<image>", "1"),
        {"prompt": "Why?"},
        question("Sum?", "1"),
        question("<image> Sum?", "1"),
    ]
    result = run("build", "qa", made.write_lines(tmp_path / "set.jsonl", rows))
    assert (result.status, [row["source_id"] for row in result.rows]) == (1, ["set.jsonl:3"])
    assert all(f"set.jsonl, line {line}:" in result.err for line in (1, 2, 4))


def test_easyr1s_columns_are_read_with_their_embedded_pictures(tmp_path, client):
    Image.new("RGB", (4, 4), "red").save(picture := io.BytesIO(), "PNG")
    rows = [
        {"images": [{"bytes": picture.getvalue(), "path": None}], "problem": "<image>Find x.", "answer": "3"}
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "geometry.parquet")
    (row,) = made.build("qa", "geometry.parquet")
    assert Path(made.pictures(row)[0]).read_bytes() == picture.getvalue()
    assert made.prompt(row).startswith("Find x.")
    assert [score.reward for score in client.score(row, ["\\boxed{3}", "\\boxed{4}"])] == [1, 0]


def test_video_r1s_columns_are_read_from_one_json_array(tmp_path, client):
    options = ["A. fog", "B. rain"]
    rows = [
        {"problem": "Weather?", "options": options, "solution": "<answer>B</answer>", "path": "./v/a.mp4"},
        {
            "problem": "How many?",
            "options": [],
            "solution": "<think>1</think><answer>4</answer>",
            "path": "b.png",
        },
    ]
    choice, count = made.build("qa", made.write_json(tmp_path / "set/Video-R1.json", rows).parent)
    video = choice["responses_create_params"]["input"][0]["content"][0]
    assert video == {"type": "input_video", "video_url": str(tmp_path / "set/v/a.mp4")}
    assert "Weather?\nA. fog\nB. rain\n" in made.prompt(choice)
    assert made.pictures(count) == [str(tmp_path / "set/b.png")]
    assert choice["source_id"] != count["source_id"]
    assert [score.reward for score in client.score(choice, ["\\boxed{B}", "\\boxed{A}"])] == [1, 0]
    assert (count["verifier"], count["expected_answer"]) == ("numeric", "4")


@pytest.mark.parametrize(
    ("columns", "gold"),
    [
        ({"options": ["fog", "rain"], "answer": "rain"}, "B"),
        ({"options": {"A": "fog", "B": "rain"}, "answer": "(A)"}, "A"),
        ({"options": [10, 20], "answer": 20}, "B"),
        ({"answer": "7", "solution": "First 3, and then 4 more."}, "7"),
        ({"solution": "Add 3 and 4 to get $\\boxed{7}$."}, "7"),
        ({"answer": "3 and 4 make 7.\n#### 7"}, "7"),
        ({"options": [2, 1], "answer": 1}, None),
        ({"options": ["fog", "rain"], "answer": "snow"}, None),
    ],
)
def test_the_gold_is_found_however_a_set_gives_it_and_never_guessed(tmp_path, columns, gold):
    result = run("build", "qa", made.write_lines(tmp_path / "set.jsonl", [{"question": "Which?", **columns}]))
    assert [row["expected_answer"] for row in result.rows] == [gold] * bool(gold)
    assert ("left out questions" in result.err) == (not gold)


def test_an_unknown_layout_is_named_once_with_the_columns_found_and_needed(tmp_path):
    result = run(
        "build", "qa", made.write_lines(tmp_path / "set.jsonl", [{"query": "Why?", "label": "1"}] * 50)
    )
    assert (result.status, result.rows) == (1, [])
    assert (
        result.err.count("it has the columns query, label, and needs problem or question, with answer") == 1
    )
