"""EasyR1 and slime need GPUs to install, so these tests play their part, with the settings in the docs."""

import asyncio
import enum
import importlib
import json
import math
from types import SimpleNamespace

import pytest

from tests.client.integrations.callers import easyr1_module, easyr1_results, slime_sample
from tests.client.integrations.samples import CLIENT_OPTIONS, HALF_BOX, MATH_SOURCE, PERFECT_BOX, ROLLOUTS
from tests.support.rows import BOX_ROW
from tests.trainers.recipes import commands, flag
from trackscore.integrations import slime, swift

NO_OPTIONS = SimpleNamespace()


def test_easyr1_gets_a_whole_step_and_the_same_finite_figures_for_every_verifier():
    assert easyr1_module()[0].REWARD_TYPE == "batch"
    rows, texts, _ = zip(*ROLLOUTS, strict=True)
    results = easyr1_results(rows, texts)
    assert len(results) == len(ROLLOUTS)
    for result in results:
        assert list(result) == ["overall", "format_ok", "visibility_accuracy", "has_targets"]
        assert all(type(value) is float and math.isfinite(value) for value in result.values())


def test_slime_finds_the_function_and_may_pass_a_group(group_sizes):
    module, _, name = flag(commands("slime", "")[0], "--custom-rm-path").rpartition(".")
    reward = getattr(importlib.import_module(module), name)
    samples = [slime_sample(json.dumps(BOX_ROW), text) for text in (HALF_BOX, PERFECT_BOX, "?")]
    assert asyncio.run(reward(NO_OPTIONS, samples, evaluation=False)) == [0.5, 1, 0]
    assert group_sizes == [3]


def test_slimes_metadata_holds_the_other_columns_and_wins_over_the_option():
    args = SimpleNamespace(trackscore={"verifier": "numeric"})
    samples = [
        slime_sample("5", r"\boxed{5 cm}", **columns) for columns in ({}, {"verifier": "string_match"})
    ]
    assert asyncio.run(slime.reward(args, samples)) == [1, 0]
    assert (
        asyncio.run(slime.reward(NO_OPTIONS, slime_sample("4", r"\boxed{4}", data_source=MATH_SOURCE))) == 1
    )


@pytest.mark.parametrize("status", ["completed", "truncated", "failed", "aborted"])
def test_slime_is_told_not_to_train_on_a_generation_that_broke(status, caplog):
    sample = slime_sample(BOX_ROW, "It is at")
    sample.status, sample.remove_sample = enum.Enum("Status", {"IT": status}).IT, False
    asyncio.run(slime.reward(NO_OPTIONS, sample))
    assert sample.remove_sample == (status in caplog.text) == (status in ("failed", "aborted"))


def test_slimes_unusual_end_token_can_be_named():
    _, untagged, _ = CLIENT_OPTIONS["require_answer_tags"]
    sample = SimpleNamespace(response=f"{untagged}[EOT]", label=BOX_ROW, metadata={})
    for tokens, reward in (([], 0), (["[EOT]"], 0.5)):
        args = SimpleNamespace(trackscore={"require_answer_tags": False, "end_tokens": tokens})
        assert asyncio.run(slime.reward(args, sample)) == reward


@pytest.mark.parametrize("options", ["parsing=lenient", '["lenient"]'])
def test_ms_swifts_options_must_be_a_json_object(monkeypatch, options):
    monkeypatch.setenv("TRACKSCORE_SWIFT_OPTIONS", options)
    with pytest.raises(ValueError, match="TRACKSCORE_SWIFT_OPTIONS must be a JSON object"):
        swift.Trackscore()
