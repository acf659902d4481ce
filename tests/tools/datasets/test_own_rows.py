"""`trackscore.make_row` and `trackscore.write_rows`."""

import json
import re

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.tools.datasets import sources as made
from trackscore import InvalidRowError, make_row, write_rows
from trackscore_tools.datasets.builder import FORMAT_NAMES
from trackscore_tools.datasets.writers import JSON_LINES, LAYOUTS
from trackscore_tools.files.records import read_records
from trackscore_tools.rows import valid_row

BOX, SIZE = [8, 12, 24, 24], (made.WIDTH, made.HEIGHT)


@pytest.fixture
def pictures(tmp_path):
    return {
        frame: made.save(Image.new("RGB", SIZE), tmp_path / f"clip/{frame}.jpg") for frame in (10, 20, 40)
    }


def test_without_pictures_every_frame_is_a_target_under_its_own_number(client):
    row = make_row({7: {3: [64, 48, 320, 240], 5: None}, np.int64(2): {5: np.array(BOX)}}, size=(640, 480))
    assert row["task"] == "box" and [item["id"] for item in row["objects"]] == [7, 2]
    assert row["objects"][0]["targets"] == [
        {"frame": 3, "visible": True, "bbox": [100, 100, 500, 500]},
        {"frame": 5, "visible": False},
    ]
    assert [target["visible"] for target in row["objects"][1]["targets"]] == [False, True]
    assert client.score(json.dumps(row), [valid_row(row).perfect_answer()])[0].reward == 1


@pytest.mark.parametrize(
    "as_given", [lambda m: m, lambda m: 255 * m.astype("uint8"), lambda m: (1.0 * m).tolist()]
)
def test_a_mask_is_kept_exactly_with_a_point_inside_it(as_given):
    row = make_row({"ring": {1: as_given(made.ring(0)), 2: as_given(made.block(0))}})
    seen, hidden = row["objects"][0]["targets"]
    assert (row["task"], row["metadata"]["object_ids"], hidden["visible"]) == ("pt", ["ring"], False)
    assert (made.decode(seen["mask"]) == made.ring(0)).all() and made.holds(made.ring(0), seen["xy"])


def test_the_row_is_the_one_that_build_makes_of_the_same_annotations(tmp_path):
    made.davis(tmp_path / "davis", numbers=range(2))
    (built,) = made.build("davis", "davis", "--task=pt")
    paths = dict(enumerate(made.pictures(built)))
    own = make_row({1: {step: made.ring(step) for step in paths}}, pictures=paths, video="toy")
    assert own["source_id"].startswith("toy:pt:")
    assert {**own, "source_id": "", "metadata": {**own["metadata"], "dataset": "davis"}} == {
        **built,
        "source_id": "",
    }


@pytest.mark.parametrize("query", [None, "a duck"])
@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_obeying_the_prompt_earns_one_and_copying_it_nothing(pictures, client, name, query):
    truths = {f: made.ring(f) if name == "molmo" else [f, 12, f + 16, 24] for f in pictures}
    row = make_row({4: {**truths, 20: None}}, pictures=pictures, query=query, answer_format=name, fps=10)
    assert [target["frame"] for target in row["objects"][0]["targets"]] == ([1, 2, 3] if query else [1, 2])
    assert [time["seconds"] for time in row["frame_times"]] == [0, 1, 3]
    assert len(made.pictures(row)) == 3 and (query or "") in made.prompt(row)
    scores = client.score(row, [valid_row(row).perfect_answer(), made.prompt(row)])
    assert [score.reward for score in scores] == [1, 0]


def test_a_query_may_describe_nothing(pictures, client):
    for objects in ({}, {1: dict.fromkeys(pictures)}):
        row = make_row(objects, query="a swan", pictures=pictures)
        assert (row["task"], row["objects"]) == ("ref_box", [])
        assert client.score(row, ['<answer>{"tracks": []}</answer>'])[0].reward == 1


def test_a_box_a_little_over_the_edge_is_clipped():
    row = make_row({1: {1: [-0.7, 0, 81, 24]}}, size=SIZE)
    assert row["objects"][0]["targets"][0]["bbox"] == [0, 0, 1000, 500]


def speck():
    mask = np.zeros((4000, 4000), bool)
    mask[1, 1] = True
    return mask


