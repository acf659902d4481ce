import asyncio
import json
import math

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_module
from verl import DataProto
from verl.experimental.reward_loop.reward_loop import RewardLoopWorker
from verl.trainer.ppo.core_algos import get_adv_estimator_fn
from verl.trainer.ppo.metric_utils import process_validation_metrics
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn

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
    SAMPLES,
    SUM_ROW,
)
from tests.support.recordings import groups_in, rollouts_in
from tests.support.rows import BOX_ROW
from tests.trainers.gdpo import gdpo_advantages
from tests.trainers.models import make_processor, make_tokenizer
from tests.trainers.recipes import COMPLETION_TOKENS, PROMPT_TOKENS, commands
from tests.trainers.tables import perfect_answer, write_parquet
from trackscore import InvalidRowError
from trackscore._base_client import BaseClient


@pytest.fixture
def configure(server, monkeypatch, tmp_path):
    """verl's own configuration under the docs' lines, which alone say where the server is."""
    monkeypatch.delenv("TRACKSCORE_TARGET")
    make_tokenizer().save_pretrained("model")

    def run(*more, target=server.target, options=False):
        launch, further = commands("verl", target)
        assert launch[:3] == ["python", "-m", "verl.trainer.main_ppo"]
        local = [f"actor_rollout_ref.model.path={tmp_path}/model", "data.filter_overlong_prompts=false"]
        with initialize_config_module("verl.trainer.config", version_base=None):
            return compose("ppo_trainer", [*launch[3:], *(further if options else []), *local, *more])

    return run


def load(config, processor=None):
    return RLHFDataset(config.data.train_files, make_tokenizer(), config.data, processor)


def dataset_of(config, ground_truths, source="mixed"):
    prompt = [{"role": "user", "content": "Go."}]
    write_parquet(
        [
            {"prompt": prompt, "data_source": source, "reward_model": {"ground_truth": truth}}
            for truth in ground_truths
        ]
    )
    return load(config)


def reward_loop(config, samples, texts):
    """What a reward worker returns for these dataset items and generated texts."""
    tokens = make_tokenizer()([f"{text}<|im_end|>" for text in texts], padding=True, return_tensors="pt")
    batch = {**collate_fn(samples), "responses": tokens.input_ids}
    batch["attention_mask"] = torch.cat([torch.ones(len(texts), 3, dtype=int), tokens.attention_mask], dim=1)

    async def run():
        return await RewardLoopWorker(config).compute_score_batch(DataProto.from_single_dict(batch))

    return asyncio.run(run())


def rewards(results):
    return [result["reward_score"] for result in results]


@pytest.mark.parametrize("store", [json.dumps, dict], ids=["JSON", "struct"])
@pytest.mark.parametrize("manager", ["naive", "dapo"])
def test_the_reward_loop_gets_every_verifiers_rewards_from_parquet(configure, store, manager):
    config = configure(f"reward.reward_manager.name={manager}")
    dataset = dataset_of(config, [store(row) for row, _, _ in ROLLOUTS])
    results = reward_loop(config, list(dataset), [text for _, text, _ in ROLLOUTS])
    assert rewards(results) == [reward for *_, reward in ROLLOUTS]

    extras = [result["reward_extra_info"] for result in results]
    stacked = {key: np.array([extra[key] for extra in extras]) for key in extras[0]}
    names = [sample.name for sample in SAMPLES for _ in sample.rewards]
    metrics = process_validation_metrics(names, names, stacked)
    assert metrics["box"]["acc"]["mean@2"] == 0.75
    assert all(math.isfinite(figure["mean@2"]) for source in metrics.values() for figure in source.values())


def test_a_prompts_rollouts_share_a_group(configure, monkeypatch):
    sizes, submit = [], BaseClient._submit
    monkeypatch.setattr(BaseClient, "_submit", lambda *call: sizes.append(len(call[2])) or submit(*call))
    config = configure()
    results = reward_loop(config, [dataset_of(config, [json.dumps(BOX_ROW)])[0]] * 64, [HALF_BOX] * 64)
    assert rewards(results) == [0.5] * 64
    assert sum(sizes) == 64 > len(sizes)


