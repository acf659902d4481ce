"""ms-swift's own plug-in loader, dataset loader and reward caller, under the docs' flags."""

import dataclasses
import importlib.machinery
import json
import runpy
import sys
from pathlib import Path

import pytest
import torch
from swift.arguments import RLHFArguments
from swift.dataset import load_dataset
from swift.rl_core.advantage import compute_advantages
from swift.rl_core.data import GRPOSample
from swift.rl_core.grpo_algorithm import compute_rewards_per_func
from swift.rlhf_trainers.utils import resolve_reward_funcs
from swift.utils import import_external_file

from tests.client.integrations.samples import (
    CLIENT_OPTIONS,
    CLOSED,
    DRAFT,
    GROUNDED,
    GROUNDED_ROLLOUTS,
    HALF_BOX,
    INVALID_CAUSE,
    INVALID_ROW,
    MATH_SOURCE,
    ROLLOUTS,
    SUM_ROW,
)
from tests.support.recordings import groups_in
from tests.support.rows import BOX_ROW
from tests.trainers.gdpo import gdpo_advantages
from tests.trainers.recipes import COMPLETION_TOKENS, PROMPT_TOKENS, commands, flag, substituted
from tests.trainers.tables import perfect_answer, write_parquet
from trackscore import InvalidRowError
from trackscore._base_client import BaseClient

_, (_, OPTIONS), LAUNCH = commands("ms-swift", "")


@pytest.fixture(scope="module", autouse=True)
def plugin():
    import_external_file(substituted(flag(LAUNCH, "--external_plugins")))
    return Path(sys.path[0])


