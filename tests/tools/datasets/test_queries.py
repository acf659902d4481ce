import json

import numpy as np
import pytest
from PIL import Image

from tests.support.rows import rewards
from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import build, run, write_json, write_lines

LINES = "AB12 0.5 1.5##a person  sits.\r\n\r\nAB12 1.0 2.5##a person ## stands.\r\n"


def parts(row):
    return row["responses_create_params"]["input"][0]["content"]


@pytest.fixture
def charades(tmp_path):
    (tmp_path / "charades_sta_test.txt").write_text(LINES)
    (tmp_path / "Charades_v1_test.csv").write_text('id,script,length\nAB12,"Sits, then\nstands",2.0\n')
    return tmp_path / "charades_sta_test.txt"


def test_the_three_temporal_sources_give_the_same_rows(charades, tmp_path):
    spans, texts = [[0.5, 1.5], [1.0, 2.5]], ["a person sits.", "a person ## stands."]
    as_json = write_json(
        tmp_path / "val.json", {"AB12": {"duration": 2, "timestamps": spans, "sentences": texts}}
    )
    lines = [
        {"qid": n, "query": texts[n], "vid": "AB12", "duration": 2, "relevant_windows": [spans[n]]}
        for n in (0, 1)
    ]
    for source, path in (
        ("charades", charades),
        ("activitynet", as_json),
        ("qvhighlights", write_lines(tmp_path / "val.jsonl", lines)),
    ):
        rows = build(source, path)
        assert [(r["source_id"], r["spans"], r["duration"], r["metadata"]["query"]) for r in rows] == [
            (f"AB12:{n}", [spans[n]], 2, texts[n]) for n in (0, 1)
        ]


@pytest.mark.parametrize("name", ["AB12.mp4", "deep/AB12.mkv"])
def test_each_frame_is_the_one_on_show_at_its_stated_time(charades, tmp_path, name):
    (tmp_path / "videos/deep").mkdir(parents=True)
    made.movie(tmp_path / "videos" / name, frames=48)
    row = build("charades", charades, "--videos-dir", tmp_path / "videos", "--frames=4")[0]
    assert [part["text"] for part in parts(row)[:-1:2]] == [f"<{t} seconds>" for t in (0.2, 0.8, 1.2, 1.8)]
    # Frame n of the film has the grey value 5n.
    greys = [np.asarray(Image.open(path)).mean() / 5 for path in made.pictures(row)]
    assert greys == pytest.approx([4, 19, 28, 43], abs=0.5)


def test_a_temporal_prompt_gives_the_length_and_the_query_and_earns_nothing_itself(charades, client):
    row = build("charades", charades)[0]
    asked = parts(row)[-1]["text"]
    assert "2.0" in asked and "a person sits." in asked
    assert rewards(client.score(row, [asked])) == [0]


def test_rows_can_name_the_video_file(charades, tmp_path):
    made.movie(tmp_path / "AB12.mp4", frames=48)
    result = run("build", "charades", charades, "--video-files")
    assert "warning" not in result.err and not (tmp_path / "frames").exists()
    assert [parts(row)[0] for row in result.rows] == [
        {"type": "input_video", "video_url": f"{tmp_path}/AB12.mp4"}
    ] * 2


def test_a_question_keeps_its_video(tmp_path):
    question = {"prompt": "<video>How many?", "videos": ["a.mp4"], "reward_model": {"ground_truth": "3"}}
    result = run("build", "qa", write_lines(tmp_path / "qa.jsonl", [question]))
    assert parts(result.rows[0])[0] == {"type": "input_video", "video_url": f"{tmp_path}/a.mp4"}
    assert "videos are missing" in result.err


def test_without_a_length_no_frames_are_guessed_and_a_video_of_another_length_is_refused(charades, tmp_path):
    (tmp_path / "Charades_v1_test.csv").unlink()
    assert all("duration" not in row and not made.pictures(row) for row in build("charades", charades))
    made.movie(tmp_path / "AB12.mp4", frames=48)
    assert [row["duration"] for row in build("charades", charades)] == [2, 2]
    (tmp_path / "Charades_v1_test.csv").write_text("id,length\nAB12,30\n")
    assert "it lasts 2.0 s, and the annotations say 30 s" in run("build", "charades", charades).err


