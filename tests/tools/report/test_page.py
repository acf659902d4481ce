import base64
import io
import json
import os
import re
import socket

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from tests.support.rows import BOX_ROW, make_answer, make_row
from tests.support.servers import Server
from tests.tools.datasets.sources import mot, run, save
from trackscore_tools.demo.synthetic import Shape, make_step
from trackscore_tools.report.overview import NONE


def data_of(page):
    return json.loads(
        re.search('type="application/json">(.*?)</script>', page.read_text(encoding="utf-8"))[1]
    )


def figures_of(page):
    return dict(re.findall('data-figure="(.*?)">.*?<b>(.*?)</b>', page.read_text(encoding="utf-8")))


def earning(reward):
    return make_answer("box", (1, 1, [0, 0, round(reward * 1000), 1000]))


def test_the_figures_on_top_with_groups_by_line_and_by_prompt(report):
    lines = [{**BOX_ROW, "completions": [earning(0.2), earning(0.8), "?"]}, {"objects": 3, "completion": ""}]
    lines += [
        {**BOX_ROW, "prompt": prompt, "completion": earning(reward)}
        for prompt, reward in (("a", 0.6), ("b", 1), ("a", 0.6), ("b", 0.4), ("alone", 0.4))
    ]
    page = report(lines, status=1)
    figures = figures_of(page)
    del figures["HOTA"]
    assert figures == {
        "mean reward": f"{4 / 8:.3f}",
        "best of k": f"{(0.8 + 0.6 + 1 + 0.4) / 4:.3f}",
        "tied groups": "33.3%",
        "format ok": "87.5%",
        "IDF1": f"{2 * 4 / (8 + 7):.3f}",
    }
    text = page.read_text(encoding="utf-8")
    assert "line 2: objects must be a list" in text and "<code>no_answer</code></td><td>1<" in text


def test_an_imported_tracker_gets_no_hota_since_its_false_tracks_are_not_in_its_answers(report, tmp_path):
    lines = [f"{frame},{id_},{40 * id_},11,30,30,1,1,1" for frame in (1, 2, 3) for id_ in (1, 2, 3, 4)]
    (tmp_path / "SEQ-01.txt").write_text("\n".join(lines))
    run("build", "mot", mot(tmp_path, lines[::4]), "-o", tmp_path / "rows.jsonl")
    [line] = run("import", tmp_path / "rows.jsonl", tmp_path / "SEQ-01.txt").rows
    figures = figures_of(page := report([line]))
    assert [figures[name] for name in ("mean reward", "IDF1", "HOTA")] == ["1.000", NONE, NONE]
    assert [card["pooled"] for card in data_of(page)["rollouts"]] == [{"IDF1": None, "HOTA": None}]
    assert "an imported answer has only" in page.read_text(encoding="utf-8")
    assert figures_of(report([{**line, "policies": ["a model"]}]))["HOTA"] == "1.000"


