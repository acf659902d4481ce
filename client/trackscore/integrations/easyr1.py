"""The reward for EasyR1: `worker.reward.reward_function=$(python -m trackscore.integrations.easyr1)`.

EasyR1 loads a file and not a module, so running this one prints its path and function.
See docs/guides/training.md.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from trackscore import Client, Score
from trackscore._rows.completions import completion_text
from trackscore._rows.values import Fields
from trackscore.integrations._adapter import ByOptions, figures, label_columns, reward_of, unmasked_options
from trackscore.integrations._groups import score_batch
from trackscore.integrations._parts import part_figures
from trackscore.integrations._unfinished import LimitFromLengths, OpeningPrompts, row_key

__all__ = ["compute_score"]

REWARD_NAME = "trackscore"
REWARD_TYPE = "batch"


class _Reward:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._client = Client(**unmasked_options(options, trainer="EasyR1"))
        self._openings, self._limit = OpeningPrompts(options), LimitFromLengths()

    def __call__(self, samples: Sequence[Fields], rollouts: Sequence[Fields]) -> list[Score]:
        texts = [completion_text(item["response"]) for item in rollouts]
        texts = self._limit.marked(texts, [int(item.get("response_length") or 0) for item in rollouts])
        marked = self._openings.marked(texts, lambda index: row_key(samples[index]))
        return score_batch(self._client, samples, marked)


_rewards = ByOptions(_Reward)


def compute_score(
    reward_inputs: Sequence[Mapping[str, Any]], *, verifier: str | None = None, **options: Any
) -> list[dict[str, float]]:
    """Each rollout's reward, as `overall`, figures and parts. Any failure is raised, which ends the run.

    Args:
        reward_inputs: the step's rollouts, each with its `response`, `response_length` and `ground_truth`.
        verifier: scores the ground truths that are plain gold answers, as `math`, `numeric` or a plug-in.
        options: arguments of `Client`. These and `verifier` come from `worker.reward.reward_function_kwargs`.
    """
    samples = [label_columns(item["ground_truth"], verifier) for item in reward_inputs]
    scores = _rewards.get(options)(samples, reward_inputs)
    return [{"overall": reward_of(score), **figures(score), **part_figures(score)} for score in scores]


if __name__ == "__main__":
    print(f"{__file__}:compute_score")
