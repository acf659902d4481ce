from pathlib import Path

import pytest
from PIL import Image

from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import build, run, write_json

BOXES = ["10,10,20,20", "20,10,20,20", "30,10,20,20", "40,10,20,20", "190,10,20,20"]


def sequence(folder, pictures="", boxes=BOXES, **files):
    for number in range(1, len(BOXES) + 1):
        made.save(Image.new("RGB", (200, 100)), folder / pictures / f"{number:08d}.jpg")
    for name, text in {"groundtruth.txt": "\n".join(boxes) + "\n", **files}.items():
        (folder / name).write_text(text)
    return folder


def got10k(folder, **more):
    return sequence(folder, **{"absence.label": "0\n1\n0\n0\n0\n", "cover.label": "8\n0\n0\n8\n8\n"}, **more)


def lasot(folder):
    files = {"full_occlusion.txt": "0,1,0,0,0", "out_of_view.txt": "0,0,1,0,0", "nlp.txt": "a red kite\n"}
    return sequence(folder, "img", **files)


@pytest.mark.parametrize(("source", "make"), [("got10k", got10k), ("lasot", lasot)])
def test_either_absence_file_hides_the_object(tmp_path, source, make):
    [row] = build(source, make(tmp_path / "kite-1"), "--stride=1")
    (item,) = row["objects"]
    assert [item["reference_bbox"], *(target.get("bbox") for target in item["targets"])] == [
        *([50, 100, 150, 300], None, None, [200, 100, 300, 300], [950, 100, 1000, 300])
    ]
    assert [Path(path).is_file() for path in made.pictures(row)] == [True] * 5


def test_boxes_that_a_spreadsheet_saved_are_the_same_boxes(tmp_path):
    folder = got10k(tmp_path / "a")
    plain = build("got10k", folder)
    got10k(folder, boxes=[*('"' + box.replace(",", '";"') + '";' for box in BOXES), ";;;;"])
    assert build("got10k", folder) == plain


def test_a_box_without_area_says_nothing_and_a_test_split_is_counted(tmp_path):
    got10k(tmp_path / "a", boxes=["0,0,0,0", *BOXES[1:]])
    sequence(tmp_path / "b", boxes=BOXES[:1])
    result = run("build", "got10k", tmp_path, "--frames=2", "--stride=1")
    assert [row["metadata"]["frame_numbers"] for row in result.rows] == [[4, 5]]
    assert (
        "not flagged as absent: 1" in result.err
        and "only their first box, as in a test split: 1" in result.err
    )
    (tmp_path / "a/cover.label").unlink()
    assert "cover.label: No such file" in run("build", "got10k", tmp_path).err


def test_lasots_test_list_is_held_out_and_its_text_gives_tubes(tmp_path):
    for name in ("kite-1", "kite-2"):
        lasot(tmp_path / "kite" / name)
    (tmp_path / "testing_set.txt").write_text("kite-2\n")
    rows = build("lasot", tmp_path, "--task=ref_box")
    assert {(row["metadata"]["video_id"], row["metadata"]["query"]) for row in rows} == {
        ("kite-1", "a red kite")
    }


def test_mevis_asks_for_each_object_of_an_expression(tmp_path):
    said = {"0": {"exp": "both", "obj_id": [0, 1], "anno_id": [40, 41]}, "1": {"exp": "none", "anno_id": []}}
    entry = {"frames": [f"{step:05d}" for step in range(6)], "expressions": said}
    for split in ("train", "valid"):
        write_json(tmp_path / split / "meta_expressions.json", {"videos": {"v": entry}})
    shapes = {"40": made.ring, "41": made.block}
    masks = {id_: [made.rle(f(s)) if f(s).any() else None for s in range(6)] for id_, f in shapes.items()}
    write_json(tmp_path / "train/mask_dict.json", masks)
    result = run("build", "mevis", tmp_path, "--task=ref", "--stride=1")
    rows = {row["metadata"]["query"]: row for row in result.rows}
    visible = [[target["visible"] for target in item["targets"]] for item in rows["both"]["objects"]]
    assert (visible, rows["none"]["objects"]) == ([[True] * 6, [False, False, True, True, True, False]], [])
    assert made.pictures(rows["both"])[0] == f"{tmp_path}/train/JPEGImages/v/00000.jpg"
    assert "no mask_dict.json, such as valid: 1" in result.err
