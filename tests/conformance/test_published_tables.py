"""Papers' figures, to the fourth place, through `build --whole`, `import` and `score`."""

import gzip
import json
import pickle
import tarfile

import numpy as np
import pytest

from tests.support.shared import read_jsonl, shared
from tests.tools.datasets.sources import write_json, write_lines
from tests.tools.datasets.wholes import Route
from trackscore_server.metrics.single_object import lasot_figures, lasot_sums


@pytest.fixture
def route(tmp_path, server):
    return Route(tmp_path, server.target)


def unpacked(name, folder, wanted=lambda name: True):
    with tarfile.open(shared(f"data/{name}")) as archive:
        for member in archive:
            if member.isfile() and wanted(member.name):
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


def to_four_places(*figures):
    return pytest.approx(figures, abs=5e-5)


def test_qwen_on_refcoco(tmp_path, route):
    runs = {}
    for name in ("base", "grpo-500", "base-asked-for-tags"):
        with gzip.open(shared(f"data/refcoco/{name}.jsonl.gz"), "rt") as lines:
            runs[name] = [json.loads(line) for line in lines]
    # The logs have no sizes, and compare the answers' pixels with the truth's. So a pixel is a grid unit.
    boxes = [[x1, y1, x2 - x1, y2 - y1] for x1, y1, x2, y2 in (item["bbox"] for item in runs["base"])]
    tables = {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 1000, "height": 1000} for n in range(len(boxes))
        ],
        "categories": [{"id": 1, "name": "thing"}],
        "annotations": [
            {"id": n, "image_id": n, "category_id": 1, "bbox": box} for n, box in enumerate(boxes)
        ],
    }
    refs = [
        {"ann_id": n, "split": "val", "sentences": [{"sent": item["expression"]}]}
        for n, item in enumerate(runs["base"])
    ]
    write_json(tmp_path / "refcoco/instances.json", tables).with_name("refs(unc).p").write_bytes(
        pickle.dumps(refs)
    )
    route.build("refcoco", tmp_path / "refcoco", "--answer-format=qwen")
    rows = read_jsonl(route.rows)
    assert all(
        item["bbox"] == other["bbox"]
        for run in runs.values()
        for item, other in zip(run, runs["base"], strict=True)
    )
    write_lines(
        route.answers,
        (
            {**row, "run": name, "completion": item["completion"]}
            for name in runs
            for row, item in zip(rows, runs[name], strict=True)
        ),
    )
    found = route.score("--by=run")["by"]
    assert [found[name]["tracks/ref_box"]["acc@0.5"] for name in runs] == to_four_places(
        0.8975, 0.9025, 0.858
    )


def test_atom_on_lasot(tmp_path, route):
    """All 280 sequences take a minute through the commands, so two go that way: one is the longest."""
    folder, chosen = unpacked("lasot/lasot-test.tar.xz", tmp_path / "kit"), ("airplane-1", "spider-20")
    sums = {}
    for file in (folder / "annos").glob("*.txt"):
        truth = np.loadtxt(file, delimiter=",")
        truth[np.loadtxt(folder / "annos/absent" / file.name) == 1] = np.nan
        said = np.loadtxt(folder / "ATOM" / file.name, delimiter=",")
        sums[file.stem] = lasot_sums(truth=truth.T, predicted=said[: len(truth)].T)
        if file.stem not in chosen:
            file.unlink()
    assert len(sums) == 280
    assert [*lasot_figures(sum(sums.values())).values()] == to_four_places(0.5143, 0.5054, 0.5768)

    route.build("lasot", folder)
    route.take(folder / "ATOM")
    found = route.score("--by=video_id")["by"]
    for name in chosen:
        expected = lasot_figures(sums[name])
        assert {figure: found[name]["tracks/box"][figure] for figure in expected} == pytest.approx(expected)


def test_a_tracker_on_mot15s_tud_sequences(route):
    route.build("mot", shared("data/mot-tud"))
    found = route.figures(shared("data/mot-tud"), "hota", "mota", "idf1", "deta", "assa")
    assert found == to_four_places(0.4000, 0.5551, 0.6243, 0.39768, 0.41245)


def test_osvos_on_davis(tmp_path, route):
    folder = unpacked("davis-osvos/davis-osvos.tar.xz", tmp_path / "davis")
    route.build("davis", folder)
    route.take(folder / "osvos")
    summary, expected = (
        route.score("--by=video_id"),
        json.loads(shared("data/davis-osvos/expected.json").read_text()),
    )
    assert [summary["tasks"]["tracks/mask"][name] for name in "jf"] == to_four_places(0.8209, 0.8284)
    for name, published in expected["objects"].items():
        found = summary["by"][name.removesuffix("_1")]["tracks/mask"]
        assert [found["j"], found["f"]] == to_four_places(published["published_J"], published["published_F"])
