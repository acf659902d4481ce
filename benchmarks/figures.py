"""Times HOTA beside TrackEval, J&F beside bitmaps, and a step of `seg` beside one of `pt`.

    python -m benchmarks.figures [--quick]

The first two need real annotations, in the folder that TRACKSCORE_SHARED names. They are timed in CPU time.
"""

import argparse
import io
import os
import statistics
import tarfile
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as coco
from trackeval.datasets import MotChallenge2DBox  # type: ignore[import-untyped]
from trackeval.metrics import HOTA  # type: ignore[import-untyped]

from benchmarks import dense
from benchmarks.plan import Lines, Plan
from benchmarks.servers import ROOT, running
from benchmarks.steps import seg_step
from trackscore.v1.tracks_pb2 import Mask
from trackscore_server.arrays import Floats
from trackscore_server.metrics import tracking
from trackscore_server.metrics.masks import MaskPairs
from trackscore_server.metrics.overlaps import find_overlaps, iou
from trackscore_server.verifiers.settings import Limits
from trackscore_server.verifiers.tracks.figures import as_detections
from trackscore_server.verifiers.tracks.rle import Masks
from trackscore_tools.demo.synthetic import TYPICAL
from trackscore_tools.terminal import format_table

_DATA = Path(os.environ.get("TRACKSCORE_SHARED", ROOT.parent / "shared")) / "data"
MOT17 = "mot17/MOT17-09-SDP"
_OSVOS = "davis-osvos/davis-osvos.tar.xz"


def perturbed(truth: Floats, seed: int = 0) -> Floats:
    """A made-up tracker's lines, from all of MOTChallenge's true ones: shaky, with misses and new ids."""
    rng = np.random.default_rng(seed)
    lines = truth[rng.random(len(truth)) > 0.1].copy()
    lines[:, 2:6] += rng.normal(0, 0.07, (len(lines), 4)) * lines[:, [4, 5, 4, 5]]
    lines[:, 1] += 1000 * ((lines[:, 0] + 37 * lines[:, 1]) // 150)
    lines[:, 6:] = 1, -1, -1
    return lines.round(2)


def trackeval_reader(sequence: Path, results: Path, frames: int, benchmark: str = "MOT17") -> Any:
    """Its `get_raw_seq_data(results.name, sequence.name)` reads the truth and the tracker's file."""
    folders = {"GT_FOLDER": str(sequence.parent), "TRACKERS_FOLDER": str(results.parent)}
    tracker = {"TRACKERS_TO_EVAL": [results.name], "TRACKER_SUB_FOLDER": "", "SKIP_SPLIT_FOL": True}
    rest = {"SEQ_INFO": {sequence.name: frames}, "BENCHMARK": benchmark, "PRINT_CONFIG": False}
    return MotChallenge2DBox(folders | tracker | rest)


def hota(plan: Plan) -> Lines:
    """HOTA on MOT17-09, with a perturbed copy as the tracker. Files are read beforehand. Target: 3 times."""
    truth = np.loadtxt(_DATA / MOT17 / "gt/gt.txt", delimiter=",")
    lines, sequence = perturbed(truth), _DATA / MOT17
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, f"{sequence.name}.txt"), lines, "%.2f", ",")
        reader = trackeval_reader(sequence, Path(folder), int(truth[:, 0].max()))
        raw = reader.get_raw_seq_data(Path(folder).name, sequence.name)

    def their_pairs() -> Any:
        similarities = map(reader._calculate_similarities, raw["gt_dets"], raw["tracker_dets"])
        return reader.get_preprocessed_seq_data(raw | {"similarity_scores": list(similarities)}, "pedestrian")

    def our_pairs() -> Any:
        (true, true_order), (said, order) = (
            as_detections(*side[:, :2].T.astype(int)) for side in (truth, lines)
        )
        a, b = (
            np.hstack([side[:, 2:4], side[:, 2:4] + side[:, 4:6]]).T
            for side in (truth[true_order], lines[order])
        )
        a, b, (flags, kinds) = a.copy(), b.copy(), truth[true_order, 6:8].T
        overlaps = find_overlaps(
            truth=true, predicted=said, similarity=lambda i, j: iou(a.take(i, 1), b.take(j, 1))
        )
        counted, distractors = (flags != 0) & (kinds == 1), np.isin(kinds, [2, 7, 8, 12])
        return tracking.without_ignored(overlaps, counted=counted, distractors=distractors)

    theirs, ours = their_pairs(), our_pairs()
    values = (
        HOTA().eval_sequence(theirs)["HOTA"].mean(),
        tracking.tracking_figures(tracking.tracking_sums(ours))["hota"],
    )
    works: dict[str, tuple[Callable[[], object], ...]] = {
        "HOTA alone": (partial(HOTA().eval_sequence, theirs), partial(tracking.hota_sums, ours)),
        "with IoUs and preprocessing": (
            lambda: HOTA().eval_sequence(their_pairs()),
            lambda: tracking.hota_sums(our_pairs()),
        ),
    }
    yield ["work", "TrackEval ms", "ours ms", "times as fast", "TrackEval's HOTA", "ours"]
    for name, pair in works.items():
        yield [name, *_against(*_cpu_medians(plan, *pair)), *(f"{value:.6f}" for value in values)]


