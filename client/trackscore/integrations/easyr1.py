"""The reward for EasyR1: `worker.reward.reward_function=$(python -m trackscore.integrations.easyr1)`.

EasyR1 loads a file and not a module, so running this one prints its path and function. See docs/trainers.md.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from trackscore import Client
from trackscore.integrations._groups import score_batch
from trackscore.integrations._samples import ByOptions, figures, label_columns, reward_of, unmasked_options

__all__ = ["compute_score"]

REWARD_NAME = "trackscore"
REWARD_TYPE = "batch"

_clients = ByOptions(lambda options: Client(**unmasked_options(options, trainer="EasyR1")))


def compute_score(
    reward_inputs: Sequence[Mapping[str, Any]], *, verifier: str | None = None, **options: Any
) -> list[dict[str, float]]:
    """Each rollout's reward, as `overall`, and its figures. Any failure is raised, which ends the run.

    Args:
        reward_inputs: the step's rollouts, each with its `response` and its `ground_truth`.
        verifier: scores the ground truths that are plain gold answers, as `math`, `numeric` or a plug-in.
        options: arguments of `Client`. These and `verifier` come from `worker.reward.reward_function_kwargs`.
    """
    samples = [label_columns(item["ground_truth"], verifier) for item in reward_inputs]
    scores = score_batch(_clients.get(options), samples, [item["response"] for item in reward_inputs])
    return [{"overall": reward_of(score), **figures(score)} for score in scores]


if __name__ == "__main__":
    print(f"{__file__}:compute_score")
