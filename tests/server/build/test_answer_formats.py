import json
import re

import pytest
from PIL import Image

from tests.server.build import sources as made
from tests.server.build.sources import build, run
from tests.support.rows import rewards
from tests.support.shared import read_jsonl
from trackscore_server.rows.pictures import qwen_resize

TASKS = {
    "tracks": "pt box ref ref_box",
    "qwen": "pt box ref ref_box",
    "qwen2.5-vl": "pt box ref ref_box",
    "gemini": "pt box ref ref_box",
    "molmo": "pt ref",
    "boxes": "box ref_box",
}
# What each format's prompt shows of one entry.
FORMS = {
    "tracks": r'{"(?:point|box|id)":N,.*?}',
    "molmo": r"N X Y",
    "boxes": r'(?:"T"|{"boxes"): \[X1.*?\]',
    **dict.fromkeys(["qwen", "qwen2.5-vl", "gemini"], r'{"(?:time|point|bb?ox|b?box).*?}'),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = made.davis(tmp_path_factory.mktemp("davis"))
    made.expressions(root / "meta_expressions.json", **{"the ring": 1, "the block": 2, "both": [1, 2]})
    return root


def with_answers(rows, tmp_path):
    result = run(
        "audit", made.write_lines(tmp_path / "rows.jsonl", rows), "--answers", tmp_path / "answers.jsonl"
    )
    assert result.status == 0, result.out
    return read_jsonl(tmp_path / "answers.jsonl")


def as_pattern(form):
    """Whole numbers in place of the letters, but for a time."""
    pattern = re.sub(r"\b[NFXY][12]?\b", r"\\d+", re.escape(form))
    return re.sub(r"\bT\b", r"[\\d.]+", pattern)


@pytest.mark.parametrize("frames", [1, 4])
@pytest.mark.parametrize("name", TASKS)
def test_the_perfect_answer_obeys_the_prompt_and_scores_1_and_the_prompt_itself_0(
    root, tmp_path, client, name, frames
):
    tasks = [task for task in TASKS[name].split() if frames > 1 or task.startswith("ref")]
    flags = [f"--answer-format={name}", f"--frames={frames}", "--rows-per-video=16"]
    rows = with_answers(build("davis", root, *flags, *(f"--task={task}" for task in tasks)), tmp_path)
    assert {row["task"] for row in rows} == set(tasks)
    for row in rows:
        perfect, prompt = row["completions"][0], made.prompt(row)
        assert rewards(client.score(row, [perfect, prompt])) == [pytest.approx(1), 0]
        assert rewards(client.score({**row, "parsing": "salvage", "reward_rule": "idf1"}, [prompt])) == [0]
        forms = "|".join(map(as_pattern, re.findall(FORMS[name], prompt)))
        targets = [t for item in row["objects"] for t in item["targets"]]
        written = [t for t in targets if t["visible"] or (name == "tracks" and row["task"] in ("pt", "box"))]
        body = re.sub(r'(coords="|;)[\d.]+ ', r"\1", perfect)
        assert len(re.findall(forms, body)) == len(written), (perfect, prompt)


def test_frames_carry_their_times_and_rows_the_options(root):
    for row in build("davis", root, "--answer-format=qwen", "--frames=3", "--stride=3"):
        assert (row["answer_format"], row["reward_rule"], row["task"] != "ref_box") == ("qwen", "idf1", True)
        first = row["task"] == "ref"
        assert row["frame_times"] == [{"frame": n + first, "seconds": t} for n, t in enumerate([0, 0.1, 0.2])]
        assert made.prompt(row).startswith("<0.0 seconds><0.1 seconds><0.2 seconds>")


def test_gemini_is_given_its_references_with_y_first(root):
    for row in build("davis", root, "--answer-format=gemini", "--task=box"):
        x1, y1, x2, y2 = row["objects"][0]["reference_bbox"]
        assert f"object 1: {[y1, x1, y2, x2]}" in made.prompt(row)


@pytest.mark.parametrize(
    ("sides", "most", "resized"),
    [
        ((368, 434), 12_845_056, (364, 448)),
        ((1920, 1080), 12_845_056, (1932, 1092)),
        ((98, 70), 12_845_056, (112, 56)),
        ((1280, 720), 602_112, (1008, 560)),
        ((30, 20), 602_112, (84, 56)),
    ],
)
def test_qwens_resize_and_that_it_leaves_its_own_result_alone(sides, most, resized):
    assert qwen_resize(sides, most) == resized == qwen_resize(resized, most)


def test_qwen25_gets_pictures_of_its_own_size_and_answers_in_their_pixels(root, client):
    for row in build("davis", root, "--answer-format=qwen2.5-vl", "--task=box", "--objects=1"):
        assert (
            {Image.open(path).size for path in made.pictures(row)}
            == {(84, 56)}
            == {tuple(row["answer_size"])}
        )
        shape = {"1": made.ring, "2": made.block}[row["metadata"]["object_ids"][0]]
        items = []
        for time, number in zip(row["frame_times"][1:], row["metadata"]["frame_numbers"][1:], strict=True):
            if box := Image.fromarray(shape(number)).resize((84, 56), Image.Resampling.NEAREST).getbbox():
                items.append({"time": time["seconds"], "bbox_2d": box})
        assert client.score(row, [json.dumps(items)])[0].reward > 0.9


def test_max_side_shrinks_copies_and_leaves_the_dataset_and_the_truth_alone(root):
    plain, small = build("davis", root), build("davis", root, "--max-side=40")
    assert {Image.open(path).size for row in small for path in made.pictures(row)} == {(40, 24)}
    assert {Image.open(path).size for row in plain for path in made.pictures(row)} == {(80, 48)}
    assert [row["objects"] for row in small] == [row["objects"] for row in plain]
    assert build("davis", root, "--max-side=80") == plain


def test_a_prompt_of_ones_own_keeps_its_braces(root, tmp_path):
    (tmp_path / "own.txt").write_text('Find {query}{references} as {"xy": [X, Y]}\n')
    for row in build(
        "davis", root, "--prompt", tmp_path / "own.txt", "--task=pt", "--task=ref", "--objects=1"
    ):
        given = row["metadata"].get("query") or f"1: {row['objects'][0]['reference_xy']}"
        assert made.prompt(row).endswith(f': \nFind {given} as {{"xy": [X, Y]}}')
    (tmp_path / "own.txt").write_text("Find {query}")
    result = run("build", "davis", root, "--prompt", tmp_path / "own.txt", "--task=pt")
    assert result.status == 2 and "need {instruction} or {references}" in result.err


def test_a_format_builds_only_what_it_can_express(root):
    assert {row["task"] for row in build("davis", root, "--answer-format=molmo")} == {"pt", "ref"}
    refused = run("build", "davis", root, "--answer-format=molmo", "--task=box")
    assert refused.status == 2 and "molmo has no box" in refused.err
    result = run("build", "davis", root, "--answer-format=boxes", "--task=ref_box")
    assert "texts that describe several objects, which boxes cannot follow: 1" in result.err
