import json
import math
import pickle
from functools import partial
from statistics import fmean

import pyarrow.parquet as pq
import pytest
import trl
from datasets import load_dataset
from PIL import Image
from transformers import Qwen2Config, Qwen2ForCausalLM
from trl import GRPOConfig, GRPOTrainer
from trl.data_utils import prepare_multimodal_messages

from tests.client.integrations.samples import (
    CLOSED,
    DRAFT,
    GROUNDED,
    GROUNDED_ROLLOUTS,
    INVALID_CAUSE,
    INVALID_ROW,
    PLAIN,
    ROLLOUTS,
    SAMPLES,
    SUM_ROW,
)
from tests.support.recordings import groups_in, rollouts_in
from tests.trainers.gdpo import gdpo_advantages
from tests.trainers.models import make_tokenizer
from tests.trainers.recipes import COMPLETION_TOKENS, blocks
from tests.trainers.tables import perfect_answer, write_parquet
from trackscore._base_client import BaseClient
from trackscore.integrations.trl import Reward

# Enough for every row to draw an answer that earns something.
GENERATIONS = 96
LAYOUTS = {
    "JSON": lambda row: {"ground_truth": json.dumps(row)},
    "struct": lambda row: {"ground_truth": row},
    "own columns": lambda row: row,
}


def train(rows, reward, texts=tuple(text for _, text, _ in ROLLOUTS), *, limit=1, prompt_ending="", **more):
    """One step on all the rows, by a random model that has one token for each of `texts`, and no others."""
    tokenizer, texts = make_tokenizer(), list(texts)
    tokenizer.chat_template += prompt_ending
    tokenizer.add_tokens(texts)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1, "num_key_value_heads": 1}
    others = set(range(len(tokenizer))) - set(tokenizer.convert_tokens_to_ids(texts))
    trainer = GRPOTrainer(
        model=Qwen2ForCausalLM(Qwen2Config(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)),
        processing_class=tokenizer,
        reward_funcs=reward if isinstance(reward, list) else [reward],
        train_dataset=load_dataset(
            "parquet", data_files=write_parquet(rows), split="train", cache_dir="cache"
        ),
        args=GRPOConfig(
            max_steps=1,
            logging_steps=1,
            num_generations=GENERATIONS,
            per_device_train_batch_size=GENERATIONS * len(rows),
            max_completion_length=limit,
            generation_kwargs={"suppress_tokens": sorted(others)},
            use_cpu=True,
            bf16=False,
            save_strategy="no",
            report_to="none",
            **more,
        ),
    )
    trainer.train()
    return trainer


@pytest.mark.parametrize("chat", [False, True], ids=["text", "chat"])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_training_step_gets_every_verifiers_rewards_from_parquet(client, layout, chat):
    rows = [
        {"prompt": [{"role": "user", "content": sample.name}] if chat else sample.name, **layout(sample.row)}
        for sample in SAMPLES
    ]
    trainer = train(rows, pickle.loads(pickle.dumps(Reward())))

    logs, scores = trainer._logs, []
    prompts, texts = (
        [item[0]["content"] if chat else item for item in logs[key]] for key in ("prompt", "completion")
    )
    for start in range(0, len(prompts), GENERATIONS):
        (sample,) = [sample for sample in SAMPLES if sample.name == prompts[start]]
        scores += client.score(sample.row, texts[start : start + GENERATIONS])
        assert any(score.reward for score in scores[start:]), sample.name
    assert len(scores) == GENERATIONS * len(SAMPLES)
    assert list(logs["rewards"]["trackscore"]) == pytest.approx([score.reward for score in scores])

    metrics = trainer.state.log_history[0]
    visibility = [score.visibility_accuracy for score in scores if score.visibility_accuracy is not None]
    assert metrics["trackscore/format_ok"] == pytest.approx(fmean(score.format_ok for score in scores))
    assert metrics["trackscore/visibility_accuracy"] == pytest.approx(fmean(visibility))
    assert metrics["grad_norm"] > 0


def test_an_invalid_row_moves_neither_the_policy_nor_the_mean_reward(caplog):
    rows = [{"prompt": "good", **SAMPLES[1].row}, {"prompt": "bad", **INVALID_ROW}]
    trainer = train(rows, Reward())

    logs, metrics = trainer._logs, trainer.state.log_history[0]
    samples = list(zip(logs["prompt"], logs["rewards"]["trackscore"], logs["advantages"], strict=True))
    assert {advantage for prompt, _, advantage in samples if prompt == "bad"} == {0}
    assert metrics["reward"] == pytest.approx(
        fmean(reward for prompt, reward, _ in samples if prompt == "good")
    )
    assert metrics["trackscore/masked"] == 0.5
    assert math.isfinite(metrics["loss"]) and metrics["grad_norm"] > 0
    assert INVALID_CAUSE in caplog.text


