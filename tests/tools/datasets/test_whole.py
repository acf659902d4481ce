"""`build --whole`, `import` and `score` on tiny benchmarks whose figures can be worked out by hand."""

import json

import numpy as np
import pytest
from PIL import Image

from benchmarks.dense import j_and_f
from tests.support.shared import read_jsonl
from tests.tools.datasets import sources as made
from tests.tools.datasets.sources import build, rle, run, save, write_json, write_lines
from tests.tools.datasets.wholes import Route, got10k, label_pngs, lasot_kit, write_text

BOX, FAR, NOTHING = [10, 10, 40, 40], [200, 10, 40, 40], ["nan"] * 4


@pytest.fixture
def route(tmp_path, server):
    return Route(tmp_path, server.target)


@pytest.mark.parametrize(
    ("truth", "absent", "said", "success", "precision"),
    [
        # No IoU is above the last threshold, which is 1. The first box is never the tracker's.
        ([BOX, BOX], (), [FAR, BOX], 20 / 21, 1),
        ([BOX, BOX], [1], [BOX, BOX], 20 / 42, 1 / 2),
        ([BOX, FAR, FAR, FAR], (), [BOX, FAR, NOTHING, [1, 1, 0, 5]], 20 / 21, 1),
        ([BOX, [0, 10, 40, 40]], (), [BOX, FAR], 20 / 42, 1),
        # An IoU of exactly 0.5 is not above 0.5, and 20 pixels are near.
        ([BOX, [10, 10, 80, 40]], (), [BOX, BOX, FAR], (20 + 10) / 42, 1),
        ([BOX, [1990, 5, 40, 40]], (), [BOX, [1990, -5, 40, 40]], (20 + 12) / 42, 1),
    ],
)
def test_lasots_rules(tmp_path, route, truth, absent, said, success, precision):
    assert (
        "have no prompt for a model" in route.build("lasot", lasot_kit(tmp_path, "cat-1", truth, absent)).err
    )
    results = write_text(tmp_path / "results/cat-1.txt", said)
    assert route.figures(results, "success_auc", "precision") == pytest.approx([success, precision])


def test_a_missing_sequence_counts_as_0_and_is_counted(tmp_path, route):
    for name in ("cat-1", "cat-2", "dog-1"):
        annos = lasot_kit(tmp_path, name, [BOX, BOX])
    route.build("lasot", annos)
    for name in ("cat-1", "dog-1"):
        write_text(tmp_path / f"results/{name}.txt", [BOX, BOX])
    assert "results are missing for 1" in route.take(tmp_path / "results", status=1).err
    write_text(tmp_path / "results/cat-2.txt", [])
    assert "cat-2.txt is empty" in route.take(tmp_path / "results", status=1).err
    summary = route.score("--by=category")
    assert summary["tasks"]["tracks/box"]["precision"] == pytest.approx(2 / 3)
    assert {value: tasks["tracks/box"]["precision"] for value, tasks in summary["by"].items()} == {
        "cat": 0.5,
        "dog": 1,
    }
    assert summary["counts"]["tasks"]["tracks/box"]["missing"] == 1
    assert "missing or unreadable, counted as 0: 1" in route.printed


@pytest.mark.parametrize(
    ("lines", "cause"), [([BOX], "it has 1 lines"), ([BOX, "oops"], "cat-1.txt, line 2")]
)
def test_damaged_results_leave_their_benchmark_without_figures(tmp_path, route, lines, cause):
    for name in ("cat-1", "dog-1"):
        annos = lasot_kit(tmp_path, name, [BOX, BOX])
        write_text(tmp_path / f"results/{name}.txt", lines if name == "cat-1" else [BOX, BOX])
    route.build("lasot", annos)
    assert cause in route.take(tmp_path / "results", status=1).err
    summary = route.score("--by=category", status=1)
    assert "precision" not in summary["tasks"]["tracks/box"]
    assert cause in summary["left_out"]["tasks"]["tracks/box"]["precision"]
    assert summary["by"]["dog"]["tracks/box"]["precision"] == 1
    assert "left out success_auc, precision, norm_precision: a row was not scored" in route.printed


