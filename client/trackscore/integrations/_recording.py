"""What a recording wants from a trainer and scoring does not: the prompt, its pictures and the step."""

from collections.abc import Hashable, Mapping
from typing import Any

from trackscore._base_client import BaseClient, Self
from trackscore._rows.stored import stored_json
from trackscore._rows.values import Fields

_OWN_TO_ONE_PROMPT = ("source_id", "uuid", "objects")


def is_recording(client: BaseClient) -> bool:
    return client._recorder is not None


def in_parts(client: Self) -> Self:
    """For a trainer that splits a group among calls, so that readers of the recording join the parts."""
    if client._recorder:
        client._recorder.partial = True
    return client


def prompt_key(sample: Fields, prompt: Fields) -> Hashable:
    """Tells apart prompts that have the same sample, as two questions with the gold answer "B" do.

    Reading a prompt with its pictures takes long, so it is skipped for a sample that can have only one.
    """
    truth = sample.get("ground_truth")
    for name in _OWN_TO_ONE_PROMPT:
        if sample.get(name) is not None or (isinstance(truth, str) and f'"{name}":' in truth):
            return None
    try:
        return stored_json(prompt)
    except (ValueError, RecursionError):
        # The recorder meets the same fault, and warns of it.
        return None


def step_in(columns: Mapping[str, Any]) -> int | None:
    """TRL and ms-swift pass the state of transformers' `Trainer`."""
    step = getattr(columns.get("trainer_state"), "global_step", None)
    return step if isinstance(step, int) else None
