import json

import numpy as np
import pytest
from pycocotools import mask as coco
from trackeval.metrics import HOTA, Identity

from tests.support.rows import ID_KEYS, LEFT, LEFT_HALF, make_answer, make_row
from tests.tools.datasets.sources import decode, holds
from trackscore_server.metrics.tracking import Counts
from trackscore_tools.demo.synthetic import Shape, make_step
from trackscore_tools.rows import tracking_row


def measured(row, completion):
    return tracking_row(row).pool(completion)


def similarity(target, entry):
    if "mask" in target:
        return float(holds(decode(target["mask"]), entry["xy"]))
    boxes = ([[x1, y1, x2 - x1, y2 - y1]] for x1, y1, x2, y2 in (target["bbox"], entry["bbox"]))
    return coco.iou(*boxes, [0])[0, 0]


def as_trackeval_reads_it(row, entries):
    key = ID_KEYS[row["task"]]
    entries = sorted((entry for entry in entries if "xy" in entry or "bbox" in entry), key=lambda e: e[key])
    ids = sorted({entry[key] for entry in entries})
    data = {"gt_ids": [], "tracker_ids": [], "similarity_scores": []}
    for frame in range(1, 20):
        targets = {
            number: target
            for number, item in enumerate(row["objects"])
            for target in item["targets"]
            if target["frame"] == frame and target["visible"]
        }
        here = [entry for entry in entries if entry["frame"] == frame]
        matrix = [similarity(target, entry) for target in targets.values() for entry in here]
        data["gt_ids"].append(np.array(list(targets), int))
        data["tracker_ids"].append(np.array([ids.index(entry[key]) for entry in here], int))
        data["similarity_scores"].append(np.reshape(matrix, (len(targets), len(here))))
    counts = {
        "num_gt_ids": len(row["objects"]),
        "num_tracker_ids": len(ids),
        "num_tracker_dets": len(entries),
    }
    return {**data, **counts, "num_gt_dets": sum(map(len, data["gt_ids"]))}


@pytest.mark.parametrize("task", ["pt", "box", "ref"])
def test_idf1_and_hota_are_trackevals_for_each_rollout_and_for_all(task):
    hota, identity, total = HOTA(), Identity({"PRINT_CONFIG": False}), Counts()
    hotas, identities = {}, {}
    shape = Shape(groups=12, completions=3, tasks=(task,), objects=(1, 5), picture=(60, 80))
    for row, completions in make_step(shape, seed=1):
        for index, completion in enumerate(c for c in completions if c.endswith("</answer>")):
            entries = json.loads(completion.partition("<answer>")[2].removesuffix("</answer>"))["tracks"]
            for entry in entries:
                # Identities switch in some rollouts, and others answer for frames that are not there.
                entry[ID_KEYS[task]] ^= index == 1 and entry["frame"] > 3
                entry["frame"] += index == 2
            counts = measured(row, f"<answer>{json.dumps({'tracks': entries})}</answer>")
            data, name = as_trackeval_reads_it(row, entries), len(hotas)
            hotas[name], identities[name] = hota.eval_sequence(data), identity.eval_sequence(data)
            assert counts.figures() == pytest.approx(
                {"HOTA": hotas[name]["HOTA"].mean(), "IDF1": identities[name]["IDF1"]}
            )
            total.add(counts)
    assert 0.1 < total.figures()["HOTA"] < 0.9
    assert total.figures()["HOTA"] == pytest.approx(hota.combine_sequences(hotas)["HOTA"].mean())
    assert total.figures()["IDF1"] == pytest.approx(identity.combine_sequences(identities)["IDF1"])


@pytest.mark.parametrize(
    ("targets", "completion", "idf1", "hota"),
    [
        ([None], make_answer("ref"), None, None),
        ([LEFT_HALF], "no answer", 0, 0),
        ([LEFT_HALF], make_answer("ref", (1, 1, LEFT), (1, 1, LEFT)), 2 / 3, (1 / 2) ** 0.5),
        ([LEFT_HALF] * 2, make_answer("ref", (1, 1, LEFT), (2, 2, LEFT)), 1 / 2, (1 / 2) ** 0.5),
    ],
)
def test_cases_that_can_be_worked_by_hand(targets, completion, idf1, hota):
    counts = measured(make_row("ref", targets), completion)
    assert counts.figures() == pytest.approx({"IDF1": idf1, "HOTA": hota})
