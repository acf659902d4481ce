"""A real TRL run that is resumed from its checkpoint, into the same recording."""

import json

import pytest
from datasets import Dataset
from transformers import Qwen2Config, Qwen2ForCausalLM
from trl import GRPOConfig, GRPOTrainer

from tests.client.integrations.samples import HALF_BOX, PERFECT_BOX
from tests.support.recordings import groups_in, written
from tests.support.rows import BOX_ROW
from tests.support.servers import run_cli
from tests.tools.view.viewers import viewing
from tests.trainers.models import make_tokenizer
from trackscore.integrations.trl import Reward

GENERATIONS = 2


def rows(name, count):
    return Dataset.from_list(
        [{"prompt": f"{name} {n}", "ground_truth": json.dumps(BOX_ROW)} for n in range(count)]
    )


def train(reward, answer, steps, checkpoint=None):
    """A model that can only give this answer. It is saved and validated at every third step."""
    tokenizer = make_tokenizer()
    tokenizer.add_tokens([HALF_BOX, PERFECT_BOX])
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1, "num_key_value_heads": 1}
    others = set(range(len(tokenizer))) - {tokenizer.convert_tokens_to_ids(answer)}
    GRPOTrainer(
        model=Qwen2ForCausalLM(Qwen2Config(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)),
        processing_class=tokenizer,
        reward_funcs=[reward],
        train_dataset=rows("train", 20),
        eval_dataset=rows("validate", 1),
        args=GRPOConfig(
            output_dir="out",
            max_steps=steps,
            save_steps=3,
            eval_strategy="steps",
            eval_steps=3,
            num_generations=GENERATIONS,
            per_device_train_batch_size=GENERATIONS,
            per_device_eval_batch_size=GENERATIONS,
            max_completion_length=1,
            generation_kwargs={"suppress_tokens": sorted(others)},
            use_cpu=True,
            bf16=False,
            report_to="none",
        ),
    ).train(resume_from_checkpoint=checkpoint)
    written()


def scored():
    result = run_cli("score", "run", "--carry=step")
    return {
        (line["step"], line["reward"]) for line in map(json.loads, result.stdout.splitlines())
    }, result.stderr


@pytest.mark.parametrize("keeps_its_reward", [False, True], ids=["a new reward object", "the same one"])
def test_the_commands_and_the_viewer_go_by_the_resumed_history(keeps_its_reward):
    train(reward := Reward(record="run"), HALF_BOX, 6)
    rewards, said = scored()
    assert rewards == {(step, 0.5) for step in range(7)} and "resumed" not in said

    train(reward if keeps_its_reward else Reward(record="run"), PERFECT_BOX, 6, "out/checkpoint-3")
    rewards, said = scored()
    assert rewards == {(0, 0.5), (1, 0.5), (2, 0.5), (3, 1), (4, 1), (5, 1), (6, 1)}
    assert "resumed at step 3" in said
    with viewing("run") as viewer:
        series = viewer.wait_for(len(groups_in("run")) * GENERATIONS).ask("series")
    means = {
        name: {(p["start"], p["total"] / p["scored"]) for p in series[name]}
        for name in ("points", "abandoned")
    }
    assert means == {"points": rewards, "abandoned": {(step, 0.5) for step in range(3, 7)}}