def test_got10ks_rules(tmp_path, route):
    # The covered frame does not count, and the one that only absence.label flags does.
    got10k(tmp_path / "val", "a", [BOX, BOX, BOX, [280, 10, 40, 40]], covered=[1], absent=[2])
    got10k(tmp_path / "val", "b", [BOX, [0, 10, 40, 40]])
    route.build("got10k", tmp_path / "val")
    runs = {
        # IoUs of 0.5, and of 1 once both are clipped. Then a lost object, whose last box is not kept.
        "a/a_001": [FAR, FAR, [10, 10, 20, 40], [280, 10, 90, 40]],
        "a/a_002": [BOX, BOX, [10, 10, 30, 40], NOTHING],
        # The kit moves a box into the picture, and does not cut it.
        "b/b_001": [BOX, [-20, 10, 40, 40]],
        "b/b_002": [BOX, FAR],
        "b/b_time": [0.1, 0.1],
    }
    for name, boxes in runs.items():
        write_text(tmp_path / f"results/{name}.txt", boxes)
    names = "ao", "sr@0.5", "sr@0.75"
    assert route.figures(tmp_path / "results", *names) == pytest.approx([3.25 / 6, 3 / 6, 2 / 6])
    route.take(tmp_path / "results/a", status=1)
    assert route.score()["tasks"]["tracks/box"]["ao"] == pytest.approx(2.25 / 6)


def test_got10ks_figures_need_the_pictures_size(tmp_path, route):
    (got10k(tmp_path, "a", [BOX, BOX]) / "a/meta_info.ini").unlink()
    route.build("got10k", tmp_path / "a")
    route.take(write_text(tmp_path / "results/a.txt", [BOX, BOX]))
    assert "the kit clips boxes to the picture" in route.score()["left_out"]["tasks"]["tracks/box"]["ao"]


def test_sampled_rows_take_single_object_results_and_a_missing_video_stays_in_the_mean(tmp_path, route):
    for name in "ab":
        got10k(tmp_path / "data", name, [[10 + step, 10, 40, 40] for step in range(9)])
    write_lines(route.rows, build("got10k", tmp_path / "data", "--frames=3", "--rows-per-video=2"))
    write_text(tmp_path / "results/a.txt", [[10 + step, 10, 40, 40] for step in range(9)])
    route.take(tmp_path / "results", status=1)
    assert route.score()["tasks"]["tracks/box"]["reward"] == 0.5


def test_a_whole_sequence_keeps_the_frames_whose_pictures_are_missing(tmp_path, route):
    save(Image.new("RGB", (300, 70)), got10k(tmp_path, "a", [[10.4, 10, 40, 40]] * 4) / "a/00000001.jpg")
    route.build("got10k", tmp_path / "a", "--answer-format=qwen2.5-vl")
    [row] = read_jsonl(route.rows)
    assert [target["bbox"][0] for target in row["objects"][0]["targets"]] == [pytest.approx(10.4 / 0.3)] * 3
    assert len(made.pictures(row)) == 4 and made.prompt_gives(row, 1, 11, 8, 52, 40)


def test_whole_rows_are_of_the_held_out_split_and_never_go_to_a_file_for_training(tmp_path, route):
    for name in ("a", "b"):
        made.davis(tmp_path / "davis", name, range(3))
    write_text(tmp_path / "davis/ImageSets/2017/val.txt", ["b"])
    route.build("davis", tmp_path / "davis")
    assert [row["metadata"]["video_id"] for row in read_jsonl(route.rows)] == ["b"]
    run("build", "davis", tmp_path / "davis", "--whole", "-o", tmp_path / "train.jsonl")
    assert [row["metadata"]["video_id"] for row in read_jsonl(tmp_path / "train.jsonl")] == ["a"]


def means(true, said):
    """J and F by object, of bitmaps by object and frame."""
    return np.mean([np.mean([*map(j_and_f, *pair)], axis=0) for pair in zip(true, said, strict=True)], axis=0)


def test_davis_counts_the_first_frames_objects_without_the_end_frames(tmp_path, route):
    true, said = (
        np.array([made.ring(s + shift) + 2 * made.block(s + shift) for s in range(2, 8)]) for shift in (0, 2)
    )
    true[:, -2:], said[:, -1], true[2:, :3, :3], said[[0, -1]] = 255, 1, 3, 0
    label_pngs(tmp_path / "davis/Annotations/480p/a", true)
    route.build("davis", tmp_path / "davis")
    assert len(read_jsonl(route.rows)[0]["objects"]) == 3
    (label_pngs(tmp_path / "results/a", said) / "00005.png").unlink()
    j, f = means(*([side[1:-1] == id_ for id_ in (1, 2)] for side in (true, said)))
    assert route.figures(tmp_path / "results", "j", "f", "j&f") == pytest.approx([j, f, (j + f) / 2])
    for damage, cause in (
        (lambda file: save(made.palette_png(said[1] * 4), file), "have an object 4"),
        (lambda file: save(made.palette_png(said[1, ::2, ::2]), file), "the mask is 40 x 24"),
        (lambda file: file.unlink(), "lacks the masks of 1 frames"),
    ):
        damage(tmp_path / "results/a/00001.png")
        assert cause in route.take(tmp_path / "results", status=1).err


