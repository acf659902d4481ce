"""`trackscore import`: ordinary trackers' files as rollouts."""

import pytest

from tests.support.shared import read_jsonl, shared
from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import build, run, write_json, write_lines

TRUTH = [
    f"{n},{id_},{10 * n + 90 * id_ - 109},11,40,20,1,1,{int(n != 3 or id_ == 1)}"
    for n in range(1, 7)
    for id_ in (1, 2)
]


@pytest.fixture
def earned(tmp_path, client):
    def earned(rows, results):
        result = run("import", write_lines(tmp_path / "rows.jsonl", rows), results)
        assert (result.status, len(result.rows)) == (0, len(rows)), result.err
        return [client.score(row, row["completions"])[0].reward for row in result.rows]

    return earned


@pytest.mark.parametrize("name", ["tracks", "qwen2.5-vl", "gemini", "boxes"])
def test_mots_truth_scores_as_a_perfect_answer(tmp_path, earned, name):
    folder = made.mot(tmp_path, TRUTH)
    rows = build("mot", folder, "--frames=3", f"--answer-format={name}")
    assert earned(rows, folder / "gt/gt.txt") == pytest.approx([1] * len(rows))


def test_a_tracker_is_matched_by_place_and_not_by_id_and_pays_for_a_switch(tmp_path, earned):
    rows = build("mot", made.mot(tmp_path, TRUTH[::2]), "--stride=1")
    lines = [line.split(",") for line in TRUTH[::2]]
    results = [
        ",".join([cells[0], "7" if int(cells[0]) < 4 else "1", *cells[2:6], "0.9,-1,-1,-1"])
        for cells in lines
    ]
    (tmp_path / "results").mkdir()
    (tmp_path / "results/SEQ-01.txt").write_text("\n".join(results))
    assert earned(rows, tmp_path / "results") == [2 / 5]
    (tmp_path / "results/SEQ-01.txt").rename(tmp_path / "results/other.txt")
    result = run("import", tmp_path / "rows.jsonl", tmp_path / "results")
    assert (result.status, result.out) == (1, "") and "they belong in a file SEQ-01.txt" in result.err


def tracker(folder, lines):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SEQ-01.txt").write_text("\n".join(lines))
    return folder


@pytest.mark.parametrize("ending", ["0", "-1", "0,-1,-1,-1", "0.9,0,0"])
def test_nothing_after_a_results_box_drops_it(tmp_path, earned, ending):
    rows = build("mot", made.mot(tmp_path, TRUTH[::2]))
    lines = [f"{line.rsplit(',', 3)[0]},{ending}" for line in TRUTH[::2]]
    assert earned(rows, tracker(tmp_path / "results", lines)) == [1]


def test_the_truth_stands_in_only_where_a_folder_has_no_results(tmp_path, earned):
    folder = made.mot(tmp_path / "data", TRUTH[::2])
    rows = build("mot", folder, "--stride=1")
    (folder / "det.txt").write_text("1,-1,5,5,9,9,0.9\n")
    (folder / "gt/labels.txt").write_text("person\n")
    assert earned(rows, tmp_path / "data") == [1]
    tracker(tmp_path / "data/trackers/one", TRUTH[:6:2])
    assert earned(rows, tmp_path / "data") == [2 / 5]
    tracker(tmp_path / "data/trackers/two", TRUTH)
    result = run("import", tmp_path / "rows.jsonl", tmp_path / "data")
    assert (result.status, result.out) == (1, "") and "two/SEQ-01.txt are for one video" in result.err


def test_a_damaged_file_of_results_is_named_and_costs_only_its_own_rows(tmp_path):
    for name in ("SEQ-01", "SEQ-02"):
        made.mot(tmp_path / "data", TRUTH[::2], name)
    rows = write_lines(tmp_path / "rows.jsonl", build("mot", tmp_path / "data"))
    results = tracker(tmp_path / "results", [*TRUTH, "7,1,oops"])
    (results / "SEQ-02.txt").write_text("\n".join(TRUTH))
    result = run("import", rows, results)
    assert (result.status, [row["metadata"]["video_id"] for row in result.rows]) == (1, ["SEQ-02"])
    assert "SEQ-01.txt, line 13: " in result.err


@pytest.mark.parametrize(
    ("split", "flags", "is_kept"),
    [
        ("train", [], False),
        ("val", [], True),
        ("train", ["--validation=held.jsonl", "--validation-share=0.999"], True),
    ],
)
def test_a_covered_box_is_hidden_for_training_and_stays_for_evaluation(
    tmp_path, earned, split, flags, is_kept
):
    folder = made.mot(tmp_path / split, TRUTH[1::2])
    result = run("build", "mot", folder, "--frames=2", "--stride=1", *flags)
    rows = read_jsonl("held.jsonl") if flags else result.rows
    seen = {
        tuple(row["metadata"]["frame_numbers"]): row["objects"][0]["targets"][0]["visible"] for row in rows
    }
    # It is never the reference, and a row needs an object that is seen again.
    assert seen == dict.fromkeys([(1, 2), (4, 5), (5, 6)] + [(2, 3)] * is_kept, True)
    rows += build("mot", folder, "--frames=6", "--stride=1")
    assert rows[-1]["objects"][0]["targets"][1]["visible"] == (split == "val")
    assert earned(rows, folder / "gt/gt.txt") == [1] * len(rows)


def test_predictions_at_another_scale_count_by_their_phrase_and_score(tmp_path, earned):
    truth = write_json(tmp_path / "truth.json", made.sa_co())
    rows = build(
        "youtube-vis",
        truth,
        *(f"--task={task}" for task in ("pt", "box", "ref", "ref_box")),
        "--rows-per-video=24",
    )
    assert earned(rows, truth) == [1] * len(rows)

    def track(shape, category, score):
        doubled = (shape(step).repeat(2, 0).repeat(2, 1) for step in range(10))
        return {
            "video_id": 7,
            "category_id": category,
            "score": score,
            "segmentations": list(map(made.rle, doubled)),
        }

    tracks = [track(made.block, 1, 0.6), track(made.ring, 1, 0.9), track(made.ring, 2, 0.1)]
    assert earned(rows, write_json(tmp_path / "results.json", tracks)) == [1] * len(rows)
    tracks[2]["score"] = 0.8
    rewards = earned(rows, write_json(tmp_path / "results.json", tracks))
    assert rewards == [row["metadata"].get("query") != "a giraffe" for row in rows]


@pytest.mark.parametrize(
    ("source", "truth"),
    [("mot", "mot17/MOT17-09-SDP/gt/gt.txt"), ("youtube-vis", "sa-co/toy_saco_veval_sav_test_gt.json")],
)
def test_real_truth_scores_as_a_perfect_answer(earned, source, truth):
    rows = build(source, shared(f"data/{truth}"), "--rows-per-video=18")
    assert earned(rows, shared(f"data/{truth}")) == [1] * len(rows)
