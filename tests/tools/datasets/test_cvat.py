import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image

from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import build, run
from trackscore_tools.rows import valid_row

SIZE = "<original_size><width>80</width><height>48</height></original_size>"
WHOLE = ("--stride=1", "--frames=20", "--jobs=1")


def task(count=4, start=0, step=1, *, id_=1, more=f"{SIZE}<source>pond.mp4</source>", tag="task"):
    return (
        f"<{tag}><id>{id_}</id><size>{count}</size><start_frame>{start}</start_frame>"
        f"<stop_frame>{start + (count - 1) * step}</stop_frame>"
        f"<frame_filter>{f'step={step}' * (step > 1)}</frame_filter>{more}</{tag}>"
    )


def shape(tag, frame, **given):
    fields = {"frame": frame, "keyframe": 0, "outside": 0, "occluded": 0, **given}
    listed = " ".join(f'{name}="{value}"' for name, value in fields.items())
    return f'<{tag} {listed}><attribute name="mood">calm</attribute></{tag}>'


def box(frame, left=8, **given):
    return shape("box", frame, **{"xtl": left, "ytl": 12, "xbr": left + 16, "ybr": 24, **given})


def track(shapes, id_=0, label="duck", more=""):
    return f'<track id="{id_}" label="{label}" {more}>{"".join(shapes)}</track>'


def export(meta, *tracks):
    body = f"<version>1.1</version><meta>{meta}</meta>{''.join(tracks)}"
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>{body}</annotations>'


