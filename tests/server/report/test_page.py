import base64
import io
import json
import os
import re
import socket

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from tests.server.build.sources import run, save
from tests.support.rows import BOX_ROW, make_answer
from trackscore_server.demo.synthetic import make_step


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
        "no spread": "33.3%",
        "format ok": "87.5%",
        "IDF1": f"{2 * 4 / (8 + 7):.3f}",
    }
    text = page.read_text(encoding="utf-8")
    assert "line 2: objects must be a list" in text and "<code>no_answer</code></td><td>1<" in text


def test_the_worst_and_the_best_are_the_ends_of_the_step(report):
    rewards = np.random.default_rng(0).permutation(np.arange(1, 101) / 100).tolist()
    shown = data_of(report([{**BOX_ROW, "completion": earning(r)} for r in rewards], "--rollouts=3"))[
        "rollouts"
    ]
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
        for index, (row, completions) in enumerate(make_step())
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
