"""A dataset's own split wins, in every source."""

from pathlib import Path

import pytest

from tests.support.shared import read_jsonl, shared
from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import build, run, write_json, write_lines
from trackscore_tools.datasets.splits import side_by_path

BOXES = ["1,1,11,11,20,20,1,1,1", "2,1,11,11,20,20,1,1,1"]


def charades(root, split, names):
    (root / f"charades_sta_{split}.txt").write_text("".join(f"{name} 1 2##it moves\n" for name in names))


def activitynet(root, split, names):
    write_json(
        root / f"{split}_1.json", {name: {"timestamps": [[1, 2]], "sentences": ["?"]} for name in names}
    )


def qvhighlights(root, split, names):
    lines = [{"qid": 1, "query": "?", "vid": name, "relevant_windows": [[0, 2]]} for name in names]
    write_lines(root / f"highlight_{split}_release.jsonl", lines)


def hc_stvg(root, split, names):
    clip = {"img_num": 500, "st_frame": 1, "bbox": [[1, 1, 9, 9]], "caption": "?", "width": 20, "height": 10}
    write_json(root / f"{split}_v2.json", {f"{name}.mp4": clip for name in names})


def vue_stg(root, split, names):
    (root / split).mkdir()
    (root / split / "query.csv").write_text(
        "query_id,query_text,video_id" + "".join(f"\n{n},?,{n}" for n in names)
    )
    (root / split / "tubes.csv").write_text(
        "query_id,time_ms,x0,y0,x1,y1" + "".join(f"\n{n},0,0,0,1,1" for n in names)
    )


def qa(root, split, names):
    lines = [{"prompt": name, "reward_model": {"ground_truth": "3"}} for name in names]
    write_lines(root / f"{split}-00000-of-00001.jsonl", lines)


def mot(root, split, names):
    for name in names:
        made.mot(root / split, BOXES, name)


def sa_v(root, split, names):
    for name in names:
        made.sa_v_json(root / f"sav_{split}", name, steps=2)


def names_in(rows):
    return {row.get("question") or row["metadata"]["video_id"] for row in rows}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.mark.parametrize("write", [charades, activitynet, qvhighlights, hc_stvg, vue_stg, qa, mot, sa_v])
def test_no_call_puts_a_test_video_among_the_training_rows(root, write):
    call = [write.__name__.replace("_", "-"), root]
    write(root, "test", "xyz")
    alone = run("build", *call)
    assert names_in(alone.rows) == set("xyz") and "for evaluation" in alone.err
    assert run("build", *call, "-o", "train.jsonl").status == 2 and not Path("train.jsonl").exists()
    divided = run("build", *call, "--validation=held.jsonl")
    assert divided.rows == [] and "the train side is empty" in divided.err

    write(root, "train", "abc")
    assert names_in(build(*call)) == set("abc")
    assert names_in(build(*call, "--validation=held.jsonl", "--validation-share=0.99")) == set("abc")
    assert names_in(read_jsonl("held.jsonl")) == set("xyz")


def test_a_video_on_both_sides_is_held_out_with_the_benchmarks_queries_alone(root):
    charades(root, "train", "abx")
    charades(root, "test", "x")
    result = run("build", "charades", root, "--validation=held.jsonl")
    assert (names_in(result.rows), len(read_jsonl("held.jsonl"))) == (set("ab"), 1)
    assert "a video that is also held out: 1" in result.err


def test_charades_own_tables_tell_the_split_where_the_queries_file_does_not(root):
    charades(root, "all", "ax")
    (root / "Charades_v1_test.csv").write_text("id,length\nx,9\n")
    assert names_in(build("charades", root)) == {"a"}


@pytest.mark.parametrize(
    ("root", "where", "is_held_out"),
    [
        ("valid_u", "meta_expressions.json", True),
        ("test_run", "captions.json", None),
        ("dev", "captions.json", None),
        ("test", "charades_sta_train.txt", False),
        ("data", "val/train/", True),
        ("valid", "Annotations/train/", True),
        ("data", "train/crash-test/", False),
        ("data", "instances_val2017.json", True),
        ("data", "x3Val9Kq/", None),
    ],
)
def test_which_name_in_a_path_tells_the_split(tmp_path, root, where, is_held_out):
    path = tmp_path / root / where
    (path if where.endswith("/") else path.parent).mkdir(parents=True)
    assert side_by_path(path, tmp_path / root) is is_held_out


@pytest.mark.parametrize(
    ("source", "file", "count"),
    [
        ("activitynet", "temporal/charades_sta_test.json", 3720),
        ("qvhighlights", "qvhighlights/highlight_val_release.jsonl", 1550),
    ],
)
def test_the_real_benchmarks_go_whole_to_validation(source, file, count):
    result = run(
        "build", source, shared(f"data/{file}"), "--video-files", "--jobs=1", "--validation=held.jsonl"
    )
    assert (result.rows, len(read_jsonl("held.jsonl"))) == ([], count)
