"""The reward for verl: `reward.custom_reward_function.path=pkg://trackscore.integrations.verl`.

See docs/trainers.md.
"""

import asyncio
import inspect
import os
from collections.abc import Hashable, Mapping
from typing import Any

from trackscore import AsyncClient, Score
from trackscore._rows.values import Fields
from trackscore.integrations._samples import client_options, figures, identity, log, logged, reward_of

__all__ = ["compute_score"]

# verl decodes each rollout on a thread just before the call, so a group's calls arrive a little apart.
_GATHER_SECONDS = 0.005
_CLIENT_OPTIONS = frozenset(inspect.signature(AsyncClient).parameters)
# verl adds these when a reward model runs too.
_VERL_ARGUMENTS = frozenset({"reward_router_address", "reward_model_tokenizer"})


class _Merger:
    """Turns calls that share a row, and come at about the same time, into one group."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._open: dict[Hashable, tuple[list[str], asyncio.Task[list[Score]]]] = {}

    async def score(self, columns: Fields, completion: str) -> Score:
        key = asyncio.get_running_loop(), identity(columns)
        if key not in self._open:
            self._open[key] = [], asyncio.create_task(self._send(key, columns))
        completions, task = self._open[key]
        index = len(completions)
        completions.append(completion)
        # A cancelled call must not take the rest of its group with it.
        return (await asyncio.shield(task))[index]

    async def _send(self, key: Hashable, columns: Fields) -> list[Score]:
        try:
            await asyncio.sleep(_GATHER_SECONDS)
        finally:
            completions, _ = self._open.pop(key)
        with logged(columns["ground_truth"]):
            return await self._client.score(columns, completions)


_mergers: dict[str, _Merger] = {}


async def compute_score(
    data_source: Any,
    solution_str: str,
    ground_truth: Any,
    extra_info: Mapping[str, Any] | None = None,
    **options: Any,
) -> dict[str, float]:
    """One rollout's reward, as `score`, and its figures. Any failure is logged and raised.

    Args:
        data_source: picks the verifier, unless the row does.
        solution_str: the policy's text.
        ground_truth: a row, or a plain gold answer.
        extra_info: may hold the `options` that a plain multiple-choice gold needs.
        options: arguments of `AsyncClient`, from `reward.custom_reward_function.reward_kwargs`.
    """
    with logged(ground_truth):
        if not isinstance(solution_str, str):
            raise TypeError(f"solution_str must be a str, not {solution_str!r:.80}")
        merger = _merger({name: value for name, value in options.items() if name not in _VERL_ARGUMENTS})
    # The rest of extra_info differs between the rollouts of one row, and would keep them apart.
    choices = {"options": extra_info.get("options")} if isinstance(extra_info, Mapping) else None
    columns = {"ground_truth": ground_truth, "data_source": data_source, "extra_info": choices}
    score = await merger.score(columns, solution_str)
    # verl's own rewards report `acc`, which its validation metrics and group filters look for.
    return {"score": reward_of(score), "acc": reward_of(score), **figures(score)}


def _merger(options: Mapping[str, Any]) -> _Merger:
    known = {name: options[name] for name in sorted(options.keys() & _CLIENT_OPTIONS)}
    key = repr((known, sorted(options), os.environ.get("TRACKSCORE_TARGET")))
    if key not in _mergers:
        if known.get("on_error", "raise") != "raise":
            raise ValueError("on_error must be 'raise': verl cannot mask a sample")
        if unknown := sorted(options.keys() - _CLIENT_OPTIONS):
            log.warning("trackscore ignores these arguments, which are no options of its client: %s", unknown)
        _mergers[key] = _Merger(AsyncClient(**client_options(known)))
    return _mergers[key]
