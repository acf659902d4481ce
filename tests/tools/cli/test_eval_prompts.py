"""What `eval` sends for each layout of row."""

import base64
import io
import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.support.rows import BOX_ROW
from tests.support.shared import read_jsonl
from tests.tools.cli.chat_server import reply
from tests.tools.datasets.sources import build, davis, movie, pictures, prompt, run, write_lines
from trackscore_tools.datasets.writers import JSON_LINES, LAYOUTS


def png():
    Image.new("RGB", (4, 4), "red").save(contents := io.BytesIO(), "PNG")
    return contents.getvalue()


PNG_URL = "data:image/png;base64," + base64.b64encode(png()).decode()


def sent(body):
    (message,) = body["messages"]
    assert message["role"] == "user"
    return [
        part["text"] if part["type"] == "text" else part[part["type"]]["url"] for part in message["content"]
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_that_build_writes_is_asked_alike(layout, model, evaluate, server, out, tmp_path):
    davis(tmp_path / "davis")
    source = "davis", tmp_path / "davis", "--rows-per-video=1", "--frames=3"
    (row,) = build(*source)
    file = tmp_path / ("rows.jsonl" if layout in JSON_LINES else "rows.parquet")
    assert run("build", *source, "--format", layout, "-o", file).status == 0
    assert run("build", *source, "--format=sft", "-o", tmp_path / "sft.parquet").status == 0
    perfect = pq.read_table(tmp_path / "sft.parquet").to_pylist()[0]["completion"][0]["content"][0]["text"]
    model.respond = lambda body: reply(f"Well. {perfect}")

    result = evaluate(file)
    assert result.status == 0, result.err
    (parts,) = map(sent, model.bodies)
    assert "".join(parts[::2]) == prompt(row)
    frames = [base64.b64encode(Path(path).read_bytes()).decode() for path in pictures(row)]
    assert parts[1::2] == [f"data:image/jpeg;base64,{frame}" for frame in frames] and len(frames) == 3
    assert read_jsonl(out)[0]["completion"] == f"Well. {perfect}"
    scored = run("score", out, "--target", server.target)
    assert json.loads(scored.out)["reward"] == 1
    assert result.out.startswith(scored.err)


@pytest.mark.parametrize("picture", ["beside.jpg", PNG_URL, {"bytes": png(), "path": None}], ids=type)
def test_a_picture_may_be_a_relative_path_a_data_url_or_bytes(picture, model, evaluate, tmp_path):
    # The name is wrong on purpose: the type goes by the contents.
    (tmp_path / "beside.jpg").write_bytes(png())
    row = {"ground_truth": json.dumps(BOX_ROW), "prompt": "Look: <image> Where?", "images": [picture]}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "rows.parquet")
    model.respond = lambda body: reply("There")
    assert evaluate(tmp_path / "rows.parquet").status == 0
    assert sent(model.bodies[0]) == ["Look: ", PNG_URL, " Where?"]


def test_a_gym_row_keeps_its_system_turn_and_its_data_url_and_loses_its_old_answer(model, evaluate, out):
    asked = [{"type": "input_image", "image_url": PNG_URL}, {"type": "input_text", "text": "Where?"}]
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": asked}]
    row = {**BOX_ROW, "responses_create_params": {"input": chat}, "completions": ["old"], "step": 3}
    model.respond = lambda body: reply("new")
    assert evaluate(write_lines(out.with_name("rows"), [row])).status == 0
    system, user = model.bodies[0]["messages"]
    assert (system, sent({"messages": [user]})) == (chat[0], [PNG_URL, "Where?"])
    (line,) = read_jsonl(out)
    assert (line["completion"], line["step"], "completions" in line) == ("new", 3, False)


@pytest.mark.parametrize(
    "asked",
    [
        {"prompt": "<video>When?", "videos": ["clip.mp4"]},
        {"prompt": [{"content": [{"type": "input_video", "video_url": "clip.mp4"}, {"text": "When?"}]}]},
    ],
)
def test_a_video_file_goes_as_a_data_url(asked, model, evaluate, tmp_path):
    movie(tmp_path / "clip.mp4", frames=2)
    model.respond = lambda body: reply("Then")
    assert evaluate(write_lines(tmp_path / "rows", [{**BOX_ROW, **asked}])).status == 0
    url = "data:video/mp4;base64," + base64.b64encode((tmp_path / "clip.mp4").read_bytes()).decode()
    video, text = model.bodies[0]["messages"][0]["content"]
    assert (video, text["text"]) == ({"type": "video_url", "video_url": {"url": url}}, "When?")


def test_rows_that_cannot_be_asked_or_scored_are_named_and_never_sent(model, evaluate, tmp_path):
    (tmp_path / "notes.txt").write_text("not a picture")
    faults = [
        (BOX_ROW, "no prompt"),
        ({**BOX_ROW, "prompt": "<image>"}, "does not give"),
        ({**BOX_ROW, "prompt": "<image>", "images": ["gone.jpg"]}, "missing: gone.jpg"),
        ({**BOX_ROW, "prompt": "Go", "objects": [{"id": 1, "targets": []}]}, "object 1"),
        ([], "must be a JSON object"),
        ({**BOX_ROW, "prompt": "Go", "verifier": "trakcs"}, "not 'trakcs'"),
        ({**BOX_ROW, "prompt": "<image>", "images": ["notes.txt"]}, "notes.txt: it is not a picture"),
    ]
    model.respond = lambda body: reply("There")
    result = evaluate(
        write_lines(tmp_path / "rows", [{**BOX_ROW, "prompt": "Go"}, *(row for row, _ in faults)])
    )
    assert (result.status, len(model.bodies)) == (1, 1)
    for number, (line, (_, cause)) in enumerate(
        zip(re.findall("^line .*", result.err, re.M), faults, strict=True), 2
    ):
        assert line.startswith(f"line {number}: ") and cause in line
    assert "invalid rows, not asked: 6" in result.out


def test_a_plugins_row_is_checked_without_calling_the_plugin(model, out, tmp_path):
    (tmp_path / "first.py").write_text("def first(row, completion):\n    return completion[0] == 'T'\n")
    (tmp_path / "server.toml").write_text('[plugins.first]\nfunction = "first.py:first"\n')
    rows = [{"verifier": "first", "prompt": "Go"}, {"verifier": "first", "prompt": "No", "format_weight": 7}]
    model.respond = lambda body: reply("There")
    flags = "--endpoint", model.url, "--model=tiny", "-o", out, "--config", tmp_path / "server.toml"
    result = run("eval", write_lines(tmp_path / "rows", rows), *flags)
    assert [body["messages"][0]["content"] for body in model.bodies] == ["Go"]
    assert "line 2: format_weight" in result.err and re.search(r"^all +1 +0 +1 +1.0000", result.out, re.M)