@pytest.mark.parametrize(
    ("truth", "cause"),
    [
        ([70, 10, 120, 20], "the box [70, 10, 120, 20] reaches outside its picture of 80 x 48"),
        ([40, 20, 10, 10], "it may be left, top, width and height"),
        ([0.1, 0.1, 0.5, 0.5], "in fractions of the picture"),
        ([-0.002, 0.1, 1.003, 0.9], "in fractions of the picture"),
        ([1, 2, float("nan"), 4], "not four finite numbers"),
        ([1, 2, 3], "the truth has the shape (3,)"),
        ([BOX], "the truth has the shape (1, 4)"),
        ("8,12,24,24", "must be a box, a mask or None"),
        (made.ring(0).T, "the mask is 48 x 80, and the picture 80 x 48; a mask's shape is (height, width)"),
        (made.ring(0)[None], "the truth has the shape (1, 48, 80)"),
        (made.ring(0) - 0.3, "give it as `mask > threshold`"),
        (made.ring(0) + 2 * made.block(3), "or as `labels == id`"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_truth_is_named_with_its_object_and_frame(truth, cause):
    with pytest.raises(InvalidRowError, match=f"^object duck, frame 9: .*{re.escape(cause)}"):
        make_row({"duck": {8: None, 9: truth}}, size=SIZE)


def test_other_mistakes_say_what_to_do(pictures):
    whole = dict.fromkeys(pictures, BOX)
    for objects, options, cause in [
        ({1: {1: BOX}}, {}, "give size=(width, height)"),
        ({}, {"size": SIZE}, "give a query"),
        ([BOX], {"size": SIZE}, "objects must be {object: {frame: truth}}"),
        ({1: {1: BOX, 2: made.ring(0)}}, {}, "object 1, frame 2: a row has boxes or masks"),
        ({1: {5: speck()}}, {}, "object 1, frame 5: the mask is so small"),
        ({1: {**whole, 10: None}}, {"pictures": pictures}, "object 1, frame 10: it is hidden in the first"),
        (
            {1: whole, 2: whole},
            {"pictures": pictures},
            "object 2, frame 10: it is in the same place as object 1",
        ),
        ({1: {**whole, 30: BOX}}, {"pictures": pictures}, "object 1, frame 30: pictures has no such frame"),
        ({1: {10: BOX, 20: BOX}}, {"pictures": pictures}, "frame 40 has a picture and no truth"),
        ({1: whole}, {"pictures": {**pictures, 20: "lost.jpg"}}, "the picture of frame 20 is not there"),
        (
            {1: whole},
            {"pictures": pictures, "size": SIZE[::-1]},
            "it is 80 x 48, and the annotations are for 48",
        ),
        ({1: whole}, {"size": SIZE, "answer_format": "molmo"}, "the answer format molmo has no box"),
    ]:
        with pytest.raises(InvalidRowError, match=re.escape(cause)):
            make_row(objects, **options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_written_as_build_writes_it(tmp_path, layout):
    made.davis(tmp_path / "davis")
    ending = "jsonl" if layout in JSON_LINES else "parquet"
    assert made.run("build", "davis", "davis", "--format", layout, "-o", f"built.{ending}").status == 0
    write_rows(iter(made.build("davis", "davis")), tmp_path / f"own.{ending}", format=layout)
    built, own = ([record.fields for record in read_records(f"{name}.{ending}")] for name in ("built", "own"))
    assert own == built and own


def test_a_row_of_any_verifier_is_written_with_full_paths(tmp_path, client):
    row = {
        "verifier": "numeric",
        "expected_answer": np.int64(2),
        "prompt": "<image>How many?",
        "images": ["a.png"],
    }
    write_rows([row], "rows.parquet")
    (written,) = pq.read_table("rows.parquet").to_pylist()
    assert written["images"] == [str(tmp_path / "a.png")]
    assert client.score(written, ["\\boxed{2}"])[0].reward == 1


def test_a_file_is_left_as_it_was_if_a_row_cannot_be_written(tmp_path, pictures):
    sound, bare = (
        make_row({1: dict.fromkeys(pictures, BOX)}, size=SIZE, pictures=p) for p in (pictures, None)
    )
    (file := tmp_path / "rows.parquet").write_text("earlier")
    for rows, layout, cause in [
        ([sound, bare], "trl", r"rows\[1\]: it has no prompt"),
        ([{**sound, "objects": 3}], "trl", r"rows\[0\]: objects must be a list"),
        ([{**sound, "objects": sound["objects"] * 2}], "verl", r"rows\[0\]: .*the row has 2"),
        ([], "trl", "no rows"),
        ([sound], "gym", "not a .parquet file"),
        ([sound], "TRL", "format must be one of gym"),
    ]:
        with pytest.raises(ValueError, match=cause):
            write_rows(rows, file, format=layout)
    assert file.read_text() == "earlier"
