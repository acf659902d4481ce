"""HOTA, MOTA and IDF1 through the commands, against the `trackeval` package reading the same files."""

import numpy as np
import pytest
from trackeval.metrics import CLEAR, HOTA, Identity

from benchmarks.figures import MOT17, perturbed, trackeval_reader
from tests.support.shared import shared
from tests.tools.datasets import sources as made
from tests.tools.datasets.wholes import Route, write_text

NAMES = ("hota", "deta", "assa", "mota", "idf1")


@pytest.fixture
def route(tmp_path, server):
    return Route(tmp_path, server.target)


def by_trackeval(sequences, results, frames, benchmark):
    metrics, found = (HOTA(), CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False})), {}
    data = {}
    for folder in sequences:
        reader = trackeval_reader(folder, results, frames, benchmark)
        data[folder] = reader.get_preprocessed_seq_data(
            reader.get_raw_seq_data(results.name, folder.name), "pedestrian"
        )
    for metric in metrics:
        found |= metric.combine_sequences({folder: metric.eval_sequence(data[folder]) for folder in data})
    return [np.mean(found[name]) for name in ("HOTA", "DetA", "AssA", "MOTA", "IDF1")]


def crowd(seed, frames=30):
    """Boxes of every class that cross one another and the picture's edge, with some frames left empty."""
    rng, lines = np.random.default_rng(seed), []
    for id_, kind in enumerate([1] * 8 + [2, 3, 6, 7, 8, 12], 1):
        start, speed, flag = rng.uniform([-20, -10], [120, 40]), rng.normal(0, 2, 2), kind == 1 and id_ != 3
        for frame in range(rng.integers(1, 10), rng.integers(20, frames)):
            if frame != 15:
                lines.append(
                    [frame, id_, *(start + speed * frame).round(2), 50, 60, flag, kind, rng.choice([0, 1])]
                )
    return np.array(lines, float)


def write_lines(path, lines):
    return write_text(path, [[f"{number:g}" for number in line] for line in lines])


@pytest.mark.parametrize("benchmark", ["MOT17", "MOT20"])
def test_made_up_crowds_get_trackevals_pooled_figures(tmp_path, route, benchmark):
    folders = [made.mot(tmp_path / "data", [], f"{benchmark}-0{seed}") for seed in range(4)]
    for seed, folder in enumerate(folders):
        write_lines(folder / "gt/gt.txt", truth := crowd(seed))
        # It says nothing on one frame, and has a box without area, and one on a frame without any truth.
        said = [*(line for line in perturbed(truth, seed) if line[0] != 18), [15, 1, 5, 5, 9, 9, 1, -1, -1]]
        said += [[12, 99, 5, 5, 0, 9, 1, -1, -1], [30, 99, 5, 5, 9, 9, 1, -1, -1]]
        write_lines(tmp_path / f"results/{folder.name}.txt", said if seed else [])
    route.build("mot", tmp_path / "data")
    expected = by_trackeval(folders, tmp_path / "results", 30, benchmark)
    assert route.figures(tmp_path / "results", *NAMES) == pytest.approx(expected, abs=1e-9)

    # TrackEval refuses a missing file. It counts here as the empty one did.
    (tmp_path / f"results/{folders[0].name}.txt").unlink()
    route.take(tmp_path / "results", status=1)
    assert [route.score()["tasks"]["tracks/ref_box"][name] for name in NAMES[:1]] == pytest.approx(
        expected[:1]
    )


def test_mot17s_preprocessing_is_trackevals(tmp_path, route):
    folder = shared(f"data/{MOT17}")
    results = write_lines(
        tmp_path / f"results/{folder.name}.txt", perturbed(np.loadtxt(folder / "gt/gt.txt", delimiter=","))
    )
    route.build("mot", folder)
    expected = by_trackeval([folder], results.parent, 525, "MOT17")
    assert route.figures(results, *NAMES) == pytest.approx(expected, abs=1e-9)


def test_an_id_twice_in_a_frame_is_an_error_as_in_trackeval(tmp_path, route):
    route.build("mot", made.mot(tmp_path, ["1,1,5,5,9,9,1,1,1"]))
    results = write_text(tmp_path / "SEQ-01.txt", ["1,4,5,5,9,9,1,-1,-1", "1,4,50,5,9,9,1,-1,-1"])
    assert "line 2: id 4 has two boxes in frame 1" in route.take(results, status=1).err


def test_a_labelling_tools_classes_are_not_motchallenges(tmp_path, route):
    folder = made.mot(tmp_path / "data", ["1,1,5,5,9,9,1,1,1", "1,2,50,5,9,9,1,2,1"])
    write_text(folder / "gt/labels.txt", ["duck", "goose"])
    route.build("mot", folder)
    assert route.figures(write_text(tmp_path / "SEQ-01.txt", ["1,4,5,5,9,9,1,-1,-1"]), "mota") == [0.5]
