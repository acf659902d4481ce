"""The reward for OpenRLHF: `--reward.remote_url "$(python -m trackscore.integrations.openrlhf)"`.

OpenRLHF loads a file and not a module, so running this one prints its path. See docs/guides/training.md.
"""

import os
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import Any

from trackscore import Client
from trackscore._errors import TrackscoreError
from trackscore.integrations._adapter import figures, label_columns, logged, reward_of
from trackscore.integrations._groups import record_in_parts
from trackscore.integrations._merging import score_with_others
from trackscore.integrations._parts import listed_part_figures, part_names
from trackscore.integrations._unfinished import LimitFromEndTokens

__all__ = ["Reward", "reward_func"]

# A shorter match with the prompt's end could be chance.
_LEAST_MATCH = 8


class Reward:
    """For options, give OpenRLHF a file of your own that sets `reward_func = Reward(...)`.

    Args:
        target: the server. Default: `TRACKSCORE_TARGET`.
        verifier: scores the labels that are plain gold answers, as `math`, `numeric` or a plug-in.
        end_tokens: the model's end-of-turn tokens, if they are not of a common form such as `<|im_end|>`.
        parts: the names of the parts to log, as `parts/NAME`. OpenRLHF needs the same keys from every row.
        options: further arguments of `Client`, such as `reward_rule`.
    """

    def __init__(
        self,
        target: str | Sequence[str] | None = None,
        *,
        verifier: str | None = None,
        end_tokens: Sequence[str] = (),
        parts: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        self._client = record_in_parts(Client(target, on_error="raise", **options))
        self._verifier, self._parts = verifier, part_names(parts)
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
            score = score_with_others(self._client, sample, response)
        logs = figures(score) | listed_part_figures(score, self._parts)
        return {"rewards": reward_of(score), "scores": reward_of(score), "extra_logs": logs}


_shared_reward = cache(Reward)


def reward_func(queries: Sequence[str], prompts: Sequence[str], labels: Sequence[Any]) -> dict[str, Any]:
    """`Reward` with its defaults."""
    with logged(labels):
        reward = _shared_reward(os.environ.get("TRACKSCORE_TARGET") or None)
    return reward(queries, prompts, labels)


def response_in(query: str, *, prompt: str) -> str:
    """OpenRLHF decodes the prompt and the response as one text. Raises if the prompt's end is not in it."""
    return query[len(prompt) if query.startswith(prompt) else _end_of_prompt(query, prompt) :]


def _end_of_prompt(query: str, prompt: str) -> int:
    """The query's prompt may have lost its start, had its image tokens repeated, or been respelled.

    So this looks for the longest ending of the prompt that survived.
    """
    text, wanted = _fold(query), _fold(prompt)
    ending = wanted[bisect_left(range(len(wanted)), True, key=lambda start: wanted[start:] in text) :]
    # Earlier turns of a chat may end as the last one does, and an example answer follows those.
    repeats = 1 if text.startswith(ending) and not wanted.startswith(ending) else wanted.count(ending)
    *before, after = text.split(ending, repeats) if ending else [text]
    if len(before) < repeats or len(ending) < min(_LEAST_MATCH, len(wanted)):
        raise TrackscoreError(
            f"the query does not hold the end of its prompt ({prompt[-40:]!r}), "
            "so the response cannot be told from the prompt"
        )
    # Measured from the right, since most of a query is image tokens on the left.
    longest = len(after) + 1
    while longest < len(query) and len(_fold(query[-longest:])) <= len(after):
        longest *= 2
    starts = range(max(0, len(query) - longest), len(query) + 1)
    return starts[bisect_left(starts, True, key=lambda start: len(_fold(query[start:])) <= len(after))]


def _fold(text: str) -> str:
    """Without what tokenizers change: spacing, case and Unicode form."""
    return "".join(unicodedata.normalize("NFKD", text).casefold().split())


if __name__ == "__main__":
    print(__file__)
