"""What all the adapters promise. NeMo Gym's needs Gym itself, and has the same tests in tests/trainers."""

import json

import pytest

from tests.client.integrations.callers import CALLERS, by_easyr1, by_openrlhf, by_slime, by_swift, by_trl
from tests.client.integrations.samples import (
    CLIENT_OPTIONS,
    INVALID_CAUSE,
    INVALID_ROW,
    PERFECT_BOX,
    ROLLOUTS,
    SAMPLES,
)
from tests.conformance.test_conformance import DEFAULT_CASES
from tests.support.rows import BOX_ROW
from tests.support.servers import closed_port
from trackscore import InvalidRowError, ServerUnavailableError

ROWS, TEXTS, REWARDS = map(list, zip(*ROLLOUTS, strict=True))


@pytest.mark.parametrize("call", CALLERS)
def test_every_case_of_the_defaults_passes(call):
    def label(case):
        return json.dumps({key: value for key, value in case.items() if key not in ("completion", "expect")})

    valid = [case for case in DEFAULT_CASES if "reward" in case["expect"]]
    rewards = call([label(case) for case in valid], [case["completion"] for case in valid])
    assert rewards == pytest.approx([case["expect"]["reward"] for case in valid])
    for case in (case for case in DEFAULT_CASES if "error" in case["expect"]):
        with pytest.raises(InvalidRowError):
            call([label(case)], [case["completion"]], **({"on_error": "raise"} if call is by_trl else {}))


@pytest.mark.parametrize("store", [json.dumps, dict], ids=["JSON", "struct"])
@pytest.mark.parametrize("call", CALLERS)
def test_every_verifier_is_served_and_equal_rows_travel_once(call, store, group_sizes):
    assert call([store(row) for row in ROWS] * 2, TEXTS * 2) == REWARDS * 2
    # OpenRLHF waits for each call in a thread of its own.
    assert group_sizes == ([1] * 2 * len(ROWS) if call is by_openrlhf else [4] * len(SAMPLES))


@pytest.mark.parametrize("option", CLIENT_OPTIONS)
@pytest.mark.parametrize("call", CALLERS)
def test_the_clients_options_apply(call, option):
    value, text, reward = CLIENT_OPTIONS[option]
    assert call([BOX_ROW], [text], **{option: value}) == pytest.approx([reward])
    assert call([BOX_ROW], [text]) != pytest.approx([reward])


@pytest.mark.parametrize("call", CALLERS)
def test_long_rows_that_differ_in_one_character_stay_apart(call):
    rows = [{"verifier": "math", "expected_answer": gold, "note": "." * 9000} for gold in "12"]
    assert call([json.dumps(row) for row in rows], [r"\boxed{1}"] * 2) == [1, 0]


@pytest.mark.parametrize("call", [call for call in CALLERS if call is not by_trl])
def test_without_a_mask_an_invalid_row_raises(call):
    with pytest.raises(InvalidRowError, match=INVALID_CAUSE):
        call([BOX_ROW, INVALID_ROW], [PERFECT_BOX] * 2)


@pytest.mark.parametrize("call", [by_easyr1, by_swift, by_slime])
def test_masking_and_misspelt_options_are_refused(call):
    with pytest.raises(ValueError, match="cannot mask"):
        call([BOX_ROW], [PERFECT_BOX], on_error="mask")
    with pytest.raises(TypeError, match="reward_rul"):
        call([BOX_ROW], [PERFECT_BOX], reward_rul="idf1")


@pytest.mark.parametrize("call", [by_openrlhf, by_easyr1, by_slime])
@pytest.mark.parametrize(("verifier", "reward"), [("string_match", 0), ("mathruler", 1)])
def test_the_verifier_option_takes_the_plain_golds_only(call, verifier, reward):
    labels, texts = ["1/2", json.dumps(BOX_ROW)], [r"\boxed{1/2 cm}", PERFECT_BOX]
    assert call(labels, texts, verifier=verifier) == [reward, 1]


@pytest.mark.parametrize("call", CALLERS)
def test_a_missing_server_raises(call):
    with closed_port() as target, pytest.raises(ServerUnavailableError):
        call([BOX_ROW], [PERFECT_BOX], target=target, timeout_seconds=0.2)
