"""The reward for slime: `--custom-rm-path trackscore.integrations.slime.reward`.

See docs/guides/training.md.
"""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from trackscore import AsyncClient, Score
from trackscore._rows import values
from trackscore._rows.reasoning import opens_reasoning, with_facts
from trackscore.integrations._adapter import ByOptions, label_columns, log, reward_of, unmasked_options
from trackscore.integrations._groups import record_in_parts
from trackscore.integrations._merging import Merger
from trackscore.integrations._parts import part_figures
from trackscore.integrations._unfinished import without_end_token

__all__ = ["reward"]


class _Reward:
    def __init__(self, options: Mapping[str, Any]) -> None:
        options = unmasked_options(options, trainer="slime")
        self._verifier: str | None = options.pop("verifier", None)
        self._end_tokens: Sequence[str] = options.pop("end_tokens", ())
        self._merger = Merger(record_in_parts(AsyncClient(**options)))

    async def __call__(self, sample: Any) -> Score:
        if not isinstance(sample.response, str):
            raise TypeError(f"a sample's response must be a str, not {sample.response!r:.80}")
        # `metadata` is slime's place for a sample's other columns.
        columns = {**values.as_row(sample.metadata or {}), "ground_truth": sample.label}
        if columns.get("verifier") is None:
            columns |= label_columns(sample.label, self._verifier)
        status = getattr(sample, "status", None)
        if (status := getattr(status, "value", status)) in ("failed", "aborted"):
            # The text is not the policy's whole answer. slime needs a number anyway, but can skip the loss.
            log.error("trackscore took a sample out of the loss, because its status is %s", status)
            sample.remove_sample = True
        prompt = getattr(sample, "prompt", None)
        text = with_facts(
            without_end_token(sample.response, self._end_tokens),
            cut_off=status == "truncated",
            prompt_opens_reasoning=opens_reasoning(prompt),
        )
        return await self._merger.add(columns, text, {"prompt": prompt})


_rewards = ByOptions(_Reward)


async def reward(args: Any, samples: Any, **_: Any) -> Any:
    """The reward of one sample, or of each in a list. Any failure is logged and raised, which ends the run.

    `args.trackscore`, from the file that `--custom-config-path` names, may hold arguments of `AsyncClient`,
    a `verifier` for the labels that are plain gold answers, and `end_tokens` that are not of a common form.
    With `--reward-key reward`, each reward is a dict, which has the parts too.
    """
    score = _rewards.get(getattr(args, "trackscore", None) or {})

    async def reward_for(sample: Any) -> float | dict[str, float]:
        result = await score(sample)
        if getattr(args, "reward_key", None):
            return {"reward": reward_of(result), **part_figures(result)}
        return reward_of(result)

    if isinstance(samples, list | tuple):
        return await asyncio.gather(*map(reward_for, samples))
    return await reward_for(samples)
