import asyncio
import json
import math

import pytest

from tests.client.integrations.samples import (
    HALF_BOX,
    INVALID_CAUSE,
    INVALID_ROW,
    MATH_SOURCE,
    OPTIONS,
    PERFECT_BOX,
    ROLLOUTS,
    SAMPLES,
)
from tests.support.rows import BOX_ROW
from tests.support.servers import closed_port
from trackscore import InvalidRowError, ServerUnavailableError
from trackscore.integrations.verl import compute_score


def call(ground_truth, text, source="any", **arguments):
    return compute_score(data_source=source, solution_str=text, ground_truth=ground_truth, **arguments)


def together(*calls):
    async def gather():
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(gather())


def test_concurrent_calls_merge_into_groups_and_each_gets_its_own_score(group_sizes):
    results = together(*(call(json.dumps(row), text) for row, text, _ in ROLLOUTS * 8))
    assert [result["score"] for result in results] == [reward for *_, reward in ROLLOUTS * 8]
    assert group_sizes == [16] * len(SAMPLES)


def test_every_verifier_gives_the_same_finite_keys():
    for result in together(*(call(row, text) for row, text, _ in ROLLOUTS)):
        assert list(result) == ["score", "acc", "format_ok", "visibility_accuracy", "has_targets"]
        assert all(type(value) is float and math.isfinite(value) for value in result.values())


@pytest.mark.parametrize(
    ("source", "gold", "answer", "reward"),
    [
        (MATH_SOURCE, "0.50", "0.50", 1),
        (MATH_SOURCE, "0.50", "1/3", 0),
        (MATH_SOURCE, "{1, 2}", "{1,2}", 1),
        (MATH_SOURCE, 0, "0", 1),
        (MATH_SOURCE, '{"expected_answer": "4"}', "4", 1),
        ("sums", "0.50", "1/2", 1),
        ("quiz", "B", "B", 1),
    ],
)
def test_a_gold_is_routed_by_its_data_source(source, gold, answer, reward):
    options = {"data_sources": {"sums": "numeric", "quiz": "mcqa"}, "extra_info": {"options": OPTIONS}}
    assert asyncio.run(call(gold, rf"\boxed{{{answer}}}", source, **options))["score"] == reward


def test_numpy_scalars_are_read():
    np = pytest.importorskip("numpy")
    assert asyncio.run(call(np.int64(4), np.str_(r"\boxed{4}"), np.str_(MATH_SOURCE)))["score"] == 1


@pytest.mark.parametrize(
    ("source", "ground_truth", "cause"),
    [
        ("any", INVALID_ROW, INVALID_CAUSE),
        ("unknown", "4", "no verifier fits"),
        (MATH_SOURCE, None, "expected_answer"),
        (MATH_SOURCE, json.dumps(BOX_ROW)[:-5], "not JSON"),
        (MATH_SOURCE, repr(BOX_ROW), "not JSON"),
    ],
)
def test_an_invalid_row_is_raised_and_logged_and_spares_the_others(caplog, source, ground_truth, cause):
    bad, good = together(call(ground_truth, PERFECT_BOX, source), call(BOX_ROW, HALF_BOX))
    assert isinstance(bad, InvalidRowError)
    assert cause in str(bad) and cause in caplog.text
    assert good["score"] == 0.5


def test_a_missing_server_is_raised_and_logged(caplog):
    with closed_port() as target, pytest.raises(ServerUnavailableError):
        asyncio.run(call(BOX_ROW, PERFECT_BOX, target=target, timeout_seconds=0.2))
    assert "NO REWARD" in caplog.text


def test_a_cancelled_call_leaves_its_group_running():
    async def run():
        first, second = (asyncio.create_task(call(BOX_ROW, text)) for text in (PERFECT_BOX, HALF_BOX))
        await asyncio.sleep(0)
        first.cancel()
        return await second

    assert asyncio.run(run())["score"] == 0.5


def test_masking_is_refused():
    with pytest.raises(ValueError, match="verl cannot mask"):
        asyncio.run(call(BOX_ROW, PERFECT_BOX, on_error="mask"))


def test_a_misspelt_option_is_reported_and_verls_own_arguments_are_not(caplog):
    asyncio.run(call(BOX_ROW, PERFECT_BOX, reward_rul="idf1", reward_router_address="127.0.0.1:1"))
    assert "['reward_rul']" in caplog.text
