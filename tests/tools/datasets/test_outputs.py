import base64
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support.shared import read_jsonl
from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import build, run
from trackscore._rows import Encoder
from trackscore_tools.datasets import tracking
from trackscore_tools.datasets.writers import JSON_LINES, LAYOUTS, Example, UnfitLayout, open_writer
from trackscore_tools.files.chats import Message, Picture, VideoFile, read_chat
from trackscore_tools.files.parquet import BATCH_ROWS
from trackscore_tools.files.records import read_records


def videos(path):
    return {row["metadata"]["video_id"] for row in read_jsonl(path)}


def test_the_split_is_by_video_and_the_same_for_every_seed(tmp_path):
    for number in range(20):
        made.sa_v_json(tmp_path, f"sav_{number}", steps=2)
    sides = []
    for seed in (0, 1):
        result = run(
            "build",
            "sa-v",
            tmp_path,
            "--seed",
            seed,
            "--jobs=1",
            "-o=t",
            "--validation=v",
            "--validation-share=.3",
        )
        assert result.err.count("warning: pictures are missing") == 1
        sides.append((videos("t"), videos("v")))
    train, validation = sides[0]
    assert sides[1] == sides[0]
    # These may never change, or a new build would train on an earlier one's validation videos.
    assert validation == {f"sav_{number}" for number in (2, 3, 11, 12, 17, 19)}
    assert train == {f"sav_{number}" for number in range(20)} - validation


def test_mot17s_copies_of_one_video_stay_on_one_side(tmp_path):
    for name in (f"M-{number}-{detector}" for number in range(8) for detector in ("DPM", "SDP")):
        made.mot(tmp_path, ["1,1,0,0,9,9,1,1,1", "2,1,0,0,9,9,1,1,1"], name)
    run("build", "mot", tmp_path, "--jobs=1", "-o=t", "--validation=v", "--validation-share=.5")
    train, validation = ({name[:3] for name in videos(side)} for side in "tv")
    assert train and validation and train.isdisjoint(validation)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200],
        lambda text: "[]",
        lambda text: text.replace('"counts": "', '"counts": "9', 1),
        lambda text: text.replace('"video_width": 80.0', '"video_width": 81'),
    ],
)
def test_a_corrupt_file_is_named_and_the_rest_is_built(tmp_path, damage):
    made.sa_v_json(tmp_path, "sav_1", "auto")
    made.sa_v_json(tmp_path, "sav_3")
    for name in ("sav_1", "sav_2"):
        file = made.sa_v_json(tmp_path, name)
        file.write_text(damage(file.read_text()))
    result = run("build", "sa-v", tmp_path, "-o", "rows.jsonl")
    assert result.status == 1
    assert "sav_1_manual.json" in result.err and "sav_2_manual.json" in result.err
    assert videos("rows.jsonl") == {"sav_1", "sav_3"}


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_an_interrupted_build_leaves_the_earlier_output_alone(tmp_path, monkeypatch, name):
    made.sa_v_json(tmp_path / "in")
    made.sa_v_json(tmp_path / "in", "sav_2")
    (tmp_path / name).write_text("earlier")
    sample = tracking.sample_clips

    def interrupt(video, *arguments):
        if video.name == "sav_2":
            raise KeyboardInterrupt
        return sample(video, *arguments)

    monkeypatch.setattr(tracking, "sample_clips", interrupt)
    assert run("build", "sa-v", "in", "-o", name).status == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == [f".{name}.progress", "in", name]
    assert (tmp_path / name).read_text() == "earlier"


@pytest.mark.parametrize("layout", ["verl", "trl"])
def test_parquet_holds_the_same_rows_with_a_place_for_each_picture(tmp_path, layout):
    made.expressions(made.davis(tmp_path) / "meta_expressions.json", **{"the <image> in a <video>": 1})
    rows = build("davis", tmp_path)
    assert run("build", "davis", tmp_path, "--format", layout, "-o", "rows.parquet").status == 0
    stored = pq.read_table("rows.parquet").to_pylist()
    for row, item, record in zip(rows, stored, read_records("rows.parquet"), strict=True):
        paths, content = made.pictures(row), item["prompt"][0]["content"]
        del row["responses_create_params"]
        row["metadata"] |= {"pictures": paths} if layout == "verl" else {}
        assert json.loads(item["ground_truth"]) == row
        assert item["reward_model"] == {"style": "rule", "ground_truth": item["ground_truth"]}
        assert Encoder().read(record.fields).fields.items() >= row.items()
        if layout == "verl":
            assert (item["images"], content.count("<image>"), "<video>" in content) == (
                paths,
                len(paths),
                False,
            )
        else:
            assert [image["path"] for image in item["images"]] == paths
            assert [part["type"] for part in content] == ["text", "image"] * len(paths) + ["text"]


def written(layout, *prompts):
    """The rows of a file with one example for each list of parts."""
    with open_writer("rows", layout) as write:
        for parts in prompts:
            write(Example({"source_id": "a"}, [Message("user", parts)], "temporal", "made", "a", "[]"))
    return read_jsonl("rows") if layout in JSON_LINES else pq.read_table("rows").to_pylist()


