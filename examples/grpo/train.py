"""Trains the tiny policy with TRL's GRPO on rewards from a trackscore server."""

import random
import tempfile
from statistics import fmean
from typing import Any

import torch
from datasets import Dataset
from transformers import PrinterCallback, TrainerCallback, set_seed
from trl import GRPOConfig, GRPOTrainer

from examples.grpo import scenes
from examples.grpo.policy import MAX_ANSWER_TOKENS, Policy
from trackscore import Client
from trackscore.integrations.trl import Reward

_SAMPLES_A_SCENE = 4
_MEASURE_EVERY_STEPS = 20


class ShuffledReward(Reward):
    """The control: the true rewards, dealt out at random among the batch's completions."""

    def __call__(self, *arguments: Any, **columns: Any) -> list[float | None]:
        rewards = super().__call__(*arguments, **columns)
        random.shuffle(rewards)
        return rewards


class HeldOut(TrainerCallback):  # type: ignore[misc]
    """Measures the reward on scenes that training never sees."""

    def __init__(self, policy: Policy, held_out: list[scenes.Scene], client: Client) -> None:
        self.curve: list[dict[str, float]] = []
        self._policy, self._client = policy, client
        self._prompts = [scene.prompt() for scene in held_out for _ in range(_SAMPLES_A_SCENE)]
        self._rows = [scene.ground_truth() for scene in held_out]

    def measure(self, step: int) -> None:
        answers = iter(self._policy.sample(self._prompts))
        groups = [(row, [next(answers) for _ in range(_SAMPLES_A_SCENE)]) for row in self._rows]
        scores = [score for group in self._client.score_groups(groups) for score in group]
        reward = fmean(score.reward for score in scores if score.reward is not None)
        format_ok = fmean(score.format_ok for score in scores)
        self.curve.append({"step": step, "reward": reward, "format_ok": format_ok})
        print(f"step {step:3}  held-out reward {reward:.3f}  well formed {format_ok:.0%}", flush=True)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step % _MEASURE_EVERY_STEPS == 0 or state.global_step == state.max_steps:
            self.measure(state.global_step)


def _staying_put(held_out: list[scenes.Scene], client: Client) -> float:
    groups = [
        (scene.ground_truth(), [scenes.answer([(scene.x, scene.y)] * len(scenes.FRAMES))])
        for scene in held_out
    ]
    return fmean(score.reward for (score,) in client.score_groups(groups) if score.reward is not None)


def train(*, target: str | None, seed: int, steps: int, shuffled: bool) -> list[dict[str, float]]:
    """The held-out reward as training goes on. Step 0 is after the warm start."""
    # More threads only get in each other's way on a model this small.
    torch.set_num_threads(1)
    set_seed(seed)
    training, held_out = scenes.split()
    dataset = Dataset.from_list(
        [{"prompt": scene.prompt(), "ground_truth": scene.ground_truth()} for scene in training]
    )
    policy = Policy()
    policy.learn_format([scene.prompt() for scene in training], random.Random(seed))

    with Client(target) as client, tempfile.TemporaryDirectory() as scratch:
        print(f"For comparison, pointing where the shape began earns {_staying_put(held_out, client):.3f}.")
        measurements = HeldOut(policy, held_out, client)
        measurements.measure(0)
        trainer = GRPOTrainer(
            model=policy.model,
            processing_class=policy.tokenizer,
            reward_funcs=[(ShuffledReward if shuffled else Reward)(target, on_error="raise")],
            train_dataset=dataset,
            callbacks=[measurements],
            args=GRPOConfig(
                output_dir=scratch,
                seed=seed,
                max_steps=steps,
                num_generations=16,
                per_device_train_batch_size=256,
                max_completion_length=MAX_ANSWER_TOKENS,
                learning_rate=3e-4,
                lr_scheduler_type="constant",
                use_cpu=True,
                bf16=False,
                gradient_checkpointing=False,
                save_strategy="no",
                report_to="none",
                disable_tqdm=True,
            ),
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return measurements.curve
