"""The reward for OpenRLHF: `--reward.remote_url "$(python -m trackscore.integrations.openrlhf)"`.

OpenRLHF loads a file and not a module, so running this one prints its path. See docs/trainers.md.
"""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

from trackscore import Client
from trackscore.integrations._queries import response_in
from trackscore.integrations._recording import in_parts
from trackscore.integrations._samples import figures, label_columns, logged, reward_of
from trackscore.integrations._unfinished import LimitFromEndTokens

__all__ = ["Reward", "reward_func"]


class Reward:
    """For options, give OpenRLHF a file of your own that sets `reward_func = Reward(...)`.

    Args:
        target: the server. Default: `TRACKSCORE_TARGET`.
        verifier: scores the labels that are plain gold answers, as `math`, `numeric` or a plug-in.
        end_tokens: the model's end-of-turn tokens, if they are not of a common form such as `<|im_end|>`.
        options: further arguments of `Client`, such as `reward_rule`.
    """

    def __init__(
        self,
        target: str | Sequence[str] | None = None,
        *,
        verifier: str | None = None,
        end_tokens: Sequence[str] = (),
        **options: Any,
    ) -> None:
        self._client = in_parts(Client(target, on_error="raise", **options))
        self._verifier = verifier
        self._limit = LimitFromEndTokens(end_tokens)

    def __call__(
        self, queries: Sequence[str], prompts: Sequence[str], labels: Sequence[Any]
    ) -> dict[str, Any]:
        """Takes lists of one, as OpenRLHF sends them. Any failure is logged and raised."""
        with logged(labels):
            if not len(queries) == len(prompts) == len(labels) == 1:
                raise ValueError("OpenRLHF 0.11 sends one query, one prompt and one label a call")
            response = self._limit.marked(response_in(queries[0], prompt=prompts[0]), prompts[0])
            sample = {**label_columns(labels[0], self._verifier), "prompt": prompts[0]}
            (score,) = self._client.score(sample, [response])
        return {"rewards": reward_of(score), "scores": reward_of(score), "extra_logs": figures(score)}


_shared_reward = cache(Reward)


def reward_func(queries: Sequence[str], prompts: Sequence[str], labels: Sequence[Any]) -> dict[str, Any]:
    """`Reward` with its defaults."""
    with logged(labels):
        reward = _shared_reward(os.environ.get("TRACKSCORE_TARGET") or None)
    return reward(queries, prompts, labels)


if __name__ == "__main__":
    print(__file__)
