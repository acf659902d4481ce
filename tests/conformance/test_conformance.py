import json
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.rows import rewards
from tests.support.servers import run_cli
from tests.support.shared import read_jsonl, shared
from trackscore import Score

HERE = Path(__file__).parent
DEFAULT_CASES = read_jsonl(HERE / "defaults.jsonl")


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


def test_every_case_of_the_defaults_passes_with_no_option_set(masking_client):
    check_cases(masking_client, DEFAULT_CASES)


def test_the_command_gives_the_defaults_too_and_says_so(server):
    result = run_cli("score", HERE / "defaults.jsonl", "--target", server.target)
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    scores = [Score(line["reward"], error=line["error"]) for line in lines]
    assert [
        c["name"] for c, score in zip(DEFAULT_CASES, scores, strict=True) if not passes(c["expect"], score)
    ] == []
    assert "scored with trackscore's default rewards" in result.stderr


@pytest.mark.parametrize("name", ["tracks.jsonl", "text.jsonl", "awkward.jsonl", "tracks-sav.jsonl"])
def test_every_case_of_the_originals_passes_under_the_switch(original_client, name):
    check_cases(
        original_client, read_jsonl(HERE / name if (HERE / name).exists() else shared(f"conformance/{name}"))
    )


def check_cases(client, cases):
    results = client.score_groups(((case, [case["completion"]]) for case in cases), details=True)
    failed = {
        case["name"]: (case["expect"], score)
        for case, (score,) in zip(cases, results, strict=True)
        if not passes(case["expect"], score)
    }
    assert cases
    assert not failed


def test_gyms_example_rows_get_gyms_rewards(original_client):
    rows = read_jsonl(shared("data/nemo-gym/rows.jsonl"))
    assert rows
    for row in rows:
        assert rewards(original_client.score(row, row["completions"])) == pytest.approx(
            row["gym_rewards"], abs=1e-9
        )


@pytest.mark.parametrize(("shape", "mean"), [("typical", 0.620072998), ("crowded", 0.625091396)])
def test_a_step_on_real_masks_has_the_known_mean_reward(original_client, shape, mean):
    lines = subprocess.check_output([sys.executable, shared("workload.py"), shape], text=True).splitlines()
    results = original_client.score_groups((line, json.loads(line)["completions"]) for line in lines)
    assert statistics.fmean(score.reward for scores in results for score in scores) == pytest.approx(
        mean, abs=1e-9
    )
