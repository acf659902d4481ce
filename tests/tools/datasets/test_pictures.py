"""A row shows the right picture, the right way round."""

import os
import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import build, run, save, write_json, write_lines
from trackscore_tools.datasets.jobs import Checkpoints
from trackscore_tools.files.chats import Picture
from trackscore_tools.pictures import picture_sides


def grey(path):
    return np.asarray(Image.open(path).convert("L"), float)


def sequence(folder, boxes):
    """In GOT-10k's layout, without its pictures."""
    folder.mkdir(parents=True)
    for name, lines in (
        ("groundtruth.txt", boxes),
        ("absence.label", "0" * len(boxes)),
        ("cover.label", "8" * len(boxes)),
    ):
        (folder / name).write_text("\n".join(lines))
    return folder


def phone_picture(path, orientation):
    """Upright it is 64 x 96, with a white square from (8, 8) to (24, 24)."""
    image, exif = Image.new("L", (64, 96)), Image.Exif()
    image.paste(255, (8, 8, 24, 24))
    # Pillow's own reading of the opposite tag gives the pixels to store.
    image.getexif()[0x0112], exif[0x0112] = {6: 8, 8: 6}.get(orientation, orientation), orientation
    return save(ImageOps.exif_transpose(image), path, exif=exif)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize(("flags", "scale"), [([], 1), (["--max-side=48"], 2)])