def chat_in(row):
    return read_chat({"prompt": row.get("messages"), **row})


def test_easyr1_has_a_column_only_for_what_its_rows_show_and_never_both():
    pictured, filmed = [Picture("/a.jpg"), "Who?"], [VideoFile("/a.mp4"), "Who?"]
    assert list(written("easyr1", ["Who?"])[0]) == ["prompt", "data_source", "ground_truth"]
    assert [row["images"] for row in written("easyr1", ["Who?"], pictured)] == [[], ["/a.jpg"]]
    [row] = written("easyr1", filmed)
    assert ("images" in row, row["videos"]) == (False, ["/a.mp4"])
    with pytest.raises(UnfitLayout, match="EasyR1 would drop the videos"):
        written("easyr1", pictured, filmed)


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "easyr1"])
@pytest.mark.parametrize("before", [0, BATCH_ROWS + 1], ids=["first", "after a full batch"])
def test_a_video_keeps_its_place_and_changes_no_other_row(layout, before):
    picture = Picture("data:image/png;base64,AAAA")
    plain, filmed = ["See ", picture], ["In ", VideoFile("file:///a.mp4"), " is ", picture, "?"]
    alone = written(layout, *[plain] * before, plain)
    assert "videos" not in alone[0]
    *earlier, row, later = written(layout, *[plain] * before, filmed, plain)
    assert chat_in(row) == [Message("user", filmed)]
    assert chat_in(later) == [Message("user", plain)]
    no_videos = {} if layout in JSON_LINES else {"videos": []}
    assert earlier == [item | no_videos for item in alone[:-1]]


@pytest.mark.parametrize(
    ("layout", "column", "kind"),
    [("easyr1", "prompt", str), ("swift", "messages", list), ("slime", "prompt", list)],
)
def test_a_trainers_own_layout_has_a_mark_for_each_path(tmp_path, layout, column, kind):
    made.expressions(made.davis(tmp_path) / "meta_expressions.json", **{"the <image> in a box": 1})
    rows = build("davis", tmp_path)
    assert run("build", "davis", tmp_path, "--format", layout, "-o", "rows.parquet").status == 0
    stored = pq.read_table("rows.parquet").to_pylist()
    for row, item in zip(rows, stored, strict=True):
        assert set(item) == {column, "images", "data_source", "ground_truth"}
        assert type(item[column]) is kind
        assert item["images"] == made.pictures(row)
        assert str(item[column]).count("<image>") == len(item["images"]) > 0
        del row["responses_create_params"]
        row["metadata"] |= {} if layout == "swift" else {"pictures": item["images"]}
        assert json.loads(item["ground_truth"]) == row


def test_words_that_ms_swift_would_fill_in_are_no_marks():
    (row,) = written("swift", ["a <bbox> and a <ref-object>"])
    assert row["messages"] == [{"role": "user", "content": "a <bbox > and a <ref-object >"}]


def test_easyr1s_one_text_keeps_every_turn():
    chat = [Message("system", ["Be brief."]), Message("user", [Picture("/a.jpg"), "Who?"])]
    with open_writer("rows", "easyr1") as write:
        write(Example({"source_id": "a"}, chat, "mcqa", "made", "a", "A"))
    assert pq.read_table("rows")["prompt"].to_pylist() == ["Be brief.\n\n<image>Who?"]


def test_gym_eval_has_no_bare_path(tmp_path):
    Path("a.png").write_bytes(b"picture")
    (row,) = written("gym-eval", [Picture(str(tmp_path / "a.png")), VideoFile("/my films/a.mp4")])
    picture, video = row["responses_create_params"]["input"][0]["content"]
    assert picture["image_url"] == f"data:image/png;base64,{base64.b64encode(b'picture').decode()}"
    assert video == {"type": "input_video", "video_url": "file:///my%20films/a.mp4"}


def test_gym_eval_names_a_missing_picture_and_writes_nothing(tmp_path):
    result = run("build", "sa-v", made.sa_v_json(tmp_path), "--format=gym-eval", "-o=rows.jsonl")
    assert result.status == 2
    assert ".jpg: No such file or directory; --format gym-eval needs the pictures" in result.err
    assert not Path("rows.jsonl").exists()


def test_a_parquet_file_that_is_cut_short_is_an_error(tmp_path):
    run("build", "sa-v", made.sa_v_json(tmp_path), "-o", "rows.parquet")
    (tmp_path / "cut").write_bytes((tmp_path / "rows.parquet").read_bytes()[:-20])
    [record] = read_records("cut")
    assert "damaged" in record.error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format=verl"], "add -o FILE.parquet"),
        (["-o=a", "--validation=a"], "two outputs"),
        (["--validation-share=.2"], "needs --validation"),
        (["--frames=1"], "at least 2"),
        (["-o=sav_1_manual.json"], "is the input"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(tmp_path, flags, message):
    result = run("build", "sa-v", made.sa_v_json(tmp_path), *flags)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
