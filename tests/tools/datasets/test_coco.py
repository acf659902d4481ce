import gzip
import json
import os
import pickle

import numpy as np
import pytest
from PIL import Image

from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import build, run
from trackscore_tools.datasets import context
from trackscore_tools.rows import valid_row

SIZE = {"width": 200, "height": 100}
SQUARES = [[10, 10, 30, 10, 30, 30, 10, 30], [50, 10, 70, 10, 70, 30, 50, 30]]


def instance(id_, picture, category, box, **more):
    return {"id": id_, "image_id": picture, "category_id": category, "bbox": box, "iscrowd": 0, **more}


def coco(annotations, pictures=(7, 90)):
    return {
        "images": [{"id": id_, "file_name": f"{id_:04d}.jpg", **SIZE} for id_ in pictures],
        "categories": [{"id": 3, "name": "duck"}, {"id": 44, "name": "goose"}, {"id": 50, "name": "unused"}],
        "annotations": annotations,
    }


DUCKS = [
    instance(1, 7, 3, [10, 10, 60, 20], segmentation=SQUARES),
    instance(2, 7, 3, [100, 50, 100.4, 50], segmentation={"size": [100, 200], "counts": [15_000, 5000]}),
    instance(3, 7, 44, [0, 0, 20, 20], segmentation=[]),
    instance(4, 90, 44, [0, 0, 20, 20], segmentation=[SQUARES[0]]),
    instance(5, 90, 44, [0, 0, 200, 100], iscrowd=1),
]


def boxes(row):
    return [item["targets"][0]["bbox"] for item in row["objects"]]


def present(rows):
    return {(row["metadata"]["video_id"], row["metadata"]["query"]): row for row in rows if row["objects"]}


def test_a_row_asks_for_every_object_of_a_category_and_never_for_a_crowd(tmp_path, client):
    made.write_json(tmp_path / "coco/annotations/instances_train2017.json", coco(DUCKS))
    made.write_json(tmp_path / "coco/annotations/person_keypoints_train2017.json", coco(DUCKS))
    picture = made.save(Image.new("RGB", (200, 100)), tmp_path / "coco/train2017/0007.jpg")
    result = run("build", "coco", "coco")
    rows = present(result.rows)
    assert list(rows) == [("0007.jpg", "duck"), ("0007.jpg", "goose")] and result.status == 0
    assert "0090.jpg:ref_box:goose" not in result.out and "cover a crowd" in result.err
    row = rows["0007.jpg", "duck"]
    assert boxes(row) == [[50, 100, 350, 300], [500, 500, 1000, 1000]]
    assert made.pictures(row) == [str(picture)] and '"duck"' in made.prompt(row)
    one = '<answer>{"tracks": [{"id": 5, "frame": 1, "bbox": [50, 100, 350, 300]}]}</answer>'
    scores = client.score(row, [valid_row(row).perfect_answer(), one, made.prompt(row)])
    assert [score.reward for score in scores] == [1, pytest.approx(2 / 3), 0]


def test_masks_are_united_polygons_or_runs(tmp_path):
    result = run("build", "coco", made.write_json(tmp_path / "a.json", coco(DUCKS)), "--task=ref")
    (row,) = present(result.rows).values()
    united, runs = (made.decode(item["targets"][0]["mask"]) for item in row["objects"])
    wanted = np.zeros((100, 200), bool)
    wanted[10:30, 10:30] = wanted[10:30, 50:70] = True
    assert (united == wanted).all() and runs[:, 150:].all() and runs.sum() == 5000
    assert "whose mask is empty: 1" in result.err


def test_a_fifth_of_the_rows_ask_for_what_is_absent_and_only_those_pay_an_empty_answer(tmp_path, client):
    shown = {number: (3, 44)[number % 2] for number in range(200)}
    annotations = [instance(number, number, category, [1, 1, 9, 9]) for number, category in shown.items()]
    rows = build("coco", made.write_json(tmp_path / "a.json", coco(annotations, shown)))
    absent = [row for row in rows if not row["objects"]]
    assert len(rows) - len(absent) == 200 and 0.15 < len(absent) / len(rows) < 0.25
    for row in absent:
        assert row["metadata"]["query"] == ("goose", "duck")[int(row["metadata"]["video_id"][:4]) % 2]
    empty = client.score_groups((row, ['<answer>{"tracks": []}</answer>']) for row in rows)
    assert [score.reward for (score,) in empty] == [not row["objects"] for row in rows]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"bbox": [300, 10, 20, 20]},
            "annotation 1: the box [300, 10, 20, 20] reaches outside its picture of 200",
        ),
        ({"bbox": [120, 10, 190, 60]}, "it may be x1, y1, x2, y2"),
        ({"bbox": [0.1, 0.1, 0.5, 0.5]}, "in fractions"),
        ({"bbox": [1, 2, 3]}, "annotation 1: bbox must be a list of 4"),
        (
            {"bbox": None, "segmentation": {"size": [5, 5], "counts": [0, 25]}},
            "mask is 5 x 5, and the picture 200",
        ),
        ({"category_id": 8}, "annotation 1: no named category has the id 8"),
    ],
)
def test_a_bad_annotation_is_named_and_no_row_says_that_its_object_is_absent(tmp_path, change, cause):
    annotations = [{**DUCKS[0], **change}, *DUCKS[1:4]]
    result = run("build", "coco", made.write_json(tmp_path / "a.json", coco(annotations)))
    assert result.status == 1 and "a.json, picture 7 (0007.jpg)" in result.err and cause in result.err
    assert "0007.jpg:ref_box:duck" not in result.out and "0090.jpg:ref_box:goose" in result.out