def test_a_bad_line_is_named_and_costs_only_itself(charades):
    charades.write_text(LINES + "AB12 2 1##backwards\nAB12 1,5 2##a comma\nAB12##no times\n")
    result = run("build", "charades", charades)
    assert (result.status, len(result.rows)) == (1, 2)
    assert (
        "line 5: a time must be a number such as 12.5, not '1,5'" in result.err and "line 6: " in result.err
    )
    assert "does not end after it starts: 1" in result.err


def captions(tmp_path, name, spans, **more):
    entry = {"timestamps": spans, "sentences": ["?"] * len(spans), **more}
    return write_json(tmp_path / name, {"v": entry})


def test_a_span_is_clipped_at_0_always_and_at_the_videos_end_for_training(tmp_path):
    spans = [[-0.2, 3], [8, 11.5], [10, 11], [-2, -1]]
    training = run("build", "activitynet", captions(tmp_path, "train.json", spans, duration=10))
    assert [row["spans"] for row in training.rows] == [[[0, 3]], [[8, 10]]]
    assert "after the end of their video: 1" in training.err and "lies before 0" in training.err
    benchmark = build("activitynet", captions(tmp_path, "val_2.json", spans, duration=10))
    assert [row["spans"] for row in benchmark] == [[[0, 3]], [[8, 11.5]], [[10, 11]]]


@pytest.mark.parametrize(
    ("span", "more"),
    [
        ([60, 240], {"fps": 30, "num_frames": 1800}),
        ([60, 240], {"fps": 30, "duration": 60}),
        ([2, 8], {"fps": 30, "num_frames": 1800, "duration": 60}),
    ],
)
def test_spans_that_count_frames_become_seconds(tmp_path, span, more):
    [row] = build("activitynet", captions(tmp_path, "a.json", [span], **more))
    assert (row["spans"], row["duration"]) == ([[2, 8]], 60)


@pytest.mark.parametrize(
    ("more", "cause"), [({"fps": 30}, "may be frames or seconds"), ({"duration": 60}, "are not seconds")]
)
def test_spans_in_an_unknown_unit_are_refused(tmp_path, more, cause):
    result = run("build", "activitynet", captions(tmp_path, "a.json", [[30, 240]], **more))
    assert (
        (result.status, result.rows) == (1, []) and "a.json, video v: " in result.err and cause in result.err
    )


@pytest.mark.parametrize(
    ("name", "file"),
    [("a.avi", "a.avi"), ("a.mov", "a.mkv"), ("b.1", "b.1.mp4"), ("two/c", "two/c.mp4"), ("c", "val/c.mp4")],
)
def test_a_video_is_found_under_the_name_that_the_annotations_give(tmp_path, name, file):
    for other in ("a.avi", "b.mp4", "one/c.mp4", "train/c.mp4", file):
        if name != "a.mov" or other == file:
            (tmp_path / other).parent.mkdir(exist_ok=True)
            made.movie(tmp_path / other, frames=2)
    (tmp_path / "val.txt").write_text(f"{name} 0 0.05##it moves")
    [row] = build("charades", tmp_path / "val.txt", "--video-files")
    assert parts(row)[0]["video_url"] == str(tmp_path / file)


def test_clips_of_one_long_video_stay_on_one_side_of_the_split(tmp_path):
    lines = [
        {"qid": 1, "query": "?", "vid": f"v{video}_{start}.0_{start + 150}.0", "relevant_windows": [[0, 2]]}
        for video in range(20)
        for start in (60, 210)
    ]
    file = write_lines(tmp_path / "train.jsonl", lines)
    rows = build(
        "qvhighlights", file, "--jobs=1", "--validation", tmp_path / "val.out", "--validation-share=0.5"
    )
    names = [row["metadata"]["video_id"].partition("_")[0] for row in rows]
    assert len(names) == 22 and all(names.count(name) == 2 for name in names)