def saved(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return path


def png(grey):
    Image.new("L", (80, 48), grey).save(contents := io.BytesIO(), "PNG")
    return contents.getvalue()


def lefts(item):
    return [target["bbox"][0] if target["visible"] else None for target in item["targets"]]


def greys(row):
    return [np.asarray(Image.open(path)).mean() for path in made.pictures(row)]


DUCK = track([box(0, keyframe=1), box(1, 16, occluded=1), box(2, outside=1), box(3, 32)])


def test_outside_is_absent_and_occluded_or_interpolated_is_there(tmp_path, client):
    (row,) = build("cvat", saved(tmp_path / "annotations.xml", export(task(), DUCK)), *WHOLE)
    (duck,) = row["objects"]
    assert (duck["reference_bbox"], lefts(duck)) == ([100, 250, 300, 500], [200, None, 400])
    assert client.score(row, [valid_row(row).perfect_answer()])[0].reward == 1


def test_a_label_asks_for_all_its_tracks(tmp_path):
    others = track([box(2, 40), box(3, 48)], 1), track([box(n) for n in range(4)], 2, "R&amp;D")
    rows = build("cvat", saved(tmp_path / "a.xml", export(task(), DUCK, *others)), "--task=ref_box", *WHOLE)
    assert {row["metadata"]["query"]: list(map(lefts, row["objects"])) for row in rows} == {
        "duck": [[100, 200, None, 400], [None, None, 500, 600]],
        "R&D": [[100] * 4],
    }


def test_with_a_start_and_a_step_the_right_frames_come_from_the_video_zipped_or_not(tmp_path):
    (tmp_path / "clips").mkdir()
    made.movie(tmp_path / "clips/pond.mp4")
    text = export(task(3, 4, 5), track([box(4), box(9, 16), box(14, 24), box(19, outside=1)]))
    flags = ("--videos-dir=clips", "--answer-format=qwen", *WHOLE)
    (row,) = build("cvat", saved(tmp_path / "a.xml", text), *flags)
    assert greys(row) == pytest.approx([20, 45, 70], abs=2)
    assert [time["seconds"] for time in row["frame_times"]] == [0, 0.2, 0.4]
    assert build("cvat", zipped(tmp_path / "a.zip", {"annotations.xml": text}), *flags) == [row]


def test_a_job_has_its_size_beside_it_and_goes_by_its_files_name(tmp_path):
    made.movie(tmp_path / "pond.mp4")
    text = export(task(2, 10, id_=7, more="", tag="job") + SIZE, track([box(10), box(11)]))
    (row,) = build("cvat", zipped(tmp_path / "pond.zip", {"annotations.xml": text}), *WHOLE)
    assert row["metadata"]["video_id"] == "pond-job7" and greys(row) == pytest.approx([50, 55], abs=2)


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_projects_frames_run_on_within_each_subset_which_also_gives_the_split(tmp_path, is_zipped):
    def named(name, subset):
        return f"{SIZE}<name>{name}</name><subset>{subset}</subset>"

    tasks = [
        task(2, 3, 5, id_=1, more=named("a", "Train")),
        task(2, id_=2, more=named("b", "Test")),
        task(2, 1, 2, id_=3, more=named("c", "Train")),
    ]
    frames = {1: (3, 8), 2: (0, 1), 3: (14, 16)}
    tracks = [track(map(box, own), id_, more=f'task_id="{id_}"') for id_, own in frames.items()]
    files = {
        "annotations.xml": export(f"<project><tasks>{''.join(tasks)}</tasks></project>", *tracks).encode()
    }
    for id_, own in frames.items():
        files |= {f"images/{'Test' if id_ == 2 else 'Train'}/frame_{n:06d}.PNG": png(n) for n in own}
    path = zipped(tmp_path / "project.zip", files)
    if not is_zipped:
        zipfile.ZipFile(path).extractall(path := tmp_path / "project")
    rows = build("cvat", path, "--validation=val.jsonl", *WHOLE)
    assert [(r["metadata"]["video_id"], r["metadata"]["frame_numbers"], greys(r)) for r in rows] == [
        ("a", [3, 8], [3, 8]),
        ("c", [1, 3], [14, 16]),
    ]
    assert greys(json.loads((tmp_path / "val.jsonl").read_text())) == [0, 1]


def test_a_task_made_of_pictures_takes_its_size_from_them(tmp_path):
    text = export(task(2, more="<name>stills</name>"), track([box(0), box(1)]))
    files = {"annotations.xml": text, "images/b.png": png(9), "images/a.png": png(3), "images/._a.png": ""}
    (row,) = build("cvat", zipped(tmp_path / "a.zip", files), *WHOLE)
    assert greys(row) == [3, 9] and row["objects"][0]["reference_bbox"] == [100, 250, 300, 500]
    assert "size is unknown" in run("build", "cvat", saved(tmp_path / "bare/a.xml", text)).err


def test_an_ellipse_is_a_mask(tmp_path):
    shapes = [shape("ellipse", frame, cx=40, cy=24, rx=20, ry=10, rotation=90) for frame in (0, 1)]
    (row,) = build("cvat", saved(tmp_path / "a.xml", export(task(2), track(shapes))), "--task=pt", *WHOLE)
    inside = np.argwhere(made.decode(row["objects"][0]["targets"][0]["mask"]))
    assert len(inside) == pytest.approx(np.pi * 200, rel=0.03)
    assert [*inside.min(axis=0), *inside.max(axis=0)] == pytest.approx([4, 30, 43, 49], abs=1)


def test_polygons_and_masks_give_point_rows_and_a_turned_box_its_upright_bounds(tmp_path):
    shapes = [
        shape("polygon", 0, points="8.00,8.00;24.00,8.00;24.00,16.00;8.00,16.00"),
        shape("mask", 1, rle="1, 3, 2", left=10, top=20, width=3, height=2),
    ]
    turned = track([box(0, rotation=90), box(1)], 1)
    file = saved(tmp_path / "a.xml", export(task(2), track(shapes), turned))
    (row,) = build("cvat", file, "--task=pt", *WHOLE)
    mask = made.decode(row["objects"][0]["targets"][0]["mask"])
    assert np.argwhere(mask).tolist() == [[20, 11], [20, 12], [21, 10]]
    rows = build("cvat", file, "--task=box", *WHOLE)
    references = {tuple(item["reference_bbox"]) for row in rows for item in row["objects"]}
    assert references == {(100, 167, 300, 333), (125, 208, 275, 542)}


@pytest.mark.parametrize(
    "other",
    [
        [box(0), box(1), box(3)],
        [box(2), box(3, outside=1)],
        [shape("points", 2, points="1,1"), shape("points", 3, points="1,1", outside=1)],
    ],
    ids=["a gap", "a lone shape", "points"],
)
def test_no_row_calls_an_object_hidden_where_the_export_does_not(tmp_path, other):
    file = saved(tmp_path / "a.xml", export(task(), track([box(n, 40) for n in range(4)]), track(other, 1)))
    rows = build("cvat", file, "--task=ref_box", "--frames=2", "--stride=1")
    assert [row["metadata"]["frame_numbers"] for row in rows] == [[0, 1]]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (box(3, 90), "frame 3: the box [90, 12, 106, 24] reaches outside its picture of 80 x 48"),
        (box(3, 40, xbr=16, ybr=12.5), "frame 3: the box [40, 12, 16, 12.5] is not x1, y1, x2, y2"),
        (box(3, ytl="high"), "frame 3: ytl must be a number"),
        (box(9), "frame 9: the frames are 0 to 3"),
        (shape("mask", 3, rle="1, 9", left=0, top=0, width=3, height=2), "frame 3: the mask's rle covers 10"),
        (
            shape("mask", 3, rle="0, 9", left=79, top=0, width=3, height=3),
            "frame 3: the mask of 3 x 3 at (79, 0)",
        ),
    ],
)
def test_a_bad_shape_is_named_and_the_other_frames_are_built(tmp_path, bad, cause):
    file = saved(tmp_path / "a.xml", export(task(), track([box(0), box(1), box(2), bad], 5)))
    result = run("build", "cvat", file, "--frames=2", "--stride=1")
    assert result.status == 1 and f"a.xml, pond, track 5 (duck), {cause}" in result.err
    assert sorted(row["metadata"]["frame_numbers"] for row in result.rows) == [[0, 1], [1, 2]]


def test_a_file_that_cannot_be_read_is_named_with_its_cause(tmp_path):
    text = export(task(), DUCK)
    entities = text.replace("\n", '\n<!DOCTYPE annotations [<!ENTITY bird "duck">]>\n')
    whole = zipped(tmp_path / "whole.zip", {"annotations.xml": text}).read_bytes()
    for name, contents, cause in [
        ("entities.xml", entities.encode(), "line 2 declares the XML entity bird"),
        ("cut.xml", text[:-40].encode(), "the XML is cut off"),
        ("cut.zip", whole[:-40], "the zip file is cut off"),
        ("images.xml", export(task(), '<image id="0"/>').encode(), 'it is "CVAT for images"'),
        ("other.xml", b"<annotation/>", "it is not CVAT's"),
    ]:
        (tmp_path / name).write_bytes(contents)
        result = run("build", "cvat", name)
        assert (result.status, result.rows) == (1, []) and f"{name}: {cause}" in result.err