def test_a_file_of_another_kind_or_cut_short_is_named(tmp_path):
    (tmp_path / "cut.json").write_text(json.dumps(coco(DUCKS))[:-30])
    assert "cut.json: not JSON" in run("build", "coco", "cut.json").err
    made.write_json(tmp_path / "captions.json", {**coco(DUCKS), "categories": None})
    assert "it has no categories" in run("build", "coco", "captions.json").err


def test_a_file_gives_the_same_rows_however_it_was_saved(tmp_path):
    text = json.dumps(coco(DUCKS), indent=1)
    (tmp_path / "a.json").write_text(text)
    (tmp_path / "b.json.gz").write_bytes(
        gzip.compress(text.replace(": 7,", ': "7",').replace(": 200,", ': "200",').encode("utf-16"))
    )
    assert build("coco", "a.json") == build("coco", "b.json.gz")


def test_the_work_on_files_grows_with_the_pictures_and_not_with_their_square(tmp_path, monkeypatch):
    numbers, looked_at, version = range(450), [], context.file_version
    for number in numbers:
        made.save(Image.new("L", (2, 1)), tmp_path / f"{number:04d}.jpg")
    file = made.write_json(
        tmp_path / "a.json", coco([instance(n, n, 3, [1, 1, 9, 9]) for n in numbers], numbers)
    )
    monkeypatch.setattr(context, "file_version", lambda path: looked_at.append(path) or version(path))
    assert len(build("coco", file, "--jobs=1")) == len(looked_at) == 450
    assert not any(path.is_dir() for path in looked_at)


def ref(id_, annotation, split, *sentences):
    listed = [
        {"sent_id": 10 * id_ + n, "sent": text, "raw": text.upper()} for n, text in enumerate(sentences)
    ]
    return {
        "ref_id": id_,
        "ann_id": annotation,
        "split": split,
        "file_name": "0007_1.jpg",
        "sentences": listed,
    }


def refcoco(folder, refs, name="refs(unc).p"):
    made.write_json(folder / "instances.json", coco(DUCKS))
    (folder / name).write_bytes(pickle.dumps(refs, protocol=0))
    return folder


def test_each_sentence_asks_for_one_box_so_that_naming_two_earns_no_more_than_a_guess(tmp_path, client):
    picture = made.save(Image.new("RGB", (200, 100)), tmp_path / "train2014/0007.jpg")
    rows = build(
        "refcoco", refcoco(tmp_path / "refcoco", [ref(1, 1, "train", "left duck", "caf\u00e9 duck")])
    )
    assert [row["metadata"]["query"] for row in rows] == ["left duck", "caf\u00e9 duck"]
    row = rows[0]
    assert (row["reward_rule"], boxes(row), made.pictures(row)) == (
        "viou",
        [[50, 100, 350, 300]],
        [str(picture)],
    )
    assert "the one object" in made.prompt(row)
    entries = [
        {"id": n, "frame": 1, "bbox": box} for n, box in enumerate([*boxes(row), [500, 500, 999, 999]])
    ]
    answers = [f"<answer>{json.dumps({'tracks': entries[:count]})}</answer>" for count in (1, 2)]
    assert [score.reward for score in client.score(row, answers)] == [1, 0.5]


def test_the_pickles_own_split_is_kept_and_no_held_out_picture_is_trained_on(tmp_path):
    refs = [ref(1, 1, "train", "leaks"), ref(2, 2, "testA", "held"), ref(3, 4, "train", "trained")]
    refcoco(tmp_path / "refcoco", [ref(1, 1, "val", "google's")], "refs(google).p")
    refcoco(tmp_path / "refcoco", refs)
    result = run("build", "refcoco", "refcoco", "--validation=val.jsonl")
    assert [row["metadata"]["query"] for row in result.rows] == ["trained"]
    held = json.loads((tmp_path / "val.jsonl").read_text())["metadata"]
    assert (held["query"], held["split"]) == ("held", "testA") and "also held out: 1" in result.err
    assert [row["metadata"]["query"] for row in build("refcoco", "refcoco")] == ["trained"]
    assert [row["metadata"]["query"] for row in build("refcoco", "refcoco/refs(google).p")] == ["google's"]


def test_python_2s_texts_are_read_as_utf_8(tmp_path):
    folder = refcoco(tmp_path / "refcoco", [ref(1, 1, "train", "TEXT")])
    file = folder / "refs(unc).p"
    file.write_bytes(file.read_bytes().replace(b"VTEXT\n", b"S'caf\\xc3\\xa9'\n"))
    assert build("refcoco", folder)[0]["metadata"]["query"] == "caf\u00e9"


def test_a_pickle_may_name_no_class(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    result = run("build", "refcoco", refcoco(tmp_path / "refcoco", [MakesAFolder()]))
    assert result.status == 1 and ".mkdir, and may hold only" in result.err
    assert not (tmp_path / "made").exists()


def test_a_bad_ref_is_named_and_the_rest_are_built(tmp_path):
    refs = [ref(1, 99, "train", "lost"), ref(2, 1, "other", "unsplit"), ref(3, 1, "train", "sound")]
    result = run("build", "refcoco", refcoco(tmp_path / "refcoco", refs))
    assert (result.status, len(result.rows)) == (1, 1)
    assert "ref 1: instances.json has no annotation 99" in result.err and "ref 2: split must be" in result.err
