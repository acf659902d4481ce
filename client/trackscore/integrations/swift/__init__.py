"""The reward for ms-swift. `python -m trackscore.integrations.swift` prints the path of its plug-in file.

ms-swift puts that file's folder first on `sys.path`. So it has a folder of its own: beside the other
adapters, our `trl.py` would be imported in place of TRL. See docs/guides/training.md.
"""

import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from trackscore import Client, Score
from trackscore._rows.completions import completion_text
from trackscore._rows.reasoning import with_facts
from trackscore.integrations._adapter import ByOptions, unmasked_options
from trackscore.integrations._groups import score_columns
from trackscore.integrations._parts import WHOLE, SharedScores, part_names

__all__ = ["Trackscore", "reward_classes"]

# ms-swift adds these to the dataset's columns. They differ between rollouts, and would keep a group apart.
_ROLLOUT_COLUMNS = frozenset(
    {"prompt_id", "request_id", "finish_reason", "is_truncated", "rollout_infos", "response_token_ids"}
)


class Trackscore:
    """Scores a batch against each sample's `ground_truth` column. The class's name labels the metrics.

    Any failure is raised, which ends the run: ms-swift would count a None as 0.

    Args:
        args: the trainer's settings, which have no place for a reward's options.
        options: arguments of `Client`, over those in the JSON object in `TRACKSCORE_SWIFT_OPTIONS`.
    """

    part: str | None = None
    """A subclass that names one gives that part's reward, and None where a row lacks it."""

    def __init__(self, args: object = None, **options: Any) -> None:
        self._shared = _by_options.get(_options_in_environment() | options)
        if self.part:
            self._shared.names.add(self.part)

    def __call__(self, completions: Sequence[Any], **columns: Any) -> list[float | None]:
        return self._shared.rewards(self.part, completions, columns)


def reward_classes() -> dict[str, type[Trackscore]]:
    """By their names for `--reward_funcs`: the whole reward, and each part that the option `parts` lists."""
    listed = part_names(_options_in_environment().get("parts"))
    parts = {f"trackscore_{name}": name for name in (*listed, WHOLE)}
    return {"trackscore": Trackscore} | {
        name: type(name, (Trackscore,), {"part": part}) for name, part in parts.items()
    }


def _new_shared_scores(options: Mapping[str, Any]) -> SharedScores:
    own = {name: value for name, value in options.items() if name != "parts"}
    return SharedScores(partial(_score, Client(**unmasked_options(own, trainer="ms-swift"))))


_by_options = ByOptions(_new_shared_scores)


def _score(client: Client, completions: Sequence[Any], columns: Mapping[str, Any]) -> list[Score]:
    own = {name: column for name, column in columns.items() if name not in _ROLLOUT_COLUMNS}
    if own.get("messages"):
        own["messages"] = [_without_answer(chat) for chat in own["messages"]]
    texts = [completion_text(completion) for completion in completions]
    for name, sign in (("finish_reason", "length"), ("is_truncated", True)):
        for index, value in enumerate(columns.get(name) or ()):
            if value == sign:
                texts[index] = with_facts(texts[index], cut_off=True)
    return score_columns(client, own, texts)


def _without_answer(chat: Any) -> Any:
    """ms-swift has added the completion to the prompt's messages."""
    last = chat[-1] if isinstance(chat, list) and chat else None
    return chat[:-1] if isinstance(last, dict) and last.get("role") == "assistant" else chat


def _options_in_environment() -> dict[str, Any]:
    wanted = 'TRACKSCORE_SWIFT_OPTIONS must be a JSON object, such as {"answer_format": "qwen"}'
    try:
        options = json.loads(os.environ.get("TRACKSCORE_SWIFT_OPTIONS") or "{}")
    except ValueError as error:
        raise ValueError(f"{wanted}: {error}") from None
    if not isinstance(options, dict):
        raise ValueError(wanted)
    return options