def j_and_f(plan: Plan) -> Lines:
    """J&F of OSVOS on DAVIS. Bitmaps are made beforehand; ours start from COCO RLE. Target: 3 times."""
    cv2.setNumThreads(1)
    pngs: defaultdict[str, defaultdict[str, list[bytes]]] = defaultdict(lambda: defaultdict(list))
    with tarfile.open(_DATA / _OSVOS) as archive:
        files = {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
    for name in sorted(files):
        pngs[Path(name).parent.name]["said" if "osvos" in name else "true"].append(files[name])
    seconds, sums, frames = np.zeros(2), np.zeros(2), 0
    for sides in list(pngs.values())[: max(len(pngs) // plan.shrink, 1)]:
        true, said = (
            [np.array(Image.open(io.BytesIO(png))) == 1 for png in sides[side][:: plan.shrink]]
            for side in ("true", "said")
        )
        works = (
            partial(_on_bitmaps, true, said),
            partial(_on_runs, *([_as_mask(b) for b in side] for side in (true, said))),
        )
        seconds += _cpu_medians(replace(plan, rounds=min(plan.rounds, 3)), *works)
        sums, frames = sums + np.array([work() for work in works]), frames + len(true)
    yield ["frames", "dense ms", "ours ms", "times as fast", "dense mean", "ours"]
    yield [f"{frames:,}", *_against(*seconds), *(f"{total / frames:.6f}" for total in sums)]


def _as_mask(bitmap: Any) -> Mask:
    counts = coco.encode(np.asfortranarray(bitmap, np.uint8))["counts"].decode()
    return Mask(height=bitmap.shape[0], width=bitmap.shape[1], counts=counts)


def _on_bitmaps(true: list[Any], said: list[Any]) -> float:
    return sum(map(sum, map(dense.j_and_f, true, said))) / 2


def _on_runs(true: list[Mask], said: list[Mask]) -> float:
    every, size = np.arange(len(true)), (true[0].height, true[0].width)
    pairs = MaskPairs(Masks(true, Limits()).runs, every, Masks(said, Limits()).runs, every, size)
    return float((pairs.j() + pairs.f()).sum() / 2)


def seg(plan: Plan) -> Lines:
    """A step of seg against steps of pt, over gRPC and by the clock. Target: 1.5 or less."""
    same, typical = (plan.step(replace(TYPICAL, tasks=("pt",), objects=(1, most))) for most in (1, 4))
    steps = seg_step(same), same, typical
    with running(plan.workers) as server:
        own, *others = plan.medians(
            *(partial(lambda s: list(server.client.score_groups(s)), step) for step in steps)
        )
    yield ["rollouts", "seg ms", "x pt on the same rows", "x pt with 1 to 4 objects"]
    yield [
        f"{sum(len(texts) for _, texts in same):,}",
        f"{own * 1e3:.0f}",
        *(f"{own / other:.2f}" for other in others),
    ]


def _cpu_medians(plan: Plan, *works: Callable[[], object]) -> list[float]:
    def seconds(work: Callable[[], object]) -> float:
        started_at = time.process_time()
        work()
        return time.process_time() - started_at

    rounds = [[seconds(work) for work in works] for _ in range(plan.rounds)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def _against(theirs: float, ours: float) -> list[str]:
    return [f"{theirs * 1e3:,.0f}", f"{ours * 1e3:,.1f}", f"{theirs / ours:.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.figures", description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="tiny sizes: shows that it runs, and measures nothing"
    )
    chosen = Plan(rounds=1, shrink=32) if parser.parse_args().quick else Plan()
    for section, needs in ((hota, MOT17), (j_and_f, _OSVOS), (seg, None)):
        print(f"\n{section.__name__}: {section.__doc__}", flush=True)
        is_possible = needs is None or (_DATA / needs).exists()
        print(format_table(list(section(chosen))) if is_possible else f"not run: {needs} is not in {_DATA}")