def test_the_recipe_loads_a_built_file_with_each_frame_in_its_place(build, monkeypatch):
    given = {}

    class WithoutAModel:
        def __init__(self, **arguments):
            given.update(arguments)

        def train(self):
            pass

    build("--format trl")
    monkeypatch.setattr(trl, "GRPOTrainer", WithoutAModel)
    monkeypatch.setattr(trl, "GRPOConfig", partial(GRPOConfig, use_cpu=True, bf16=False))
    exec(blocks("TRL", "python")[0], {})
    assert given["args"].max_completion_length == COMPLETION_TOKENS

    samples = list(given["train_dataset"])
    for sample in samples:
        parts = prepare_multimodal_messages(sample["prompt"], sample["images"])[-1]["content"]
        assert [isinstance(part.get("image"), Image.Image) for part in parts[:4]] == [False, True] * 2
        assert "<image>" not in str(parts)
    columns = {name: [sample[name] for sample in samples] for name in samples[0] if name != "prompt"}
    answers = [perfect_answer(truth) for truth in columns["ground_truth"]]
    (reward,) = given["reward_funcs"]
    assert reward(completions=answers, **columns) == [1] * len(samples)


def test_a_training_step_is_recorded_with_its_step_and_prompts(tmp_path):
    rows = [{"prompt": sample.name, "ground_truth": json.dumps(sample.row)} for sample in SAMPLES[:2]]
    logs = train(rows, Reward(record=tmp_path / "run"))._logs
    assert [reward for _, reward in rollouts_in(tmp_path / "run")] == list(logs["rewards"]["trackscore"])
    assert {(group.step, row["prompt"]) for group, row in groups_in(tmp_path / "run")} == {
        (0, "pt"),
        (0, "box"),
    }


def test_the_pictures_that_datasets_has_opened_are_recorded_as_their_paths(build):
    build("--format trl")
    sample = load_dataset("parquet", data_files="train.parquet", split="train", cache_dir="cache")[0]
    prompt = prepare_multimodal_messages(sample.pop("prompt"), sample["images"])
    Reward(record="run")([prompt], ["?"], **{name: [value] for name, value in sample.items()})
    ((_, row),) = groups_in("run")
    paths = [image["path"] for image in pq.read_table("train.parquet")["images"][0].as_py()]
    assert (
        row["images"]
        == [part["image"] for part in row["prompt"][-1]["content"] if part.get("image")]
        == paths
    )


def chat_rewards(texts, **options):
    logs = train(
        [{"prompt": [{"role": "user", "content": "Well?"}], **SUM_ROW}], Reward(), texts, **options
    )._logs
    return set(
        zip((chat[0]["content"] for chat in logs["completion"]), logs["rewards"]["trackscore"], strict=True)
    )


def test_reasoning_that_the_template_opened_is_not_paid_until_it_is_closed():
    assert chat_rewards([DRAFT, CLOSED], prompt_ending="<think>\n") == {(DRAFT, 0), (CLOSED, 1)}


def test_a_completion_that_ran_into_the_token_limit_is_not_paid():
    assert chat_rewards([PLAIN, "<|im_end|>"], limit=3) == {
        ("", 0),
        (PLAIN, 1),
        (PLAIN * 2, 1),
        (PLAIN * 3, 0),
    }


def test_gdpo_trains_on_each_part_and_on_the_rows_without_parts(monkeypatch):
    sizes, submit = [], BaseClient._submit
    monkeypatch.setattr(BaseClient, "_submit", lambda *call: sizes.append(len(call[2])) or submit(*call))
    rows = [{"prompt": "grounded", "ground_truth": json.dumps(GROUNDED)}]
    rows.append({"prompt": "sum", "ground_truth": json.dumps(SUM_ROW)})
    options = {"reward_weights": [1, 2, 1], "multi_objective_aggregation": "normalize_then_sum"}
    functions = Reward().parts("answer", "evidence", "whole")
    trainer = train(rows, functions, [*GROUNDED_ROLLOUTS, r"\boxed{6}"], **options)

    logs, metrics = trainer._logs, trainer.state.log_history[0]
    parts = [
        (*GROUNDED_ROLLOUTS.get(text, (0, 0)), None) if prompt == "grounded" else (None, None, "6" in text)
        for prompt, text in zip(logs["prompt"], logs["completion"], strict=True)
    ]
    expected = gdpo_advantages([parts[:GENERATIONS], parts[GENERATIONS:]], [1, 2, 1])
    assert list(logs["advantages"]) == pytest.approx(expected, abs=0.01)
    evidence = fmean(one[1] for one in parts if one[1] is not None)
    assert [metrics["rewards/evidence/mean"], metrics["trackscore/parts/evidence"]] == pytest.approx(
        [evidence] * 2
    )
    assert sizes == [GENERATIONS] * 2 and metrics["grad_norm"] > 0