@pytest.mark.parametrize("source", [MATH_SOURCE, "openai/gsm8k", "my_sums"])
def test_a_plain_gold_is_routed_by_its_data_source(configure, source):
    config = configure(options=True)
    dataset = dataset_of(config, ["0.50"] * 2, source)
    assert rewards(reward_loop(config, list(dataset), ["#### 1/2", r"\boxed{1/3}"])) == [1, 0]


def test_options_and_a_quoted_list_of_addresses_reach_the_client(configure, server):
    config = configure(options=True, target=f"""'"{server.target},localhost:{server.port}"'""")
    _, damaged, reward = CLIENT_OPTIONS["parsing"]
    assert rewards(reward_loop(config, list(dataset_of(config, [BOX_ROW])), [damaged])) == [reward]


def test_an_invalid_row_is_raised_and_logged(configure, caplog):
    config = configure()
    with pytest.raises(InvalidRowError, match=INVALID_CAUSE):
        reward_loop(config, list(dataset_of(config, [json.dumps(INVALID_ROW)])), [HALF_BOX])
    assert INVALID_CAUSE in caplog.text


def test_a_built_file_loads_with_its_frames_and_scores(configure, build):
    build("train.parquet")
    config = configure()
    assert (config.data.max_prompt_length, config.data.max_response_length) == (
        PROMPT_TOKENS,
        COMPLETION_TOKENS,
    )
    samples = list(load(config, make_processor()))
    for sample in samples:
        assert [part["type"] for part in sample["raw_prompt"][-1]["content"][:4]] == ["text", "image"] * 2
    answers = [perfect_answer(sample["ground_truth"]) for sample in samples]
    assert rewards(reward_loop(config, samples, answers)) == [1] * len(samples)


def test_the_reward_loop_is_recorded_with_the_step_of_the_weights(configure):
    config = configure("+reward.custom_reward_function.reward_kwargs.record=run")
    sample = dataset_of(config, [json.dumps(BOX_ROW)])[0] | {"tool_extra_fields": {"max_global_steps": 9}}
    reward_loop(config, [sample] * 4, [HALF_BOX] * 4)
    assert rollouts_in("run") == [(HALF_BOX, 0.5)] * 4
    assert {group.step for group, _ in groups_in("run")} == {9}


def test_reasoning_that_was_cut_off_is_not_paid_once_a_few_rollouts_have_closed_theirs(configure):
    config = configure()
    sample = dataset_of(config, [json.dumps(SUM_ROW)])[0]
    assert rewards(reward_loop(config, [sample] * 3, [CLOSED] * 3)) == [1] * 3
    assert rewards(reward_loop(config, [sample] * 2, [DRAFT, CLOSED])) == [0, 1]


def test_gdpo_gets_each_part_from_a_mixed_batch_under_the_docs_flags(configure):
    (flags,) = [
        words for words in commands("In each trainer", "", page="rewards/parts.md") if "gdpo" in words[0]
    ]
    config = configure(*flags)
    plain, grounded = dataset_of(config, [json.dumps(SUM_ROW), json.dumps(GROUNDED)])
    texts = [CLOSED, "?", "?", "?", *GROUNDED_ROLLOUTS]
    extras = [one["reward_extra_info"] for one in reward_loop(config, [plain] * 4 + [grounded] * 4, texts)]
    stacked = {key: np.array([extra[key] for extra in extras]) for key in extras[0]}

    ones = torch.ones(len(texts), 1, dtype=int)
    advantages, _ = get_adv_estimator_fn(config.algorithm.adv_estimator)(
        token_level_rewards=ones * 0.0,
        response_mask=ones,
        index=np.array([0] * 4 + [1] * 4),
        config=config.algorithm,
        non_tensor_batch=stacked,
        batch={"prompts": ones, "attention_mask": torch.cat([ones, ones], dim=1)},
    )
    parts = [[(0, 0, 1), *[(0, 0, 0)] * 3], [(*own, 0) for own in GROUNDED_ROLLOUTS.values()]]
    assert advantages[:, 0].tolist() == pytest.approx(gdpo_advantages(parts, [1, 2, 1]), abs=1e-4)
    sources = ["sum"] * 4 + ["grounded"] * 4
    assert (
        process_validation_metrics(sources, sources, stacked)["grounded"]["parts/evidence"]["mean@4"] == 0.375
    )