def test_a_picture_that_is_stored_on_its_side_is_shown_upright(report, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save(Image.new("RGB", (96, 64)), tmp_path / "phone.jpg", exif=exif)
    page = report([{**BOX_ROW, "prompt": "<image>", "images": [str(path)], "completion": earning(1)}])
    [embedded] = re.findall('data:image/webp;base64,([^"]+)', page.read_text(encoding="utf-8"))
    assert Image.open(io.BytesIO(base64.b64decode(embedded))).size == (64, 96)


def test_the_worst_and_the_best_are_the_ends_of_the_step(report):
    rewards = np.random.default_rng(0).permutation(np.arange(1, 101) / 100).tolist()
    lines = [{**BOX_ROW, "name": str(reward), "completion": earning(reward)} for reward in rewards]
    shown = data_of(page := report(lines, "--rollouts=3"))["rollouts"]
    assert "A selection of 9 of the 100 rollouts" in page.read_text(encoding="utf-8")
    sets = {
        name: [item["reward"] for item in shown if item["set"] == name]
        for name in ("worst", "best", "sample")
    }
    assert (sets["worst"], sets["best"]) == ([0.01, 0.02, 0.03], [1, 0.99, 0.98])
    assert len(sets["sample"]) == 3 and all(0.03 < reward < 0.98 for reward in sets["sample"])


def test_a_step_of_2048_long_rollouts_on_pictures_of_noise_stays_under_10_mb(report, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(128 * 5):
        save(Image.fromarray(rng.integers(0, 256, (144, 256, 3), np.uint8)), tmp_path / f"{number}.bmp")
    rows = [
        {
            **row,
            "images": [f"{index * 5 + frame}.bmp" for frame in range(5)],
            "completions": [" " * 8000 + "é" * 8000 + text for text in completions],
        }
        for index, (row, completions) in enumerate(make_step(Shape(objects=(1, 1), frames=(4, 4))))
    ]
    page = report(rows)
    assert 8_000_000 < page.stat().st_size < 10_000_000
    assert "2,048 rollouts" in page.read_text(encoding="utf-8")
    assert "left out to keep the page under 10 MB" in page.read_text(encoding="utf-8")
    assert {item["set"] for item in data_of(page)["rollouts"]} == {"worst", "best", "sample"}


def test_only_real_pictures_are_embedded_anew_and_none_is_fetched(report, tmp_path):
    note = PngImagePlugin.PngInfo()
    note.add_text("note", "PRIVATE")
    real = save(Image.new("RGB", (40, 30), "red"), tmp_path / "moved/clip/real.png", pnginfo=note)
    (tmp_path / "text.jpg").write_text("PRIVATE")
    (tmp_path / "drawing.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"><!--PRIVATE--></svg>')
    (tmp_path / "cut.png").write_bytes(real.read_bytes()[:50])
    os.mkfifo(tmp_path / "pipe.jpg")
    inline = "data:image/png;base64," + base64.b64encode(real.read_bytes()).decode()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/clip/real.png"
        good = [str(real), real.as_uri(), inline, "/another/machine/clip/real.png"]
        bad = ["text.jpg", "drawing.svg", "cut.png", "pipe.jpg", "moved", "a\0b", "data:,%", url]
        page = report(
            [{**BOX_ROW, "images": good + bad, "completion": ""}], "--frames-dir", tmp_path / "moved"
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    data = data_of(page)
    assert [frame["picture"] for frame in data["rows"]["0"]["frames"]] == [0] * len(good) + [None] * len(bad)
    embedded = base64.b64decode(data["pictures"][0].partition(",")[2])
    assert Image.open(io.BytesIO(embedded)).size == (40, 30)
    assert b"PRIVATE" not in embedded + page.read_bytes()


def test_a_file_with_nothing_to_score_gives_no_page(tmp_path, server):
    (tmp_path / "rows.jsonl").write_text(json.dumps(BOX_ROW))
    result = run("report", tmp_path / "rows.jsonl", "-o", tmp_path / "page.html", "--target", server.target)
    assert (result.status, (tmp_path / "page.html").exists()) == (1, False)
    assert "no completion" in result.err


def test_every_task_has_its_worst_and_best_and_no_prompt_has_two(report):
    lines = [{**BOX_ROW, "name": "hopeless", "step": step, "completion": "?"} for step in range(20)]
    lines += [{**BOX_ROW, "name": f"box {n}", "completion": earning(n / 10)} for n in range(1, 11)]
    for number in range(10):
        lines.append({"name": f"span {number}", "spans": [[0, 100]], "completion": f"0 to {45 + number}"})
    data = data_of(report(lines, "--rollouts=4"))
    worst, best = (
        [data["rows"][str(item["row"])]["label"] for item in data["rollouts"] if item["set"] == name]
        for name in ("worst", "best")
    )
    assert (worst, best) == (
        ["span 0", "hopeless", "span 1", "box 1"],
        ["span 9", "box 10", "span 8", "box 9"],
    )


def test_every_invalid_row_is_listed_with_its_id(report):
    lines = [{"objects": 3, "source_id": f"clip-{number}", "completion": ""} for number in range(300)]
    text = report([*lines, {**BOX_ROW, "completion": ""}], status=1).read_text(encoding="utf-8")
    assert all(f"line {number + 1} (clip-{number})" in text for number in range(300))


def test_a_servers_own_defaults_are_named_and_measured_under(report):
    # Strict parsing reads nothing of this, and the default size would put the box elsewhere.
    lines = [{**BOX_ROW, "completion": '<answer>[{"box": 1, "frame": 1, "bbox": [0, 0, 1, 1]}]</answer>'}]
    defaults = "parsing=lenient", "reward_rule=idf1", "answer_size=1x1"
    with Server(*(f"--set=tracks.{default}" for default in defaults)) as server:
        page = report(lines, "--target", server.target)
    assert (figures_of(page)["mean reward"], figures_of(page)["IDF1"]) == ("1.000", "1.000")
    assert "<b>idf1 rule, lenient parsing, tracks format</b> tracks/box" in page.read_text(encoding="utf-8")
    assert data_of(page)["rollouts"][0]["marks"] == [["1", "1", [0, 0, 1000, 1000], 0, True]]


def numbered(task, frames, **fields):
    row = make_row(task, [[0, 0, 9, 9]] * len(frames), **fields)
    for target, frame in zip(row["objects"][0]["targets"], frames, strict=True):
        target["frame"] = frame
    return row


@pytest.mark.parametrize(
    ("row", "pictured"),
    [
        (numbered("box", [1, 2]), [0, 1, 2]),
        (numbered("box", [1, 2, 3]), [1, 2, 3]),
        (numbered("box", [10, 20]), [0, 10, 20]),
        (numbered("ref_box", [0, 1, 2]), [0, 1, 2]),
        (
            numbered("ref_box", [2], prompt="Frame 0: <image>Frame 2: <image>Frame 4 (1 s): <image>"),
            [0, 2, 4],
        ),
        (numbered("box", [2], prompt="Here.<image>Frame 2:<image>Frame 4:<image>"), [0, 2, 4]),
        (numbered("ref_box", [2], frame_times=[{"frame": n, "seconds": n} for n in (2, 4, 6)]), [2, 4, 6]),
        (numbered("ref_box", [35], metadata={"frame_numbers": [30, 35, 40]}), [30, 35, 40]),
        (numbered("ref_box", [2, 9]), []),
    ],
)
def test_truth_goes_on_the_picture_of_its_frame_or_on_none(report, tmp_path, row, pictured):
    images = [
        str(save(Image.new("RGB", (8, 8), colour), tmp_path / f"{colour}.png"))
        for colour in ("red", "tan", "blue")
    ]
    shown = data_of(report([{**row, "images": images, "completion": ""}]))["rows"]["0"]
    by_picture = {
        frame["picture"]: int(frame["number"]) for frame in shown["frames"] if frame["picture"] is not None
    }
    assert (by_picture, shown["unplaced"]) == (dict(enumerate(pictured)), [] if pictured else [0, 1, 2])


@pytest.mark.parametrize(
    ("local", "frames_dir", "named", "video", "found"),
    [
        ("mot/02/img1", "mot", ["/far/02/img1", "/far/04/img1"], None, [True, False]),
        ("mot/02/img1", "mot/02", ["/far/02/img1", "/far/04/img1"], None, [True, False]),
        ("mot/02/img1", "mot/02", ["/far/04/img1"], None, [False]),
        ("sets/train/0001", "sets/train", ["/far/train/0001", "/far/val/0001"], None, [True, False]),
        ("copy/0001", "copy", ["/far/train/0001", "/far/val/0001"], None, [False, False]),
        ("cat/left", "cat", ["/far/dog/left"], "dog", [False]),
        ("dog/left", "dog", ["/far/dog/left"], "dog", [True]),
    ],
)
def test_another_videos_picture_is_never_taken_for_its_ending(
    report, tmp_path, local, frames_dir, named, video, found
):
    save(Image.new("RGB", (8, 8)), tmp_path / local / "1.png")
    lines = [
        {
            **BOX_ROW,
            "name": path,
            "images": [f"{path}/1.png"],
            "metadata": {"video_id": video},
            "completion": "",
        }
        for path in named
    ]
    rows = data_of(report(lines, "--frames-dir", tmp_path / frames_dir))["rows"].values()
    assert {row["label"]: not row["picturesMissing"] for row in rows} == dict(zip(named, found, strict=True))
