"""The reward for TRL: `GRPOTrainer(reward_funcs=[Reward()], ...)`. See docs/trainers.md."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from statistics import fmean
from typing import Any, Literal

from trackscore import Client, Score
from trackscore._rows import Row, values
from trackscore._rows.completions import completion_text
from trackscore._rows.plugin import BULKY_COLUMNS
from trackscore.integrations._samples import identity, log_masked

__all__ = ["Reward"]


class Reward:
    """Scores a batch against each sample's `ground_truth` column, or else its own columns.

    Args:
        target: the server. Default: `TRACKSCORE_TARGET`.
        name: labels the metrics, as in `rewards/trackscore/mean` and `trackscore/format_ok`.
        on_error: `mask` logs an invalid row and gives it None, which TRL leaves out; `raise` stops the run.
        options: further arguments of `Client`, such as `reward_rule`.
    """

    def __init__(
        self,
        target: str | Sequence[str] | None = None,
        *,
        name: str = "trackscore",
        on_error: Literal["raise", "mask"] = "mask",
        **options: Any,
    ) -> None:
        self.__name__ = name
        self._client = Client(target, on_error=on_error, **options)

    def __call__(
        self,
        prompts: object = None,
        completions: Sequence[Any] | None = None,
        *,
        log_metric: Callable[[str, float], None] | None = None,
        **columns: Any,
    ) -> list[float | None]:
        if completions is None:
            raise TypeError("completions is missing")
        columns = {
            name: column
            for name, column in columns.items()
            if name not in BULKY_COLUMNS and isinstance(values.plain(column), list | tuple)
        }
        for name, column in columns.items():
            if len(column) != len(completions):
                raise ValueError(f"{name} has {len(column)} values for {len(completions)} completions")

        groups: dict[Hashable, tuple[Row, list[int]]] = {}
        for index in range(len(completions)):
            sample = {name: column[index] for name, column in columns.items()}
            groups.setdefault(_key(sample), (sample, []))[1].append(index)

        pairs = [
            (row, [completion_text(completions[index]) for index in indices])
            for row, indices in groups.values()
        ]
        scores: dict[int, Score] = {}
        for (_, indices), group in zip(groups.values(), self._client.score_groups(pairs), strict=True):
            scores.update(zip(indices, group, strict=True))
            if group[0].error is not None:
                log_masked(group[0], len(group))
        if log_metric:
            self._log_rates(list(scores.values()), log_metric)
        return [scores[index].reward for index in range(len(completions))]

    def _log_rates(self, scores: list[Score], log_metric: Callable[[str, float], None]) -> None:
        rates: dict[str, Sequence[float]] = {
            "masked": [score.reward is None for score in scores],
            "format_ok": [score.format_ok for score in scores if score.reward is not None],
            "visibility_accuracy": [
                score.visibility_accuracy for score in scores if score.visibility_accuracy is not None
            ],
        }
        for name, samples in rates.items():
            if samples:
                log_metric(f"{self.__name__}/{name}", fmean(samples))


def _key(sample: dict[str, Any]) -> Hashable:
    """Only equal samples share it. A built file holds each row twice, and a long text is hashed only once."""
    truth, verl_style = sample.get("ground_truth"), sample.get("reward_model")
    copy = verl_style.get("ground_truth") if isinstance(verl_style, Mapping) else None
    if isinstance(truth, str) and isinstance(copy, str) and copy == truth:
        sample = {**sample, "reward_model": None}
    return identity(sample)