def test_sizes_and_copies_follow_the_exif_tag(tmp_path, orientation, flags, scale):
    folder = sequence(tmp_path / "phone", ["8,8,16,16"] * 2)
    photo, _ = (phone_picture(folder / f"0000000{number}.jpg", orientation) for number in (1, 2))
    [row] = build("got10k", folder, *flags)
    assert row["objects"][0]["reference_bbox"] == [125, 83, 375, 250]
    assert picture_sides(Picture(str(photo)), {}) == (64, 96)
    question = {"prompt": "<image>?", "images": [str(photo)], "reward_model": {"ground_truth": "1"}}
    [asked] = build("qa", write_lines(tmp_path / "qa.jsonl", [question]), *flags)
    for path in made.pictures(row) + made.pictures(asked):
        assert grey(path).shape == (96 // scale, 64 // scale) and grey(path)[16 // scale, 16 // scale] > 200
        assert not Image.open(path).getexif()


@pytest.mark.parametrize("sizes", ["AABB", "ABBA"])
def test_no_row_has_boxes_on_pictures_of_another_size(tmp_path, sizes):
    folder = sequence(tmp_path / "walker", ["30,12,24,24"] * 4)
    for number, size in enumerate(sizes, 1):
        save(Image.new("L", {"A": (96, 54), "B": (64, 36)}[size]), folder / f"{number:08d}.jpg")
    result = run("build", "got10k", folder)
    assert [[grey(path).shape for path in made.pictures(row)] for row in result.rows] == [[(54, 96)] * 2]
    assert "walker whose size changes from 96 x 54 to 64 x 36: 2" in result.err


def film(path, *, first=0, b_frames=0, level=0, rotation=0, hflip=False):
    """16 s at 5 frames a second. Frame n has the grey 2n + level, and its stored top left corner is white."""
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w") as container:
        options = {"bf": str(b_frames), "g": "20", "crf": "5", "x264-params": "b-adapt=0:scenecut=0"}
        stream = container.add_stream("libx264", rate=5, options=options)
        stream.width, stream.height = 64, 48
        if rotation or hflip:
            stream.set_display_rotation(rotation, hflip=hflip)
        for number in range(80):
            pixels = np.full((48, 64, 3), 2 * number + level, np.uint8)
            pixels[:16, :16] = 255
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = first + number, Fraction(1, 5)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return write_json(path.with_name("queries.json"), {"clip": {"timestamps": [[2, 7]], "sentences": ["?"]}})


@pytest.mark.parametrize(("ending", "first"), [("mkv", 25), ("mp4", 25), ("mp4", 0), ("avi", 0)])
def test_lengths_and_times_count_from_the_first_frame(tmp_path, ending, first):
    [row] = build("activitynet", film(tmp_path / f"clip.{ending}", first=first, b_frames=3), "--frames=4")
    assert row["duration"] == 16
    assert [grey(path)[30, 30] / 2 for path in made.pictures(row)] == pytest.approx([10, 30, 50, 70], abs=0.6)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("hflip", [False, True])
def test_a_frame_is_turned_and_then_mirrored_as_its_file_says(tmp_path, rotation, hflip):
    [row] = build("activitynet", film(tmp_path / "clip.mp4", rotation=rotation, hflip=hflip), "--frames=1")
    expected = np.zeros((48, 64), bool)
    expected[:16, :16] = True
    expected = np.rot90(expected, rotation // 90)[:, :: -1 if hflip else 1]
    assert np.array_equal(grey(made.pictures(row)[0]) > 170, expected)


def test_videos_of_one_name_never_share_their_frames(tmp_path):
    def shown(queries):
        return made.pictures(build("activitynet", queries, "--frames=1")[0])[0]

    one, other = film(tmp_path / "one/clip.mp4"), film(tmp_path / "other/clip.mp4", level=40)
    paths = [shown(one), shown(other), shown(film(tmp_path / "one/clip.mp4", level=80))]
    assert [grey(path)[30, 30] for path in paths] == pytest.approx([80, 120, 160], abs=2)
    assert shown(other) == paths[1]
    (tmp_path / "other/clip.mp4").unlink()
    write_json(other, {"clip": {"duration": 16, "timestamps": [[2, 7]], "sentences": ["?"]}})
    assert not os.path.exists(shown(other))


def test_a_copy_is_made_again_for_a_picture_that_an_older_one_replaced(tmp_path):
    question = {"prompt": "<image>?", "images": ["a.jpg"], "reward_model": {"ground_truth": "1"}}
    for level, changed in ((0, 2000), (255, 1000)):
        os.utime(save(Image.new("L", (64, 64), level), tmp_path / "a.jpg"), (changed, changed))
        [row] = build("qa", write_lines(tmp_path / "qa.jsonl", [question]), "--max-side=32")
        assert grey(made.pictures(row)[0]).mean() == level


@pytest.mark.parametrize(
    ("change", "is_resumed"),
    [
        (lambda folder: None, True),
        (lambda folder: (folder / "absence.label").write_text("0\n1\n0\n"), False),
        (lambda folder: (folder / "00000002.jpg").unlink(), False),
        (lambda folder: shutil.rmtree("frames"), False),
    ],
    ids=["nothing", "flags", "a picture", "the copies"],
)
def test_a_resumed_build_writes_what_a_fresh_one_would(tmp_path, monkeypatch, change, is_resumed):
    folder = sequence(tmp_path / "walker", ["8,8,16,16"] * 3)
    for number in (1, 2, 3):
        save(Image.new("L", (64, 64)), folder / f"{number:08d}.jpg")
    call = ["build", "got10k", folder, "--max-side=32"]
    # A build that is interrupted never gets as far as this.
    monkeypatch.setattr(Checkpoints, "discard", lambda checkpoints: None)
    run(*call, "-o", "rows.jsonl")
    change(folder)
    assert ("resumed" in run(*call, "-o", "rows.jsonl").err) == is_resumed
    assert Path("rows.jsonl").read_text() == run(*call).out


def test_a_resumed_build_notices_a_new_objects_folder_and_a_video_file_that_has_arrived(
    tmp_path, monkeypatch
):
    def add_object(name):
        for step in range(2):
            save(Image.fromarray(made.ring(step)), tmp_path / f"Annotations_6fps/v/{name}/{4 * step:05d}.png")

    def resumed(*call):
        return "resumed: " in run("build", *call, "-o", "rows.jsonl").err

    monkeypatch.setattr(Checkpoints, "discard", lambda checkpoints: None)
    add_object("000")
    assert [resumed("sa-v", tmp_path) for _ in range(2)] == [False, True]
    add_object("001")
    assert not resumed("sa-v", tmp_path)

    queries = film(tmp_path / "films/clip.mp4")
    os.rename("films/clip.mp4", "away")
    assert [resumed("activitynet", queries) for _ in range(2)] == [False, True]
    os.rename("away", "films/clip.mp4")
    assert not resumed("activitynet", queries)