def test_an_object_that_appears_later_counts_from_then_on(tmp_path, route):
    route.build("sa-v", made.sa_v_json(tmp_path, steps=6))
    for name, shape in enumerate((made.ring, made.block)):
        for step in range(2 * name, 6):
            bitmap = shape(step) & (step != 3 or not name)
            save(Image.fromarray(bitmap), tmp_path / f"results/sav_1/{name:03d}/{4 * step:05d}.png")
    assert route.figures(tmp_path / "results", "j") == [(1 + 1 / 2) / 2]


def test_mevis_counts_every_expression_and_frame_and_a_missing_one_as_0(tmp_path, route):
    shapes = {"7": [made.ring(s) for s in range(4)], "8": [made.block(s) for s in range(4)]}
    write_json(
        tmp_path / "mask_dict.json", {k: [rle(b) if b.any() else None for b in v] for k, v in shapes.items()}
    )
    texts = {"0": ("both", [7, 8]), "1": ("it", [8]), "2": ("it", [7]), "3": ("unanswered", [8])}
    listed = {id_: {"exp": text, "anno_id": ids} for id_, (text, ids) in texts.items()}
    video = {"frames": [f"{n:05d}" for n in range(4)], "expressions": listed}
    route.build("mevis", write_json(tmp_path / "meta_expressions.json", {"videos": {"v": video}}))
    said = {"0": shapes["7"], "1": shapes["8"], "2": [made.ring(s + 1) for s in range(4)]}
    for id_, bitmaps in said.items():
        for number, bitmap in enumerate(bitmaps):
            save(
                Image.fromarray(bitmap * np.uint8(90)).convert("RGB"),
                tmp_path / f"out/v/{id_}/{number:05d}.png",
            )
    route.take(tmp_path / "out", status=1)
    true = [np.logical_or(*shapes.values()), shapes["8"], shapes["7"]]
    found = route.score()["tasks"]["tracks/mask"]
    assert [found["j"], found["f"]] == pytest.approx(means(true, said.values()) * 3 / 4)

    route.build("mevis", tmp_path, "--task=seg")
    assert run("audit", route.rows, "--answers", route.answers).status == 0
    assert "these are seg rows" in route.score()["left_out"]["tasks"]["tracks/seg"]["j&f"]


@pytest.mark.parametrize("task", ["mask", "ref_box"])
def test_json_results_are_matched_to_whole_rows(tmp_path, route, task):
    truth = write_json(tmp_path / "truth.json", made.sa_co())
    route.build("youtube-vis", truth, f"--task={task}")
    assert route.figures(truth, "reward", "j&f" if task == "mask" else "hota") == pytest.approx([1, 1])


def test_a_sequence_over_a_servers_limits_is_built_and_named(tmp_path, route):
    folder = made.mot(tmp_path, [f"1,{id_},5,5,9,9,1,1,1" for id_ in range(300)])
    assert "has 300 objects: to score it, raise limits.max_objects" in route.build("mot", folder).err
    route.take(folder / "gt/gt.txt")
    assert "limits.max_objects" in route.score(status=1)["left_out"]["tasks"]["tracks/ref_box"]["hota"]
    route.flags = ["--config", write_text(tmp_path / "large.toml", ["[limits]", "max_objects = 300"])]
    assert route.score()["tasks"]["tracks/ref_box"]["mota"] == 1


@pytest.mark.parametrize(
    ("source", "flag", "words"),
    [
        ("davis", "--stride=2", "--whole takes no --stride"),
        ("davis", "--validation=held.jsonl", "--whole takes no --validation"),
        ("davis", "--task=pt", "gives rows of one task: mask or seg"),
        ("davis", "--answer-format=qwen", "qwen has no mask"),
        ("mot", "--answer-format=boxes", "follows one object"),
        ("coco", "--jobs=1", "mAP"),
        ("qa", "--jobs=1", "qa takes no --whole"),
    ],
)
def test_what_would_not_be_whole_is_refused(tmp_path, source, flag, words):
    result = run("build", source, tmp_path, "--whole", flag)
    assert result.status == 2 and words in result.err


def test_whole_rows_pass_the_audit(tmp_path, route):
    route.build("mot", made.mot(tmp_path, ["1,1,-20.5,5,90,9,1,1,1", "3,1,190.25,5,90,9,1,1,0"]))
    report = json.loads(run("audit", route.rows, "--json").out)
    assert (report["rows"], report["solvable"]) == (1, 1)
