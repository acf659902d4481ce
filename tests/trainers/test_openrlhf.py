import asyncio
import json
from pathlib import Path
from types import SimpleNamespace

import openrlhf
import pyarrow.parquet as pq
import pytest
import torch
from openrlhf.datasets import PromptDataset
from openrlhf.datasets.utils import blending_datasets
from openrlhf.utils.agent import SingleTurnAgentExecutor

from tests.client.integrations.samples import (
    CLOSED,
    DRAFT,
    HALF_BOX,
    INVALID_CAUSE,
    INVALID_ROW,
    PERFECT_BOX,
    ROLLOUTS,
    SUM_ROW,
)
from tests.support.rows import BOX_ROW
from tests.trainers.models import make_processor, make_tokenizer
from tests.trainers.recipes import COMPLETION_TOKENS, PROMPT_TOKENS, blocks, commands, flag, substituted
from tests.trainers.tables import perfect_answer, write_parquet

(LAUNCH,) = commands("OpenRLHF", "")


@pytest.fixture(scope="module")
def adapter():
    """The file that the docs' command substitution names."""
    return substituted(flag(LAUNCH, "--reward.remote_url"))


def load(processor, fields=slice(1, None)):
    """The prompt, label and images of each sample, as OpenRLHF reads them under the docs' flags."""
    keys = {name: flag(LAUNCH, f"--data.{name}") for name in ("input_key", "label_key")}
    data = SimpleNamespace(**keys, apply_chat_template="--data.apply_chat_template" in LAUNCH)
    strategy = SimpleNamespace(args=SimpleNamespace(data=data), print=print, is_rank_0=lambda: False)
    dataset = PromptDataset(
        blending_datasets(flag(LAUNCH, "--data.prompt_dataset"), strategy=strategy), processor, strategy
    )
    return [dataset[index][fields] for index in range(len(dataset))]


def samples_of(labels, words="Go."):
    write_parquet(
        [{"prompt": [{"role": "user", "content": words}], "ground_truth": label} for label in labels]
    )
    return load(make_tokenizer())


def execute(file, samples, texts, *, processor=None, max_length=4000, end="<|im_end|>"):
    """The executor's outputs when the engine generates these texts."""
    executor, tokenizer = SingleTurnAgentExecutor([file]), make_tokenizer()
    sampling = SimpleNamespace(max_tokens=400, logprobs=None)

    def rollout(sample, text):
        async def generate(*_, **__):
            tokens = tokenizer.encode(text + end)
            return SimpleNamespace(
                outputs=[SimpleNamespace(token_ids=tokens, finish_reason="stop" if end else "length")]
            )

        prompt, label, images = sample
        engine = SimpleNamespace(generate=generate)
        return executor.execute(prompt, label, sampling, max_length, processor or tokenizer, engine, images)

    async def run():
        return await asyncio.gather(*(rollout(*pair) for pair in zip(samples, texts, strict=True)))

    return asyncio.run(run())


def rewards(outputs):
    return [output["reward"] for output in outputs]


@pytest.mark.parametrize("store", [json.dumps, dict], ids=["JSON", "struct"])
def test_the_executor_gets_every_verifiers_rewards_from_parquet(adapter, store):
    samples = samples_of([store(row) for row, _, _ in ROLLOUTS], "Reply like this. Answer: B")
    outputs = execute(adapter, samples, [text for _, text, _ in ROLLOUTS])
    assert rewards(outputs) == [reward for *_, reward in ROLLOUTS]
    # The trainer makes a tensor of each value, and joins those of a batch.
    for key in outputs[0]["extra_logs"]:
        column = torch.cat([torch.tensor([output["extra_logs"][key]]) for output in outputs])
        assert column.shape == (len(outputs),) and column.isfinite().all()


@pytest.mark.parametrize(
    ("words", "max_length"),
    [
        (f"Answer as {PERFECT_BOX}", 4000),
        (f"{'Look closely. ' * 40}Answer as {PERFECT_BOX}", 600),
        (f"Answer as {PERFECT_BOX} for the cafe\u0301", 4000),
    ],
    ids=["same", "truncated", "normalised"],
)
def test_the_prompts_example_is_never_scored(adapter, words, max_length):
    samples = samples_of([json.dumps(BOX_ROW)] * 2, words)
    assert rewards(execute(adapter, samples, ["No idea.", HALF_BOX], max_length=max_length)) == [0, 0.5]


def test_a_built_file_is_scored_though_its_image_tokens_are_expanded(adapter, build):
    build("train.parquet")
    processor = make_processor()
    samples = load(processor)
    answers = [perfect_answer(label) for _, label, _ in samples]
    outputs = execute(adapter, samples * 2, answers + ["No idea."] * len(samples), processor=processor)
    assert rewards(outputs) == [1] * len(samples) + [0] * len(samples)
    assert outputs[0]["observation_tokens"].count(processor.image_token_id) == 4 * len(samples[0][2]) > 0


def test_a_built_file_names_its_source_for_the_evaluation(build):
    build("train.parquet")
    sources = pq.read_table("train.parquet")["data_source"].to_pylist()
    assert load(make_processor(), fields=0) == sources
    assert "default" not in sources


def test_an_invalid_row_gets_no_reward_and_is_logged(adapter, caplog):
    assert rewards(execute(adapter, samples_of([json.dumps(INVALID_ROW)]), [HALF_BOX])) == [None]
    assert any(record.levelname == "ERROR" and INVALID_CAUSE in record.message for record in caplog.records)


def test_the_docs_own_file_scores_plain_labels():
    Path("reward.py").write_text(blocks("OpenRLHF", "python")[0])
    assert rewards(execute("reward.py", samples_of(["1/2"] * 2), [r"\boxed{0.5}", r"\boxed{2}"])) == [1, 0]


def test_the_docs_flags_are_openrlhfs():
    # The module builds its parser only as a script, and needs DeepSpeed and vLLM for that.
    source = (Path(openrlhf.__file__).parent / "cli/train_ppo_ray.py").read_text()
    flags = [word for word in LAUNCH[LAUNCH.index("--") + 1 :] if word.startswith("--")]
    assert flags and [word for word in flags if f'"{word}"' not in source] == []
    assert int(flag(LAUNCH, "--data.max_len")) == PROMPT_TOKENS + COMPLETION_TOKENS


def test_reasoning_that_was_cut_off_is_not_paid(adapter):
    samples = samples_of([json.dumps(SUM_ROW)] * 2)
    opened = [(prompt + "<think>\n", *rest) for prompt, *rest in samples]
    assert rewards(execute(adapter, samples, [DRAFT, CLOSED])) == [1, 1]
    assert rewards(execute(adapter, samples, [DRAFT, CLOSED], end="")) == [0, 1]
    assert rewards(execute(adapter, opened, [DRAFT, CLOSED])) == [0, 1]
