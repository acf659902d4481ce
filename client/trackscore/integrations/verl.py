"""The reward for verl: `reward.custom_reward_function.path=pkg://trackscore.integrations.verl`.

See docs/guides/training.md.
"""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from trackscore import AsyncClient
from trackscore.integrations._adapter import ByOptions, figures, log, log_failure, reward_of, unmasked_options
from trackscore.integrations._groups import record_in_parts
from trackscore.integrations._merging import Merger
from trackscore.integrations._parts import listed_part_figures, part_names
from trackscore.integrations._unfinished import OpeningPrompts

__all__ = ["compute_score"]

_CLIENT_OPTIONS = frozenset(inspect.signature(AsyncClient).parameters)
# verl adds these when a reward model runs too.
_VERL_ARGUMENTS = ("reward_router_address", "reward_model_tokenizer")


async def compute_score(
    data_source: Any,
    solution_str: str,
    ground_truth: Any,
    extra_info: Mapping[str, Any] | None = None,
    *,
    parts: Sequence[str] | None = None,
    **options: Any,
) -> dict[str, float]:
    """One rollout's reward, as `score`, and its figures. Any failure is logged and raised.

    Args:
        data_source: picks the verifier, unless the row does.
        solution_str: the policy's text.
        ground_truth: a row, or a plain gold answer.
        extra_info: may hold the `options` that a plain multiple-choice gold needs, the `question`,
            and for a recording the step.
        parts: the names of the parts to report, as `parts/NAME`. verl needs the same keys from every row.
        options: arguments of `AsyncClient`, from `reward.custom_reward_function.reward_kwargs`.
    """
    info = extra_info if isinstance(extra_info, (dict, Mapping)) else {}
    columns = {"ground_truth": ground_truth, "data_source": data_source}
    # The rest of extra_info differs between the rollouts of one row, and would keep them apart.
    if (choices := info.get("options")) is not None:
        columns["extra_info"] = {"options": choices}
    for name in _VERL_ARGUMENTS:
        options.pop(name, None)
    # Not `logged`, whose cost would be a tenth of this function's.
    try:
        if not isinstance(solution_str, str):
            raise TypeError(f"solution_str must be a str, not {solution_str!r:.80}")
        merger, names = _mergers.get(options), part_names(parts)
    except Exception as error:
        log_failure(error, ground_truth)
        raise
    prompt, step = _prompt_and_step(info) if options.get("record") and info else (_question(info), None)
    # The row's number in the dataset tells apart prompts that have the same gold.
    score = await merger.add(columns, solution_str, prompt, prompt_id=info.get("index"), step=step)
    reward = reward_of(score)
    # verl's own rewards report `acc`, which its validation metrics and group filters look for.
    return {"score": reward, "acc": reward, **figures(score), **listed_part_figures(score, names)}


def _question(extra_info: Mapping[str, Any]) -> dict[str, Any]:
    """verl passes no prompt, but many datasets repeat it here."""
    question = extra_info.get("question")
    return {"prompt": question} if isinstance(question, str) else {}


def _prompt_and_step(extra_info: Mapping[str, Any]) -> tuple[dict[str, Any], int | None]:
    """For a recording, in which the row's number tells prompts apart too. The step is that of the weights."""
    step = extra_info.get("max_global_steps")
    # It replaces the sample's `extra_info`, and so has to keep the options.
    kept = {name: extra_info[name] for name in ("index", "options") if name in extra_info}
    prompt = {"extra_info": kept, "prompt": None, **_question(extra_info)}
    return prompt, step if type(step) is int else None


def _new_merger(options: Mapping[str, Any]) -> Merger:
    if unknown := sorted(options.keys() - _CLIENT_OPTIONS):
        log.warning("trackscore ignores these arguments, which are no options of its client: %s", unknown)
    known = {name: options[name] for name in options.keys() & _CLIENT_OPTIONS}
    client = record_in_parts(AsyncClient(**unmasked_options(known, trainer="verl")))
    return Merger(client, openings=OpeningPrompts(known))


_mergers = ByOptions(_new_merger)