@pytest.fixture(autouse=True)
def caches(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELSCOPE_CACHE", str(tmp_path / "cache"))


def load():
    """GRPO turns `remove_unused_columns` off."""
    return list(load_dataset([flag(LAUNCH, "--dataset")], remove_unused_columns=False, strict=True)[0])


def rows_with(*columns):
    write_parquet([{"messages": [{"role": "user", "content": "Go."}], **item} for item in columns])
    return load()


def rewards(rows, texts, finish_reason="stop"):
    names, by_function = call([flag(LAUNCH, "--reward_funcs")], rows, texts, finish_reason)
    assert names == ["Trackscore"]
    return by_function[:, 0].tolist()


def call(reward_funcs, rows, texts, finish_reason="stop"):
    samples = [GRPOSample.from_row(row) for row in rows]
    for index, (sample, text) in enumerate(zip(samples, texts, strict=True)):
        sample.messages.append({"role": "assistant", "content": text})
        sample.request_id, sample.response_token_ids = f"request {index}", [[index]]
        sample.finish_reason = finish_reason
    functions, names = resolve_reward_funcs(reward_funcs, args=object())
    return names, compute_rewards_per_func(samples, functions, None, "cpu", trainer_state=object())


@pytest.mark.parametrize("store", [json.dumps, dict], ids=["JSON", "struct"])
def test_the_caller_gets_every_verifiers_rewards_from_parquet(store):
    rows = rows_with(*({"ground_truth": store(row)} for row, _, _ in ROLLOUTS))
    assert rewards(rows, [text for _, text, _ in ROLLOUTS]) == [reward for *_, reward in ROLLOUTS]


def test_rollouts_of_a_plain_gold_share_a_group(monkeypatch):
    sizes, submit = [], BaseClient._submit
    monkeypatch.setattr(BaseClient, "_submit", lambda *call: sizes.append(len(call[2])) or submit(*call))
    rows = rows_with({"ground_truth": "4", "data_source": MATH_SOURCE}) * 2
    assert rewards(rows, [r"\boxed{4}", r"\boxed{5}"]) == [1, 0]
    assert sizes == [2]


def test_an_invalid_row_ends_the_run_and_is_never_counted_as_0():
    with pytest.raises(InvalidRowError, match=INVALID_CAUSE):
        rewards(rows_with({"ground_truth": json.dumps(INVALID_ROW)}), [HALF_BOX])


def test_the_docs_options_reach_the_client(monkeypatch):
    monkeypatch.setenv(*OPTIONS.split("="))
    _, text, reward = CLIENT_OPTIONS["parsing"]
    assert rewards(rows_with({"ground_truth": json.dumps(BOX_ROW)}), [text]) == [reward]


def test_a_built_file_loads_with_its_frames_and_scores(build):
    build("--format swift")
    rows = load()
    assert rows
    for row in rows:
        assert row["messages"][-1]["content"].count("<image>") == len(row["images"]) > 0
        assert all(Path(image["path"]).is_file() for image in row["images"])
    assert rewards(rows, [perfect_answer(row["ground_truth"]) for row in rows]) == [1] * len(rows)


def test_the_plugins_folder_hides_no_package_from_the_trainer(plugin):
    assert plugin.name == "swift"
    for name in ("trl", "verl", "swift"):
        assert importlib.machinery.PathFinder.find_spec(name, [str(plugin)]) is None


def test_the_docs_flags_are_ms_swifts():
    known = {f"--{field.name}" for field in dataclasses.fields(RLHFArguments)}
    assert {word for word in LAUNCH if word.startswith("--")} - known == set()
    limits = [int(flag(LAUNCH, name)) for name in ("--max_length", "--max_completion_length")]
    assert limits == [PROMPT_TOKENS, COMPLETION_TOKENS]


def test_the_callers_rollouts_are_recorded_with_their_prompt(monkeypatch):
    monkeypatch.setenv("TRACKSCORE_SWIFT_OPTIONS", '{"record": "run"}')
    rewards(rows_with(*[{"ground_truth": json.dumps(BOX_ROW)}] * 2), [HALF_BOX, "?"])
    ((group, row),) = groups_in("run")
    assert [score.reward for score in group.scores] == [0.5, 0]
    assert [message["content"] for message in row["messages"]] == ["Go."]


def test_reasoning_that_was_cut_off_is_not_paid():
    rows = rows_with({"ground_truth": json.dumps(SUM_ROW)}) * 3
    texts = [DRAFT, f"<think>{DRAFT}", f"<think>{CLOSED}"]
    assert [rewards(rows, texts, reason) for reason in ("stop", "length")] == [[1, 0, 1], [0, 0, 1]]


def test_gdpo_gets_each_part_from_one_request_under_the_docs_flags(plugin, monkeypatch):
    sizes, submit = [], BaseClient._submit
    monkeypatch.setattr(BaseClient, "_submit", lambda *call: sizes.append(len(call[2])) or submit(*call))
    (_, options), launch = commands("In each trainer", "", page="rewards/parts.md")[-2:]
    monkeypatch.setenv(*options.split("="))
    runpy.run_path(str(plugin / "trackscore_plugin.py"))
    plain, grounded = rows_with(*({"ground_truth": json.dumps(row)} for row in (SUM_ROW, GROUNDED)))
    texts, first = [r"\boxed{6}", "?", "?", "?", *GROUNDED_ROLLOUTS], launch.index("--reward_funcs") + 1
    names, by_function = call(launch[first : first + 3], [plain] * 4 + [grounded] * 4, texts)
    assert (names, sizes) == (["trackscore_answer", "trackscore_evidence", "trackscore_whole"], [4, 4])

    weights, scale = [1.0, 2.0, 1.0], flag(launch, "--scale_rewards")
    advantages, _ = compute_advantages(by_function, torch.tensor(weights), 4, scale_rewards=scale)
    parts = [[(0, 0, 1), *[(0, 0, 0)] * 3], [(*own, 0) for own in GROUNDED_ROLLOUTS.values()]]
    assert advantages.tolist() == pytest.approx(gdpo_advantages(parts, weights), abs=1e-4)
