"""Datasets as they really lie on disk. Each folder of faults/ is a synthetic one, after a public report."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import build, run, write_json, write_lines

FAULTS = Path(__file__).parent / "faults"


def targets(rows):
    return [target for row in rows for item in row["objects"] for target in item["targets"]]


def videos(rows):
    return {row["metadata"]["video_id"] for row in rows}


@pytest.mark.parametrize(
    ("source", "fault", "names"),
    [
        ("davis", "davis-png-frames", 1),
        ("davis", "davis-white-palette", 1),
        ("mot", "mot-picture-names", 1),
        ("mot", "mot-size-from-pictures", 2),
        ("mot", "mot-sparse-frames", 1),
        ("mot", "mot-untracked-box", 1),
        ("youtube-vis", "vis-polygons", 1),
    ],
)
def test_it_builds_with_the_pictures_that_are_there_and_hides_nothing(source, fault, names):
    rows = build(source, FAULTS / fault / "data")
    assert len(videos(rows)) == names
    assert all(os.path.isfile(path) for row in rows for path in made.pictures(row))
    assert all(target["visible"] for target in targets(rows))


@pytest.mark.parametrize(
    ("source", "fault", "status", "cause"),
    [
        (
            "davis",
            "davis-first-masks-only",
            2,
            "left out videos whose masks show each object only where it first .*: 1",
        ),
        ("davis", "davis-soft-edges", 1, r"the greys \d+.* its edges were smoothed"),
        ("mot", "mot-nothing-to-track", 2, r"visibility \(column 9\) is 0 on every line: \d+"),
        ("mot", "mot-wrong-size", 1, "it is 64 x 36, and the annotations are for 48 x 36"),
        ("youtube-vis", "vis-picture-shape", 1, "it is 48 x 64, and the annotations are for 64 x 48"),
    ],
)
def test_it_gives_no_row_and_says_why(source, fault, status, cause):
    result = run("build", source, FAULTS / fault / "data")
    assert (result.rows, result.status) == ([], status)
    assert re.search(cause, result.err) and "they need" not in result.err, result.err


def test_lone_boxes_are_counted():
    assert "id -1, which belong to no track: 1" in run("build", "mot", FAULTS / "mot-untracked-box/data").err


def test_questions_that_a_verifier_can_score_are_kept_with_their_videos(tmp_path):
    rows = build("qa", FAULTS / "qa-scorable-left-out/questions.jsonl")
    assert [row["verifier"] for row in rows] == ["numeric", "numeric", "mcqa"]
    rows = build("qa", FAULTS / "qa-video-dropped/questions.jsonl")
    assert re.findall('"video_url": "(.*?)"', json.dumps(rows)) == ["/clips/cat.mp4", "/clips/pond.mp4"]
    golds = ["x^2+1", r"\text{even}", "(1,2]", "a red car", "B", ["1", "2"]]
    questions = [{"prompt": "What?", "reward_model": {"ground_truth": gold}} for gold in golds]
    result = run("build", "qa", write_lines(tmp_path / "more.jsonl", questions))
    assert [row["expected_answer"] for row in result.rows] == golds[:4]
    assert len(re.findall("not among any lettered options: 1|gold is a list", result.err)) == 2


def test_rows_that_name_no_verifier_take_the_flags_and_verls_dumps_are_read(server, tmp_path):
    bare, target = FAULTS / "gym-no-agent-ref/rollouts.jsonl", ("--target", server.target)
    assert [line["reward"] for line in run("score", bare, "--verifier=numeric", *target).rows] == [1, 0]
    assert [run("audit", bare, *flag).status for flag in ([], ["--verifier=numeric"], ["--verifier=x"])] == [
        1,
        0,
        2,
    ]
    dump = FAULTS / "verl-rollout-dump/12.jsonl"
    assert [line["reward"] for line in run("score", dump, "--verifier=math", *target).rows] == [0.5, 1]
    assert run("audit", dump).status == run("report", dump, "-o", tmp_path / "page.html", *target).status == 0
    generated = {
        "data_source": "lighteval/MATH",
        "reward_model": {"ground_truth": "4"},
        "responses": ["", r"\boxed{4}"],
    }
    file = write_lines(tmp_path / "generated.jsonl", [generated])
    assert [line["reward"] for line in run("score", file, *target).rows] == [0, 1]


@pytest.mark.parametrize("command", ["score", "audit", "report -o page.html"])
def test_a_file_of_another_kind_gets_one_message(command, server):
    target = [] if command == "audit" else ["--target", server.target]
    result = run(*command.split(), *target, FAULTS / "mot-sparse-frames/data/gt/gt.txt")
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert re.search(r"none of its \d+ lines is a row", result.err)


def boxes(frames, id_=1, flag=1):
    return [f"{frame},{id_},11,11,20,20,{flag},1,1" for frame in frames]


@pytest.mark.parametrize(
    "odd",
    ["3,1,11,11", "3,1,oops,11,20,20,1,1,1", "3,1,11,11,-5,20,1,1,1", "three", "#N/A,1,11,11,20,20,1,1,1"],
)
def test_an_odd_line_is_named_and_neither_loses_its_sequence_nor_hides_its_object(tmp_path, odd):
    folder = made.mot(tmp_path, [*boxes([1, 2]), odd, *boxes(range(4, 9)), *boxes(range(1, 9), id_=2)])
    result = run("build", "mot", folder, "--frames=3", "--rows-per-video=50")
    assert result.status == 1 and "gt.txt, line 3: " in result.err
    assert {id_ for row in result.rows for id_ in row["metadata"]["object_ids"]} == {"1", "2"}
    assert all(target["visible"] for target in targets(result.rows))


def test_a_trackers_confidence_in_place_of_the_flag_is_named(tmp_path):
    result = run("build", "mot", made.mot(tmp_path, boxes(range(1, 5), flag=0.91)))
    assert "flag (column 7) is not 1 but, for one, 0.91: 4" in result.err


def test_mots_pixels_and_frames_count_from_1_even_where_its_pictures_do_not(tmp_path):
    folder = made.mot(tmp_path, boxes([1, 2]))
    for number in (0, 1):
        made.save(Image.new("RGB", (400, 200)), folder / f"img1/frame_{number}.webp")
    [row] = build("mot", folder)
    assert row["objects"][0]["reference_bbox"] == [50, 100, 150, 300]
    assert [Path(path).name for path in made.pictures(row)] == ["frame_0.webp", "frame_1.webp"]


def test_frames_without_a_picture_are_dropped_and_pictures_of_other_frames_refused(tmp_path):
    root = made.davis(tmp_path)
    for number in range(1, 10, 2):
        (root / f"JPEGImages/480p/toy/{number:05d}.jpg").unlink()
    result = run("build", "davis", root)
    assert {number % 2 for row in result.rows for number in row["metadata"]["frame_numbers"]} == {0}
    assert "annotated frames that have no picture: 5" in result.err
    for path in (root / "JPEGImages/480p/toy").iterdir():
        path.rename(path.with_stem(f"9{path.stem}"))
    assert "none of its pictures is of an annotated frame" in run("build", "davis", root).err


def test_one_folder_for_each_object_is_one_video(tmp_path):
    for name in ("a", "b"):
        for id_, shape in (("001", made.ring), ("002", made.block)):
            for step in range(6):
                mask = Image.fromarray(shape(step).astype(np.uint8) * 255)
                made.save(mask, tmp_path / f"Annotations/{name}/{id_}/{step:05d}.png")
    rows = build("davis", tmp_path, "--frames=3")
    assert videos(rows) == {"a", "b"}
    assert {id_ for row in rows for id_ in row["metadata"]["object_ids"]} == {"001", "002"}


def test_grey_ids_that_are_thin_but_stand_apart_are_objects(tmp_path):
    for step in range(2):
        labels = (made.block(3) * 7).astype(np.uint8)
        labels[5, 5:30] = 3
        made.save(Image.fromarray(labels), tmp_path / f"Annotations/toy/{step:05d}.png")
    assert {id_ for row in build("davis", tmp_path) for id_ in row["metadata"]["object_ids"]} == {"3", "7"}


@pytest.mark.parametrize(("folder", "line"), [("2017", "held"), ("480p", "/JPEGImages/480p/held/00000.jpg")])
def test_the_official_validation_videos_never_go_into_training(tmp_path, folder, line):
    root = made.davis(made.davis(tmp_path / "DAVIS", "held", range(3)), "kept", range(3))
    (root / "ImageSets" / folder).mkdir(parents=True)
    for name, text in (("val.txt", line), ("train.txt", line.replace("held", "kept"))):
        (root / "ImageSets" / folder / name).write_text(text + "\r\n")
    result = run("build", "davis", root)
    assert videos(result.rows) == {"kept"} and "own validation or test split" in result.err
    for share in ("0.01", "0.99"):
        assert videos(build("davis", root, "--validation=val.jsonl", "--validation-share", share)) == {"kept"}
        assert videos(map(json.loads, Path("val.jsonl").read_text().splitlines())) == {"held"}


def test_split_folders_are_honoured_when_both_are_given():
    root = FAULTS / "davis-same-folder-name/data"
    assert videos(build("davis", root)) == {"train/Annotations/0001"}
    assert videos(build("davis", root, "--validation=val.jsonl")) == {"train/Annotations/0001"}
    assert videos(map(json.loads, Path("val.jsonl").read_text().splitlines())) == {"valid/Annotations/0001"}
    assert videos(build("davis", root / "valid")) == {"0001"}


def test_sa_cos_official_layout_finds_its_pictures(tmp_path):
    file = write_json(tmp_path / "annotation/saco_veval_sav_test.json", made.sa_co())
    for step in range(10):
        made.save(
            Image.new("RGB", (80, 48)), tmp_path / f"media/saco_sav/JPEGImages_24fps/clip/{4 * step:05d}.jpg"
        )
    assert all(os.path.isfile(path) for row in build("youtube-vis", file) for path in made.pictures(row))


def test_polygons_become_masks(tmp_path):
    data = made.sa_co(steps=2)
    data["annotations"] = [
        {"id": 1, "video_id": 7, "segmentations": [[[8, 6, 40, 6, 40, 24, 8, 24], [1, 1]]] * 2}
    ]
    rows = build("youtube-vis", write_json(tmp_path / "a.json", data), "--task=pt", "--task=box")
    box, point = (targets([row])[0] for row in sorted(rows, key=lambda row: row["task"]))
    assert (box["bbox"], made.decode(point["mask"]).sum()) == ([100, 125, 500, 500], 32 * 18)
