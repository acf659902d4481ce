"""The warm start, and GRPO on rewards from a trackscore server."""

from collections.abc import Iterator, Sequence

import torch

from examples.grpo.policy import Policy, read_answer, sample, write_answers
from examples.grpo.rows import Rows
from trackscore import Client

WARM_STEPS = 20
_ROWS_A_STEP = 16
_ANSWERS_A_ROW = 16
_LEARNING_RATE = 1e-3


def new_policy(seed: int) -> Policy:
    # More threads only get in each other's way on a model this small.
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    return Policy()


def warm_start(policy: Policy, rows: Rows, steps: int) -> None:
    """Supervised steps on the perfect answers."""
    optimizer = torch.optim.AdamW(policy.parameters(), _LEARNING_RATE)
    perfect = torch.tensor([read_answer(text) for text in rows.perfect_answers])
    for _ in range(steps):
        batch = _draw_batch(rows)
        _descend(optimizer, -policy(rows.pictures[batch]).gather(2, perfect[batch, :, None]).mean())


def grpo(policy: Policy, rows: Rows, client: Client, steps: int) -> Iterator[int]:
    """Yields each step's number once it is taken.

    Each batch of answers is used once, so GRPO's probability ratio is 1 and needs no clipping. As in TRL's
    defaults, there is no KL penalty.
    """
    optimizer = torch.optim.AdamW(policy.parameters(), _LEARNING_RATE)
    for step in range(1, steps + 1):
        batch = _draw_batch(rows)
        log_probabilities = policy(rows.pictures[batch])
        choices = sample(log_probabilities.detach(), _ANSWERS_A_ROW)
        earned = rewards(client, [rows.truths[index] for index in batch], write_answers(choices))
        advantages = (earned - earned.mean(1, keepdim=True)) / (earned.std(1, keepdim=True) + 1e-4)
        _descend(optimizer, -(advantages * log_probabilities.gather(2, choices).mean(1)).mean())
        yield step


def rewards(client: Client, truths: Sequence[str], answers: Sequence[Sequence[str]]) -> torch.Tensor:
    """With shape (rows, answers)."""
    groups = client.score_groups(zip(truths, answers, strict=True))
    return torch.tensor([[score.reward for score in group] for group in groups])


def try_out(policy: Policy, pictures: torch.Tensor) -> torch.Tensor:
    """Four answers' choices for each row. Measuring leaves the training's random numbers as they were."""
    with torch.no_grad(), torch.random.fork_rng():
        return sample(policy(pictures), 4)


def _draw_batch(rows: Rows) -> list[int]:
    return list(torch.randperm(len(rows.truths))[:_ROWS_A_STEP].tolist())


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1)
    optimizer.step()
