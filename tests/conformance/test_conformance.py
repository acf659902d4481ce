import json
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.rows import rewards
from tests.support.shared import read_jsonl, shared

HERE = Path(__file__).parent


def agrees(expected, actual):
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(agrees(value, actual[key]) for key, value in expected.items())
    if isinstance(expected, list):
        return (
            isinstance(actual, list) and len(actual) == len(expected) and all(map(agrees, expected, actual))
        )
    if type(expected) is float:
        return type(actual) is float and abs(expected - actual) <= 1e-9
    return expected == actual and type(expected) is type(actual)


def passes(expect, score):
    if "error" in expect:
        return (
            score.reward is None
            and score.error
            and (expect["error"] is True or expect["error"] in score.error)
        )
    return score.error is None and agrees(expect, score.to_dict())


@pytest.mark.parametrize("name", ["tracks.jsonl", "text.jsonl", "awkward.jsonl", "tracks-sav.jsonl"])
def test_every_case_passes_through_a_real_server(masking_client, name):
    cases = read_jsonl(HERE / name if (HERE / name).exists() else shared(f"conformance/{name}"))
    results = masking_client.score_groups(((case, [case["completion"]]) for case in cases), details=True)
    failed = {
        case["name"]: (case["expect"], score)
        for case, (score,) in zip(cases, results, strict=True)
        if not passes(case["expect"], score)
    }
    assert cases
    assert not failed


def test_gyms_example_rows_get_gyms_rewards(client):
    rows = read_jsonl(shared("data/nemo-gym/rows.jsonl"))
    assert rows
    for row in rows:
        assert rewards(client.score(row, row["completions"])) == pytest.approx(row["gym_rewards"], abs=1e-9)


@pytest.mark.parametrize(("shape", "mean"), [("typical", 0.620072998), ("crowded", 0.625091396)])
def test_a_step_on_real_masks_has_the_known_mean_reward(client, shape, mean):
    lines = subprocess.check_output([sys.executable, shared("workload.py"), shape], text=True).splitlines()
    results = client.score_groups((line, json.loads(line)["completions"]) for line in lines)
    assert statistics.fmean(score.reward for scores in results for score in scores) == pytest.approx(
        mean, abs=1e-9
    )
