"""`trackscore import`: ordinary trackers' files as rollouts."""

import pytest

from tests.server.build import sources as made
from tests.server.build.sources import build, run, write_json, write_lines
from tests.support.shared import shared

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