@pytest.fixture
def vue(tmp_path):
    (tmp_path / "query.csv").write_text('query_id,query_text,video_id\nq,"the man, left",v\n')
    (tmp_path / "video.csv").write_text("video_id,video_duration\nv,60.5\n")
    boxes = [
        "20000,0.1,0.2,0.3,0.4",
        "20400,0,0,1,1",
        "20500,0.3,0.4,0.1,-0.2",
        "22000,0.5,0,0.5,1",
        "23000,0,0,1,1",
    ]
    (tmp_path / "tubes.csv").write_text(
        "query_id,time_ms,x0,y0,x1,y1\n" + "".join(f"q,{box}\n" for box in boxes)
    )
    return tmp_path


def test_a_tube_in_a_video_file_has_a_target_at_each_of_its_seconds(vue, client):
    [row] = build("vue-stg", vue, "--video-files", "--answer-format=boxes")
    boxes = {target["frame"]: target["bbox"] for target in row["objects"][0]["targets"]}
    assert boxes == {20: [100, 200, 300, 400], 21: [100, 0, 300, 400], 23: [0, 0, 1000, 1000]}
    assert rewards(client.score(row, [json.dumps({"boxes": boxes | {24: boxes[23]}})])) == [3 / 4]


@pytest.mark.parametrize("delimiter", [";", "\t", ", "])
def test_a_table_may_have_a_title_and_another_delimiter_and_its_lines_keep_their_numbers(vue, delimiter):
    plain, tubes = build("vue-stg", vue), vue / "tubes.csv"
    tubes.write_text("Tubes, final\n\n" + f"{tubes.read_text()}other,x,0,0,1,1\n".replace(",", delimiter))
    result = run("build", "vue-stg", vue)
    assert result.rows == plain and "tubes.csv, line 9: time_ms must be a number" in result.err


def test_text_in_another_encoding_is_named_by_its_line(charades):
    charades.write_bytes((LINES + "AB12 0 1##a café\n").encode("cp1252"))
    result = run("build", "charades", charades)
    assert result.status == 1 and "charades_sta_test.txt, line 4: the text is not valid UTF-8" in result.err


def test_a_tubes_frames_show_it_at_no_fixed_place_among_others(vue):
    starts = set()
    for seed in range(8):
        [row] = build("vue-stg", vue, "--answer-format=qwen", f"--seed={seed}")
        seconds = [time["seconds"] for time in row["frame_times"]]
        targets = row["objects"][0]["targets"]
        assert [time for time, target in zip(seconds, targets, strict=True) if target["visible"]] == [
            20,
            21,
            23,
        ]
        assert (len(seconds), row["reward_rule"], len(made.pictures(row))) == (8, "viou", 8)
        starts.add(seconds[0])
    assert len(starts) > 2 and starts <= set(range(16, 21))


@pytest.mark.parametrize(
    "version",
    [
        {"caption": "He waves.", "width": 200, "height": 100},
        {"English": "He waves.", "img_size": [100, 200, 3]},
    ],
)
def test_hc_stvg_gives_the_box_of_each_whole_second(tmp_path, version):
    # At 25 frames a second, counted from 1, seconds 1 and 2 are frames 26 and 51.
    clip = {"img_num": 500, "st_frame": 20, "bbox": [[n, 10, 20, 30] for n in range(20, 60)], **version}
    [row] = build("hc-stvg", write_json(tmp_path / "test.json", {"7_film.mkv": clip}), "--video-files")
    boxes = {target["frame"]: target["bbox"] for target in row["objects"][0]["targets"]}
    assert boxes == {1: [130, 100, 230, 400], 2: [255, 100, 355, 400]}
    assert (row["metadata"]["video_id"], row["metadata"]["query"]) == ("7_film", "He waves.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["charades", "--answer-format=qwen"], "charades takes no --answer-format"),
        (["vue-stg", "--task=pt"], "gives only ref_box rows"),
        (["vue-stg", "--answer-format=molmo"], "molmo has no box"),
        (["vue-stg", "--video-files", "--answer-format=qwen2.5-vl"], "the trainer sizes the frames"),
        (["davis", "--video-files"], "davis takes no --video-files"),
        (["activitynet"], "no videos found"),
    ],
)
def test_a_wrong_call_says_why(vue, arguments, message):
    result = run("build", arguments[0], vue, *arguments[1:])
    assert result.status == 2 and message in result.err
