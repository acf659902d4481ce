import json

import numpy as np
import pytest
from PIL import Image

from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import block, build, decode, pictures, ring, run


def check_masks(rows, shapes, step_of):
    """Every target must be the named source object's mask, on the frame that the row says."""
    for row in rows:
        numbers = row["metadata"]["frame_numbers"][row["task"] != "ref" :]
        for name, item in zip(row["metadata"]["object_ids"], row["objects"], strict=True):
            for number, target in zip(numbers, item["targets"], strict=True):
                wanted = shapes[name](step_of(number))
                assert target["visible"] == wanted.any()
                assert not target["visible"] or (decode(target["mask"]) == wanted).all()
    assert {name for row in rows for name in row["metadata"]["object_ids"]} == set(shapes)


def test_sa_v_keeps_manual_and_auto_objects_apart_and_steps_by_four(tmp_path):
    made.sa_v_json(tmp_path, shapes=[ring])
    auto = made.sa_v_json(tmp_path, kind="auto", shapes=[block])
    fields = json.loads(auto.read_text())
    fields["masklet"][5][0] = None
    made.write_json(auto, fields)
    rows = build("sa-v", tmp_path, "--task=pt", "--frames=4", "--rows-per-video=30")
    check_masks(rows, {"manual/0": ring, "auto/0": block}, lambda number: number // 4)
    manual = build("sa-v", tmp_path, "--task=pt", "--masklets=manual")
    check_masks(manual, {"manual/0": ring}, lambda number: number // 4)


def test_sa_v_frames_come_from_the_right_place_in_the_mp4(tmp_path):
    made.sa_v_json(tmp_path)
    made.movie(tmp_path / "sav_1.mp4")
    result = run("build", "sa-v", tmp_path, "--frames-dir", tmp_path / "out")
    assert (result.status, "warning" in result.err, len(result.rows)) == (0, False, 8)
    for row in result.rows:
        greys = [np.asarray(Image.open(path)).mean() for path in pictures(row)]
        assert greys == pytest.approx([5 * number for number in row["metadata"]["frame_numbers"]], abs=2.4)


@pytest.mark.parametrize(
    ("options", "fault"), [({"frames": 9}, "it has 9 frames"), ({"size": (80, 48)}, "48 x 80"), (None, "")]
)
def test_a_video_whose_mp4_does_not_fit_is_named_and_skipped(tmp_path, options, fault):
    made.sa_v_json(tmp_path)
    made.sa_v_json(tmp_path, "sav_2")
    if options:
        made.movie(tmp_path / "sav_1.mp4", **options)
    else:
        (tmp_path / "sav_1.mp4").write_text("not a film")
    result = run("build", "sa-v", tmp_path)
    assert result.status == 1
    assert "sav_1.mp4" in result.err and fault in result.err
    assert {row["metadata"]["video_id"] for row in result.rows} == {"sav_2"}


def test_a_film_stored_on_its_side_is_turned_upright(tmp_path):
    made.sa_v_json(tmp_path)
    made.movie(tmp_path / "sav_1.mp4", size=(made.WIDTH, made.HEIGHT), rotation=90)
    picture = np.asarray(Image.open(pictures(build("sa-v", tmp_path)[0])[0]))
    assert picture.shape[:2] == (made.HEIGHT, made.WIDTH)
    assert picture[:8].min() > 240 > picture[-8:].max()


def test_a_video_id_cannot_lead_frames_out_of_their_folder(tmp_path):
    file = made.sa_v_json(tmp_path)
    made.write_json(file, {**json.loads(file.read_text()), "video_id": "../../elsewhere"})
    assert pictures(build("sa-v", file)[0])[0].startswith(str(tmp_path / "frames/sav_1"))


def test_sa_v_png_layout(tmp_path):
    for name, shape in (("000", ring), ("001", block)):
        for step in range(10):
            made.save(
                Image.fromarray(shape(step)), tmp_path / f"Annotations_6fps/v/{name}/{4 * step:05d}.png"
            )
    rows = build("sa-v", tmp_path, "--task=pt", "--frames=4", "--rows-per-video=30")
    check_masks(rows, {"000": ring, "001": block}, lambda number: number // 4)
    first = rows[0]["metadata"]["frame_numbers"][0]
    assert pictures(rows[0])[0] == str(tmp_path / f"JPEGImages_24fps/v/{first:05d}.jpg")


@pytest.mark.parametrize(
    "inner", ["", "Annotations", "Annotations/480p/toy", "Annotations/480p/toy/00015.png"]
)
def test_davis_reads_palette_indices_and_uneven_frame_names(tmp_path, inner):
    numbers = [15, 20, 21, 30, 35, 50, 55, 60, 100, 105]
    made.davis(tmp_path, numbers=numbers)
    result = run("build", "davis", tmp_path / inner, "--task=pt", "--frames=4", "--rows-per-video=30")
    check_masks(result.rows, {"1": ring, "2": block}, numbers.index)
    assert "warning" not in result.err


@pytest.mark.parametrize("mode", ["L", "LA", "1", "RGB"])
def test_white_is_the_object_in_a_mask_without_a_palette(tmp_path, mode):
    for step in range(2):
        made.save(Image.fromarray(ring(step)).convert(mode), tmp_path / f"Annotations/v/{step:05d}.png")
    check_masks(build("davis", tmp_path, "--task=pt"), {"1": ring}, int)


def test_a_mask_that_lost_its_ids_to_rgb_is_refused(tmp_path):
    file = made.davis(tmp_path) / "Annotations/480p/toy/00003.png"
    Image.open(file).convert("RGB").save(file)
    result = run("build", "davis", tmp_path)
    assert result.status == 1
    assert "00003.png: the mask was converted to RGB" in result.err


def test_a_mask_a_pixel_narrower_takes_its_frames_size(tmp_path):
    for file in made.davis(tmp_path).glob("Annotations/480p/toy/*.png"):
        Image.open(file).crop((0, 0, made.WIDTH - 1, made.HEIGHT)).save(file)
    targets = [
        t for row in build("davis", tmp_path, "--task=pt") for o in row["objects"] for t in o["targets"]
    ]
    assert {tuple(t["mask"]["size"]) for t in targets if t["visible"]} == {(made.HEIGHT, made.WIDTH)}


@pytest.mark.parametrize(
    "place", ["train/meta_expressions.json", "meta_expressions/train/meta_expressions.json"]
)
def test_expressions_name_objects_by_string_number_or_list(tmp_path, place):
    made.davis(tmp_path / "train")
    made.expressions(tmp_path / place, ring="1", block=2, both=[1, "2"], untold=None, ghost=9)
    result = run("build", "davis", tmp_path, "--task=ref")
    found = {row["metadata"]["query"]: row["metadata"]["object_ids"] for row in result.rows}
    assert found == {"ring": ["1"], "block": ["2"], "both": ["1", "2"]}
    check_masks(result.rows, {"1": ring, "2": block}, int)
    assert "without text or obj_id: 1" in result.err and "in no mask: 1" in result.err


def test_sa_co_gives_ref_rows_with_every_object_and_with_none(tmp_path):
    contents = made.sa_co()
    runs = np.diff(np.flatnonzero(np.diff([1, *ring(0).T.ravel(), 1])))
    contents["annotations"][0]["segmentations"][0]["counts"] = runs.tolist()
    file = made.write_json(tmp_path / "gt.json", contents)
    rows = build("youtube-vis", file, "--task=ref", "--objects=1")
    assert {row["metadata"]["query"]: len(row["objects"]) for row in rows} == {"a shape": 2, "a giraffe": 0}
    check_masks(rows, {"11": ring, "12": block}, lambda number: number // 4)


def test_a_phrase_that_covers_a_crowd_gives_no_row(tmp_path):
    contents = made.sa_co()
    contents["annotations"][1]["iscrowd"] = 1
    rows = build("youtube-vis", made.write_json(tmp_path / "gt.json", contents), "--task=ref")
    assert {row["metadata"]["query"] for row in rows} == {"a giraffe"}


def test_predictions_are_read_when_named_but_never_mixed_into_a_folders_truth(tmp_path):
    made.write_json(tmp_path / "gt.json", made.sa_co())
    track = {"video_id": 7, "category_id": 1, "segmentations": [made.rle(block(step)) for step in range(10)]}
    file = made.write_json(tmp_path / "pred.json", [track])
    check_masks(build("youtube-vis", file, "--task=pt", "--frames=4"), {"0": block}, int)
    assert {row["metadata"]["video_id"] for row in build("youtube-vis", tmp_path)} == {"clip"}


def test_youtube_vis_boxes_are_left_top_width_height(tmp_path):
    contents = made.sa_co(steps=3)
    contents["annotations"] = [{"id": 1, "video_id": 7, "bboxes": [[8, 12, 32, 24], None, [40, 0, 80, 12]]}]
    [row] = build("youtube-vis", made.write_json(tmp_path / "gt.json", contents), "--task=box")
    assert row["objects"][0]["reference_bbox"] == [100, 250, 500, 750]
    assert [target.get("bbox") for target in row["objects"][0]["targets"]] == [None, [500, 0, 1000, 250]]


def test_mot_clips_boxes_and_honours_flag_and_visibility(tmp_path):
    lines = ["1,3.0,21,11,40,50,1,1,1", "2,3.0,21,11,40,50,1,1,0", "3,3.0,-19,81,40,50,1,1,0.5"]
    lines += ["4,3.0,300,10,40,50,1,1,1", *(f"{frame},4,0,0,9,9,0,7,1" for frame in range(1, 5))]
    [row] = build("mot", made.mot(tmp_path, lines))
    [item] = row["objects"]
    assert (row["metadata"]["frame_numbers"], row["metadata"]["object_ids"]) == ([1, 2, 3, 4], ["3"])
    assert item["reference_bbox"] == [100, 100, 300, 600]
    assert [target.get("bbox") for target in item["targets"]] == [None, [0, 800, 100, 1000], None]
    assert pictures(row)[0] == str(tmp_path / "SEQ-01/img1/000001.jpg")


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " ", ", "])
def test_the_ninth_of_mot15s_ten_columns_is_not_visibility(tmp_path, delimiter):
    lines = [f"{frame},1,21,11,40,50,1,4.5,0,0".replace(",", delimiter) for frame in (1, 2)]
    [row] = build("mot", made.mot(tmp_path, lines) / "gt/gt.txt")
    assert row["objects"][0]["targets"] == [{"frame": 1, "visible": True, "bbox": [100, 100, 300, 600]}]


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("2,1,20,10,40", "5 columns"),
        ("2,1,20,x,40,50,1,1,1", "column 4 must be a number such as 12.5, not 'x'"),
        ('2,1,"1,020",10,40,50,1,1,1', "not '1,020'"),
        ("2;1;20,5;10;40;50;1;1;1", "not '20,5'"),
        ("0,1,20,10,40,50,1,1,1", "frames count from 1"),
        ("1,1,25,10,40,50,1,1,1", "two boxes in frame 1"),
        ("2,1,20,10,-40,50,1,1,1", "not left, top, width and height"),
    ],
)
def test_a_bad_mot_line_is_named(tmp_path, line, fault):
    result = run("build", "mot", made.mot(tmp_path, ["1,1,20,10,40,50,1,1,1", line]))
    assert result.status == 1
    assert "line 2" in result.err and fault in result.err


@pytest.mark.parametrize(
    ("source", "task", "why"),
    [("sa-v", "ref", "no text"), ("mot", "pt", "boxes only"), ("davis", "ref", "meta_expressions.json")],
)
def test_a_task_that_the_source_cannot_give_says_why(tmp_path, source, task, why):
    result = run("build", source, made.davis(tmp_path), "--task", task, "-o", "rows.jsonl")
    assert (result.status, why in result.err, (tmp_path / "rows.jsonl").exists()) == (2, True, False)
