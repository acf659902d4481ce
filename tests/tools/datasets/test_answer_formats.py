import json
import re

import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.support.rows import rewards
from tests.support.shared import read_jsonl
from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import build, run
from trackscore_server.verifiers.tracks.formats.qwen import qwen_resize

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
        assert (row["answer_format"], row["task"] != "ref_box") == ("qwen", True)
        first = row["task"] == "ref"
        assert row["frame_times"] == [{"frame": n + first, "seconds": t} for n, t in enumerate([0, 0.1, 0.2])]
        assert made.prompt(row).startswith("<0.0 seconds><0.1 seconds><0.2 seconds>")


@pytest.mark.parametrize(("name", "otherwise"), [("tracks", None), ("qwen", "idf1"), ("boxes", "viou")])
def test_a_row_that_asks_for_exactly_one_object_has_the_viou_rule(root, name, otherwise):
    flags = [f"--answer-format={name}", "--task=box", "--task=ref_box", "--frames=3", "--rows-per-video=24"]
    rules = {(r["task"], len(r["objects"])): r.get("reward_rule") for r in build("davis", root, *flags)}
    # A description asks for every object that fits, even where only one does.
    assert (rules.pop(("box", 1)), rules.pop(("ref_box", 1))) == ("viou", otherwise)
    assert list(rules.values()) == ([] if name == "boxes" else [otherwise] * 2)


def test_the_reference_is_always_the_frame_before_the_first_target_so_no_row_names_it(root):
    rows = build("davis", root, "--task=pt", "--task=box", "--frames=3", "--stride=1", "--rows-per-video=60")
    firsts = [(item["reference_frame"], item["targets"][0]) for row in rows for item in row["objects"]]
    assert {(frame, first["frame"], first["visible"]) for frame, first in firsts} == {
        (0, 1, True),
        (0, 1, False),
    }


def as_molmo_answers(row):
    """Perfect, with ids by first appearance and then from left to right."""
    ids, groups = {}, []
    for time in row["frame_times"][1:]:
        targets = [(item["id"], item["targets"][time["frame"] - 1]) for item in row["objects"]]
        seen = sorted((target["xy"], id_) for id_, target in targets if target["visible"])
        points = (f" {ids.setdefault(id_, len(ids) + 1)} {x} {y}" for (x, y), id_ in seen)
        groups.append(f"{time['seconds']:.2f}" + "".join(points))
    return f'<tracks coords="{";".join(groups)}">objects</tracks>'


def test_molmos_own_numbering_earns_1_also_where_the_left_object_is_hidden_at_first(tmp_path, client):
    mirrored = [lambda step, shape=shape: shape(step)[:, ::-1] for shape in (made.ring, made.block)]
    flags = ["--task=pt", "--answer-format=molmo", "--frames=3", "--stride=1", "--rows-per-video=40"]
    rows = build("sa-v", made.sa_v_json(tmp_path, shapes=mirrored), *flags)
    pairs = {r["metadata"]["frame_numbers"][0] // 4: r for r in rows if len(r["objects"]) == 2}
    assert pairs[2]["metadata"]["object_ids"] == ["manual/1", "manual/0"]
    assert pairs[4]["metadata"]["object_ids"] == ["manual/0", "manual/1"]
    assert {client.score(row, [as_molmo_answers(row)])[0].reward for row in rows} == {1}
    head, _, last = as_molmo_answers(pairs[2]).rpartition(";")
    time, one, x, y, two, rest = last.split(" ", 5)
    assert rewards(client.score(pairs[2], [f"{head};{time} {two} {x} {y} {one} {rest}"])) == [1 / 2]


def test_easyr1_gets_pictures_that_it_does_not_enlarge_or_the_setting_that_stops_it(root):
    call = ["build", "davis", root, "--answer-format=qwen2.5-vl", "--format=easyr1", "--rows-per-video=1"]
    for flags, size, is_warned in (([], (672, 420), False), (["--max-side=112"], (84, 56), True)):
        assert ("data.min_pixels=3136" in run(*call, *flags, "-o", "rows.parquet").err) == is_warned
        [row] = pq.read_table("rows.parquet").to_pylist()
        assert {Image.open(path).size for path in row["images"]} == {size}
        assert tuple(json.loads(row["ground_truth"])["answer_size"]) == size


def test_gemini_is_given_its_references_with_y_first(root):
    for row in build("davis", root, "--answer-format=gemini", "--task=box"):
        x1, y1, x2, y2 = row["objects"][0]["reference_bbox"]
        assert made.prompt_gives(row, 1, y1, x1, y2, x2)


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
        assert made.prompt(row).endswith(f'\nFind {given} as {{"xy": [X, Y]}}')
    (tmp_path / "own.txt").write_text("Find {query}")
    result = run("build", "davis", root, "--prompt", tmp_path / "own.txt", "--task=pt")
    assert result.status == 2 and "need {instruction} or {references}" in result.err


def test_a_format_builds_only_what_it_can_express(root):
    assert {row["task"] for row in build("davis", root, "--answer-format=molmo")} == {"pt", "ref"}
    refused = run("build", "davis", root, "--answer-format=molmo", "--task=box")
    assert refused.status == 2 and "molmo has no box" in refused.err
    result = run("build", "davis", root, "--answer-format=boxes", "--task=ref_box")
    assert "texts that describe several objects, which boxes cannot follow: 1" in result.err
